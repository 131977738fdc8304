package tunnel

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// errNoAccount means that ssh will not run under this user ID, as in some containers.
var errNoAccount = errors.New("this user ID has no account")

// An openSSH runs ssh -G, so that Include and Match lines mean what they do to ssh.
type openSSH struct {
	path   string
	config string
	env    environ.Env
}

// An sshConfig holds the options for one host, by their names in lower case.
type sshConfig map[string][]string

func (o *openSSH) configFor(ctx context.Context, d destination) (sshConfig, error) {
	argv := []string{o.path, "-G", "-T"}
	for _, flag := range [][2]string{{"-F", o.config}, {"-l", d.user}, {"-p", d.port}} {
		if flag[1] != "" {
			argv = append(argv, flag[:]...)
		}
	}
	argv = append(argv, "--", d.host)
	remedy := "to see why, run: " + shellword.Command{Args: argv}.String()

	var stderr headBuffer
	output, err := child.Output(ctx, token.Helpers{Stderr: &stderr}, o.env, argv)
	opts := parseSSHConfig(string(output))
	switch {
	case errors.Is(err, token.ErrUnreachable):
		return nil, token.ErrTunnel.Errorf("ssh did not finish reading its config in time").WithRemedy("%s", remedy)
	case err != nil && bytes.HasPrefix(stderr, []byte("No user exists for uid")):
		return nil, token.ErrConfig.Errorf("ssh cannot read its config: %w", errNoAccount).
			WithRemedy("pass --ssh-config none, and give --bastion USER@HOST:PORT with --ssh-key")
	case err != nil || opts.get("hostname") == "":
		line, _, _ := strings.Cut(string(stderr), "\n")
		return nil, token.ErrConfig.Errorf("ssh cannot read its config: %s", oneline.Of(line)).
			WithRemedy("%s; --ssh-config none does without it", remedy)
	}
	return opts, nil
}

// headBuffer keeps the start of what is written to it.
type headBuffer []byte

func (b *headBuffer) Write(p []byte) (int, error) {
	const keep = 512
	*b = append(*b, p[:min(len(p), keep-len(*b))]...)
	return len(p), nil
}

func parseSSHConfig(output string) sshConfig {
	opts := sshConfig{}
	for line := range strings.Lines(output) {
		if name, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), " "); ok {
			opts[name] = append(opts[name], value)
		}
	}
	return opts
}

// get returns "" for an option that is unset or "none".
func (o sshConfig) get(name string) string {
	if values := o[name]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

// acceptsNew reports whether an unknown host is trusted. "no" is read as
// accept-new. A KnownHostsCommand is not run, so with one a changed key would look new.
func (o sshConfig) acceptsNew() bool {
	return slices.Contains([]string{"accept-new", "false", "no"}, o.get("stricthostkeychecking")) && o.get("knownhostscommand") == ""
}

// splitPaths splits a list that ssh prints with spaces and no quotes. A
// word that cannot start a path belongs to the one before, as in C:\Users\A B.
func splitPaths(list string) []string {
	var paths []string
	for word := range strings.FieldsSeq(list) {
		starts := filepath.IsAbs(word) || word[0] == '/' || word[0] == '~' || strings.HasPrefix(word, "__PROGRAMDATA__")
		if starts || len(paths) == 0 {
			paths = append(paths, word)
		} else {
			paths[len(paths)-1] += " " + word
		}
	}
	return paths
}

// expandVariables replaces ${NAME}. A lone $ is plain text to ssh.
func expandVariables(text string, env environ.Env) string {
	before, rest, opened := strings.Cut(text, "${")
	name, after, closed := strings.Cut(rest, "}")
	if !opened || !closed {
		return text
	}
	return before + env.Get(name) + expandVariables(after, env)
}

// windowsPath translates a path that the ssh of Git for Windows, MSYS2 or Cygwin
// prints. Root is its "/", or "" if that is unknown. It reports false if the
// result may not be the file that ssh means.
func windowsPath(path, root string) (native string, ok bool) {
	rest, rooted := strings.CutPrefix(path, "/")
	if !rooted || strings.HasPrefix(rest, "/") { // the latter is a share, or a pipe
		return path, true
	}
	if drive, below, _ := strings.Cut(strings.TrimPrefix(rest, "cygdrive/"), "/"); len(drive) == 1 {
		return strings.ToUpper(drive) + ":/" + below, true
	}
	if root == "" || strings.HasPrefix(rest, "tmp/") { // Git mounts /tmp from elsewhere
		return path, false
	}
	native = filepath.Join(root, rest)
	_, err := os.Stat(filepath.Dir(native)) // if it is missing, it may be mounted from elsewhere
	return native, err == nil
}

// posixRoot returns the directory that is "/" to the ssh at path, or "".
func posixRoot(ssh string) string {
	for library, up := range map[string]string{"msys-2.0.dll": "../..", "cygwin1.dll": ".."} {
		if _, err := os.Stat(filepath.Join(filepath.Dir(ssh), library)); err == nil {
			return filepath.Join(filepath.Dir(ssh), up)
		}
	}
	return ""
}
