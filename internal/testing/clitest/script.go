package clitest

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
)

// RunScripts runs each testdata/*.txtar file as a test. A script starts as a user of
// [New] does, in a home directory that holds the script's files. It has the commands
// of [testscript], and these, which run the binary:
//
//	run ARGS...                 requires exit code 0
//	reports CODE ARGS...        requires the exit code, and nothing on stderr
//	fails CODE ARGS...          see [User.WantFailure]
//	signs-in PRINCIPAL ARGS...  see [User.WantPrincipal]
//
// The others prepare and check the rest:
//
//	as NAME                     gives the binary another name from here on
//	aws-user ARN                puts a new user's keys in the environment
//	aws-role ARN TRUSTED [ID]   adds a role, which may need an external ID
//	google-user EMAIL           makes a new login the Application Default Credentials
//	google-token VAR EMAIL      puts a new access token in a variable
//	impersonation TARGET EMAIL  lets a Google user act as a service account
//	cluster                     starts an API server at $SERVER, with the CA in the file $CA
//	expand FILE                 replaces the variables in a file
func RunScripts(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range scriptCommands {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			u := ts.Value(userKey{}).(*User)
			outer := u.T
			defer func() { u.T = outer }()
			u.T = scriptT{outer, ts}
			command(script{u, ts}, args)
		}
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: commands, Setup: func(env *testscript.Env) error {
		u := newUser(testenv.NewIn(env.T().(testing.TB), env.WorkDir))
		env.Vars, env.Values[userKey{}] = append(env.Vars, u.Env...), u
		return nil
	}})
}

type userKey struct{}

// scriptT has a user's assertions fail at the script's line.
type scriptT struct {
	testing.TB
	ts *testscript.TestScript
}

func (t scriptT) Errorf(format string, args ...any) { t.ts.Fatalf(format, args...) }

type script struct {
	*User
	ts *testscript.TestScript
}

var scriptCommands = map[string]func(s script, args []string){
	"run": func(s script, args []string) {
		if r := s.exec(args); r.Code != 0 {
			s.ts.Fatalf("exit code %d", r.Code)
		}
	},
	"reports": func(s script, args []string) {
		if r := s.exec(args[1:]); r.Code != s.number(args[0]) || r.Stderr != "" {
			s.ts.Fatalf("exit code %d, and %d bytes on stderr", r.Code, len(r.Stderr))
		}
	},
	"fails":    func(s script, args []string) { s.WantFailure(s.exec(args[1:]), s.number(args[0])) },
	"signs-in": func(s script, args []string) { s.WantPrincipal(s.exec(args[1:]), args[0]) },

	"as":       func(s script, args []string) { s.Program = s.As(args[0]).Program },
	"aws-user": func(s script, args []string) { s.export(s.AddUser(args[0]).Env()...) },
	"aws-role": func(s script, args []string) {
		s.AddRole(fakecloud.Role{ARN: args[0], Trust: args[1:2], ExternalID: strings.Join(args[2:], "")})
	},
	"google-user": func(s script, args []string) {
		s.export("GOOGLE_APPLICATION_CREDENTIALS=" + s.Write("adc.json", string(s.AddGoogleUser(args[0]).JSON())))
	},
	"google-token":  func(s script, args []string) { s.export(args[0] + "=" + s.AddAccessToken(args[1])) },
	"impersonation": func(s script, args []string) { s.AllowImpersonation(args[0], args[1]) },
	"cluster": func(s script, _ []string) {
		server, err := s.StartAPIServer(Cluster)
		s.ts.Check(err)
		s.export("SERVER="+server.URL, "CA="+s.CAFile)
	},
	"expand": func(s script, args []string) { s.Write(args[0], os.Expand(s.ts.ReadFile(args[0]), s.ts.Getenv)) },
}

// exec runs the binary with the script's variables and input.
func (s script) exec(args []string) Result {
	err := s.ts.Exec(s.Program, args...)
	r := Result{Stdout: s.ts.ReadFile("stdout"), Stderr: s.ts.ReadFile("stderr")}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		r.Code = exit.ExitCode()
	} else {
		s.ts.Check(err)
	}
	return r
}

func (s script) export(entries ...string) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		s.ts.Setenv(name, value)
	}
}

func (s script) number(text string) int {
	n, err := strconv.Atoi(text)
	s.ts.Check(err)
	return n
}
