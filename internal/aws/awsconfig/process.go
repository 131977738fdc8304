package awsconfig

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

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
