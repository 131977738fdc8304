// Package execentry has the parts of an exec entry that are the same for every cloud:
// its command and wrappers, the common flags, and the kinds of flag. Package entry
// reads a whole entry.
package execentry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// A Program is a command, by the name of its file.
type Program string

// Self is this program.
const Self Program = "kube-cloud-auth"

// InstallHint is in each entry that we write, and so marks one whatever its command.
const InstallHint = "Install kube-cloud-auth, or correct its path in the kubeconfig."

// ProgramOf names the program that command runs. The command may be a path in the
// form of any system, since kubeconfigs are copied between them.
func ProgramOf(command string) Program {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return Program(strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd"))
}

// A Plugin is what an exec entry runs in the end.
type Plugin struct {
	// Exec is the entry inside any wrapper, with the variables that the wrapper sets.
	Exec    *clientcmdapi.ExecConfig
	Program Program
	Wrapper *Wrapper // nil if there is none

	// MayBeScript says that the command is not known to be Program itself, and so
	// may choose another identity before it runs that.
	MayBeScript bool
}

// PluginOf looks through the wrappers that it knows. It runs nothing. A command that
// is none of others, and has our [InstallHint], is this program under another name.
func PluginOf(exec *clientcmdapi.ExecConfig, others []Program) Plugin {
	inner, wrapper := unwrap(exec)
	p := Plugin{Exec: inner, Program: ProgramOf(inner.Command), Wrapper: wrapper}
	if p.Program == Self || slices.Contains(others, p.Program) {
		// client-go searches its own PATH, and a wrapper the entry's.
		env := environ.Env(os.Environ())
		if wrapper != nil {
			env = Env(env, inner)
		}
		p.MayBeScript = isScript(env, inner.Command)
	} else if wrapper == nil && exec.InstallHint == InstallHint {
		self, _ := os.Executable()
		p.Program, p.MayBeScript = Self, filepath.Base(exec.Command) != filepath.Base(self)
	}
	return p
}

// isScript reports whether command is a script, other than one that an installer
// wrote just to start the program. A command that is not installed is none.
func isScript(env environ.Env, command string) bool {
	const maxLauncher = 16 << 10
	path, err := child.LookPath(env, command)
	if err != nil {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false // its interpreter could not read it either
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, maxLauncher))
	text, extension := string(head), strings.ToLower(filepath.Ext(path))
	if !strings.HasPrefix(text, "#!") && extension != ".cmd" && extension != ".bat" {
		return false
	}
	hasAny := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	// These mark the AWS CLI's Python entry point, and the shims of pyenv, asdf and Nix.
	isLauncher := hasAny("awscli.clidriver", `pyenv" exec "$program"`, "# asdf-plugin: ", `exec -a "$0" "/nix/store/`)
	return !isLauncher || len(head) == maxLauncher || hasAny("AWS_", "CLOUDSDK_", "GOOGLE_", "--profile", "--role", "--account", "--impersonate")
}

// IsDirect reports whether the plugin's arguments and variables are all that
// decides who it signs in as. Only then may we do its work in place of running it.
func (p Plugin) IsDirect() bool { return p.Wrapper == nil && !p.MayBeScript }

// Env returns the environment in which client-go would run exec from base.
func Env(base environ.Env, exec *clientcmdapi.ExecConfig) environ.Env {
	env := base.With()
	for _, variable := range exec.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	if exec.ProvideClusterInfo && exec.Config != nil { // it may name the cluster
		config, _ := json.Marshal(exec.Config)
		env = append(env, fmt.Sprintf(`%s={"apiVersion":%q,"spec":{"cluster":{"config":%s}}}`, execcred.EnvVar, execcred.V1, config))
	}
	return env
}

// A Wrapper is the part of an exec entry's arguments around the plugin, in an
// entry such as "aws-vault exec dev -- aws eks get-token ...".
type Wrapper struct {
	before, after []string
	oneArgument   bool // the plugin's whole command line is one argument
}

// unwrap returns the command that exec runs through known wrappers, with the
// variables that they set. If there is none, it returns exec and a nil Wrapper.
// An unknown wrapper may run its command on another machine, as ssh and docker do.
func unwrap(exec *clientcmdapi.ExecConfig) (*clientcmdapi.ExecConfig, *Wrapper) {
	inner, w := *exec, new(Wrapper)
	inner.Env = slices.Clone(exec.Env)
	for words := w.skip(&inner); len(words) > 0; words = w.skip(&inner) {
		if inner.Command, inner.Args = words[0], words[1:]; w.oneArgument || len(new(Wrapper).skip(inner.DeepCopy())) == 0 {
			return &inner, w
		}
		w.before = append(w.before, inner.Command)
	}
	return exec, nil
}

// skip moves past one wrapper's own arguments, and returns the command that it runs.
func (w *Wrapper) skip(exec *clientcmdapi.ExecConfig) []string {
	args, start := exec.Args, 0
	switch ProgramOf(exec.Command) {
	case "env":
		for ; start < len(args) && strings.Contains(args[start], "=") && args[start][0] != '-'; start++ {
			name, value, _ := strings.Cut(args[start], "=")
			exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
		}
	case "aws-vault", "aws-okta", "aws-sso", "saml2aws":
		start = slices.Index(args, "--") + 1
	case "op":
		// "op plugin run" chooses the credentials by the name of the command.
		if start = slices.Index(args, "--") + 1; slices.Contains(args[:start], "plugin") {
			return nil
		}
	case "assume", "assumego":
		start = slices.Index(args, "--exec") + 1
		if w.oneArgument = start < len(args) && args[start] != "--"; !w.oneArgument {
			start++
		}
	case "sh", "bash":
		start, w.oneArgument = slices.Index(args, "-c")+1, true
	default:
		return nil
	}
	if start >= len(args) {
		return nil
	}
	w.before = append(w.before, args[:start]...)
	if !w.oneArgument {
		return args[start:]
	}
	w.after = args[start+1:]
	if words := strings.Fields(args[start]); arePlain(words) && !strings.Contains(strings.TrimSpace(args[start]), "\n") {
		return words
	}
	return nil
}

// Args returns the wrapper's arguments with another plugin in place of the first.
func (w *Wrapper) Args(command string, args []string) ([]string, error) {
	words := slices.Concat([]string{command}, args)
	if w.oneArgument {
		if !arePlain(words) {
			return nil, errors.New("its wrapper takes one command line, in which the new command would need quoting")
		}
		words = []string{strings.Join(words, " ")}
	}
	return slices.Concat(w.before, words, w.after), nil
}

// arePlain reports whether a shell would read the words as they are.
func arePlain(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool {
		return word == "" || strings.ContainsAny(word, " \t\n\"'`\\$&|;<>(){}[]*?~#!")
	})
}
