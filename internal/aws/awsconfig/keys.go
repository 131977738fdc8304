package awsconfig

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func (r *resolver) sectionKeys(profileName string, s ini.Settings) Keys {
	session := s.Get("aws_session_token")
	if older := s.Get("aws_security_token"); older.Text != "" && !r.Config.GoSDKChain {
		session = older
	}
	k := r.keys(fmt.Sprintf("profile %q", profileName), s.Get("aws_access_key_id"), s.Get("aws_secret_access_key"), session)
	// saml2aws, Okta's tools, gsts and aws-azure-login write these.
	for _, name := range []string{"x_security_token_expires", "aws_credential_expiration", "aws_session_expiration", "aws_expiration"} {
		r.applyRecordedExpiry(&k, s.Get(name))
	}
	return k
}

// keyVariables returns the access key ID, the secret key and the session token.
func (r *resolver) keyVariables() (id, secret, session ini.Setting) {
	if r.Config.GoSDKChain {
		return r.variable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), r.variable("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"), r.variable("AWS_SESSION_TOKEN")
	}
	return r.variable("AWS_ACCESS_KEY_ID"), r.variable("AWS_SECRET_ACCESS_KEY"), r.variable("AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")
}

func (r *resolver) environmentKeys() Keys {
	id, secret, session := r.keyVariables()
	k := r.keys("the environment", id, secret, session)
	// The AWS CLI enforces this variable. The Go SDK does not read it.
	expiry := r.variable("AWS_CREDENTIAL_EXPIRATION")
	switch at, ok := ParseTime(expiry.Text); {
	case !expiry.Set || r.Config.GoSDKChain:
		r.applyRecordedExpiry(&k, expiry.Or(r.variable("AWS_SESSION_EXPIRATION")))
	case !ok:
		r.fail(expiry.Errorf("is not a time with a zone").WithRemedy("write it as 2030-01-31T12:00:00Z"))
	default:
		k.Expiry = at
	}
	return k
}

func (r *resolver) keys(from string, id, secret, session ini.Setting) Keys {
	if !secret.Set {
		r.fail(id.Errorf("has no %s beside it", secret.Name).WithRemedy("set both, or neither"))
	}
	return Keys{ID: r.asID(id), Secret: r.asID(secret), SessionToken: r.asOptionalID(session), From: from}
}

// applyRecordedExpiry caps temporary keys by a time that a login tool records
// beside them, and that AWS's own tools ignore. A time that has passed is only a
// warning, since it may be left over from older keys.
func (r *resolver) applyRecordedExpiry(k *Keys, s ini.Setting) {
	if s.Text == "" || k.SessionToken == "" {
		return
	}
	switch at, ok := ParseTime(s.Text); {
	case !ok:
		r.note("%s is ignored, because it is not a time with a zone", s)
	case !time.Now().Before(at):
		k.ExpiredBy = fmt.Sprintf("%s says that %s expired at %s", s, k, at.Format(time.RFC3339))
		r.warn("%s; get new keys, or remove that setting if it is left over from older ones", k.ExpiredBy)
	case k.Expiry.IsZero() || at.Before(k.Expiry):
		k.Expiry = at
	}
}

// legacyKeys returns the keys in a configuration file of boto, or nil.
func (r *resolver) legacyKeys() Root {
	if v := r.variable("AWS_CREDENTIAL_FILE"); v.Set && !isAbsent(r.Env.ExpandHome(v.Text)) {
		r.fail(v.Errorf("names a key file of the old EC2 tools, which is not supported").WithRemedy("move its keys to ~/.aws/credentials"))
	}
	paths := []string{"/etc/boto.cfg", underHome(r.Env, ".boto")}
	if v := r.variable("BOTO_CONFIG"); v.Set {
		paths = []string{r.Env.ExpandHome(v.Text)}
	}
	for _, path := range paths {
		file, _ := ini.Read(r.memo, path) // gsutil keeps its own settings there
		if s, err := file.Section("Credentials"); err == nil && s.Get("aws_access_key_id").Set {
			r.Reason = "no variable or profile has credentials"
			return r.keys(path, s.Get("aws_access_key_id"), s.Get("aws_secret_access_key"), ini.Setting{})
		}
	}
	return nil
}

func (r *resolver) process(p profile) Process {
	command := p.get("credential_process")
	argv, err := r.helperArgv(command)
	root := Process{Profile: p.name, Argv: argv, File: command.Path, Where: command.Where()}
	switch {
	// The Go SDK always uses a shell. A plain command gives the same result without
	// one, which a container image may lack.
	case !r.Config.GoSDKChain || err == nil && !needsShell(command.Text):
		r.fail(err)
	case runtime.GOOS == "windows":
		root.Argv, root.Expanded = []string{"cmd.exe", "/C", command.Text}, strings.Split(command.Text, "%")
	default:
		root.Argv = []string{"sh", "-c", command.Text}
		os.Expand(strings.ReplaceAll(command.Text, "${", "$"), func(name string) string {
			root.Expanded = append(root.Expanded, name)
			return ""
		})
	}
	return root
}

// needsShell reports whether a shell may do more with command than split it.
func needsShell(command string) bool {
	if runtime.GOOS == "windows" || strings.Contains(command, "\n") {
		return strings.ContainsAny(command, "%^|&<>()\n")
	}
	var quote rune
	var escaped bool
	for _, c := range strings.TrimPrefix(command, "~/") {
		switch {
		case escaped:
			escaped = false
		case c == quote:
			quote = 0
		case quote == '\'':
		case c == '$' || c == '`':
			return true
		case c == '\\':
			escaped = true
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case strings.ContainsRune("|&;<>()*?[{~", c):
			return true
		}
	}
	program, _, _ := strings.Cut(command, " ")
	return strings.Contains(program, "=") || program == "exec" || program == "." || program == "command"
}

// helperArgv splits as the AWS CLI does, but drops a trailing comment, which
// that would pass as arguments.
func (r *resolver) helperArgv(command ini.Setting) ([]string, error) {
	argv, starts, err := shellword.Split(command.Raw)
	for i, word := range argv {
		rest := command.Raw[starts[i]:]
		if (rest[0] == '#' || rest[0] == ';') && (r.Config.GoSDKChain || len(word) == 1) && !strings.Contains(rest, "\n") {
			argv, err = argv[:i], nil // any error was in the comment
			break
		}
	}
	switch {
	case err != nil:
		return nil, command.Errorf("cannot be split into arguments: %v", err).WithRemedy("correct its quoting")
	case len(argv) == 0 || argv[0] == "":
		return nil, command.Errorf("has no value").WithRemedy("give it a command, or remove the line")
	}
	argv[0] = r.Env.ExpandHome(argv[0])
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		// The usual error would quote the name, and this one may hold arguments.
		if _, err := child.LookPath(r.Env, argv[0]); err != nil {
			return nil, command.Errorf("is quoted as a whole, and no program has that name").
				WithRemedy("quote only the program's path, and check that it is installed")
		}
	}
	return argv, nil
}
