package awsconfig

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func (r *resolver) sectionKeys(profileName string, s section) (Root, error) {
	session := s.get("aws_session_token")
	if older := s.get("aws_security_token"); older.text != "" && !r.cfg.GoSDKChain {
		session = older
	}
	k, err := keys(fmt.Sprintf("profile %q", profileName), s.get("aws_access_key_id"), s.get("aws_secret_access_key"), session)
	// saml2aws, Okta's tools, gsts and aws-azure-login write these.
	r.applyRecordedExpiry(&k, s.get("x_security_token_expires"), s.get("aws_credential_expiration"), s.get("aws_session_expiration"), s.get("aws_expiration"))
	return k, err
}

// keyVariables returns the access key ID, the secret key and the session token.
func (r *resolver) keyVariables() (id, secret, session setting) {
	if r.cfg.GoSDKChain {
		return r.variable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"), r.variable("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"), r.variable("AWS_SESSION_TOKEN")
	}
	return r.variable("AWS_ACCESS_KEY_ID"), r.variable("AWS_SECRET_ACCESS_KEY"), r.variable("AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")
}

func (r *resolver) environmentKeys() (Root, error) {
	id, secret, session := r.keyVariables()
	k, err := keys("the environment", id, secret, session)
	// The AWS CLI enforces this variable. The Go SDK does not read it.
	expiry := r.variable("AWS_CREDENTIAL_EXPIRATION")
	if !expiry.set || r.cfg.GoSDKChain {
		r.applyRecordedExpiry(&k, expiry.or(r.variable("AWS_SESSION_EXPIRATION")))
		return k, err
	}
	var ok bool
	if k.Expiry, ok = ParseTime(expiry.text); !ok && err == nil {
		err = expiry.errorf("is not a time with a zone").WithRemedy("write it as 2030-01-31T12:00:00Z")
	}
	return k, err
}

func keys(from string, id, secret, session setting) (Keys, error) {
	if !secret.set {
		return Keys{}, id.errorf("has no %s beside it", secret.name).WithRemedy("set both, or neither")
	}
	err := cmp.Or(checkRequiredIDs(id, secret), checkIDs(session))
	return Keys{ID: id.text, Secret: secret.text, SessionToken: session.text, From: from}, err
}

// applyRecordedExpiry caps temporary keys by the times that login tools record
// beside them, and that AWS's own tools ignore. A time that has passed is only a
// warning, since it may be left over from older keys.
func (r *resolver) applyRecordedExpiry(k *Keys, settings ...setting) {
	for _, s := range settings {
		if s.text == "" || k.SessionToken == "" {
			continue
		}
		switch at, ok := ParseTime(s.text); {
		case !ok:
			r.note("%s is ignored, because it is not a time with a zone", s.location())
		case !time.Now().Before(at):
			k.ExpiredBy = fmt.Sprintf("%s says that %s expired at %s", s.location(), k, at.Format(time.RFC3339))
			r.warn("%s; get new keys, or remove that setting if it is left over from older ones", k.ExpiredBy)
		case k.Expiry.IsZero() || at.Before(k.Expiry):
			k.Expiry = at
		}
	}
}

// legacyKeys returns the keys in a configuration file of boto, or nil.
func (r *resolver) legacyKeys() (Root, error) {
	if v := r.variable("AWS_CREDENTIAL_FILE"); v.set && !isAbsent(r.env.ExpandHome(v.text)) {
		return nil, v.errorf("names a key file of the old EC2 tools, which is not supported").WithRemedy("move its keys to ~/.aws/credentials")
	}
	paths := []string{"/etc/boto.cfg", underHome(r.env, ".boto")}
	if v := r.variable("BOTO_CONFIG"); v.set {
		paths = []string{r.env.ExpandHome(v.text)}
	}
	for _, path := range paths {
		file, err := readOptional(r.memo, path)
		if err != nil {
			continue // gsutil keeps its own settings there
		}
		values, _ := file.Section("Credentials")
		if s := (section{file: file, values: values}); s.get("aws_access_key_id").set {
			r.result.Reason = "no variable or profile has credentials"
			return keys(path, s.get("aws_access_key_id"), s.get("aws_secret_access_key"), setting{})
		}
	}
	return nil, nil
}

func (r *resolver) process(p profile) (Root, error) {
	command := p.get("credential_process")
	argv, err := r.helperArgv(command)
	root := Process{Profile: p.name, Argv: argv, File: command.file.Path, Where: fmt.Sprintf("%s, line %d", command.file.Path, command.line)}
	// The Go SDK always uses a shell. A plain command gives the same result without
	// one, which a container image may lack.
	if !r.cfg.GoSDKChain || command.text == "" || err == nil && !needsShell(command.text) {
		return root, err
	}
	if runtime.GOOS == "windows" {
		root.Argv, root.Expanded = []string{"cmd.exe", "/C", command.text}, strings.Split(command.text, "%")
		return root, nil
	}
	root.Argv = []string{"sh", "-c", command.text}
	os.Expand(strings.ReplaceAll(command.text, "${", "$"), func(name string) string {
		root.Expanded = append(root.Expanded, name)
		return ""
	})
	return root, nil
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
func (r *resolver) helperArgv(command setting) ([]string, error) {
	parts, err := shellword.Split(command.raw)
	var argv []string
	for _, word := range parts {
		rest := command.raw[word.Start:]
		if (rest[0] == '#' || rest[0] == ';') && (r.cfg.GoSDKChain || len(word.Text) == 1) && !strings.Contains(rest, "\n") {
			err = nil // it was in the comment
			break
		}
		argv = append(argv, word.Text)
	}
	switch {
	case err != nil:
		return nil, command.errorf("cannot be split into arguments: %v", err).WithRemedy("correct its quoting")
	case len(argv) == 0 || argv[0] == "":
		return nil, command.errorf("has no value").WithRemedy("give it a command, or remove the line")
	}
	argv[0] = r.env.ExpandHome(argv[0])
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		// The usual error would quote the name, and this one may hold arguments.
		if _, err := child.LookPath(r.env, argv[0]); err != nil {
			return nil, command.errorf("is quoted as a whole, and no program has that name").
				WithRemedy("quote only the program's path, and check that it is installed")
		}
	}
	return argv, nil
}
