package tunnel

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// NewSSHDialer returns a dialer for req's bastion that runs in this process. It
// reads the SSH config as [Ensure] does, and needs no server, proxy URL or Dir.
func NewSSHDialer(ctx context.Context, req Config) (*bastion.Dialer, error) {
	s, err := parseSSHSettings(req.Flags, req.Env)
	if err != nil {
		return nil, err
	}
	r, err := resolveSSH(ctx, s, req.Env)
	if err != nil {
		return nil, err
	}
	r.Env, r.Timeout, r.Logger = req.Env, req.Timeout, req.Logger
	return r.dialer()
}

// An sshRoute is a configuration that can be sent as JSON, so it has no Signers.
type sshRoute struct {
	bastion.Config
	KeyData string // a private key that every host is offered first
}

// dialer does no I/O. Its errors never quote the key.
func (r sshRoute) dialer() (*bastion.Dialer, error) {
	if r.KeyData == "" {
		return bastion.New(r.Config)
	}
	text := safefile.DecodeText([]byte(r.KeyData))
	signer, err := ssh.ParsePrivateKey([]byte(safefile.Unindent(text)))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, token.ErrConfig.Errorf("the key in %s has a passphrase", environ.SSHKeyData).
			WithRemedy("use a key that has none, or add this one to an SSH agent and unset the variable")
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s does not hold a private key", environ.SSHKeyData).
			WithRemedy("set it to the whole text of a key in OpenSSH or PEM format, with its line breaks; for a file, use --ssh-key")
	}
	r.Bastion.Signers, r.Jumps = []ssh.Signer{signer}, slices.Clone(r.Jumps)
	for i := range r.Jumps {
		r.Jumps[i].Signers = r.Bastion.Signers
	}
	return bastion.New(r.Config)
}

// An sshConfig holds the options for one host, by their names in lower case.
type sshConfig map[string][]string

// configFor runs ssh -G, so that Include and Match lines mean what they do to ssh.
func (r *resolver) configFor(ctx context.Context, d destination) (sshConfig, error) {
	defaults := sshConfig{
		"hostname":             {d.host},
		"port":                 {cmp.Or(d.port, "22")},
		"user":                 {cmp.Or(d.user, r.accountName)},
		"identityfile":         {"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"},
		"globalknownhostsfile": {"/etc/ssh/ssh_known_hosts"},
	}
	if runtime.GOOS == "windows" {
		defaults["globalknownhostsfile"][0] = filepath.Join(cmp.Or(r.env.Get("ProgramData"), `C:\ProgramData`), "ssh", "ssh_known_hosts")
	}
	if r.ssh == "" {
		return defaults, nil
	}
	argv := []string{r.ssh, "-G", "-T"}
	for _, flag := range [][2]string{{"-F", r.SSHConfig}, {"-l", d.user}, {"-p", d.port}} {
		if flag[1] != "" {
			argv = append(argv, flag[:]...)
		}
	}
	argv = append(argv, "--", d.host)
	remedy := "to see why, run: " + shellword.Command{Args: argv}.String()

	var stderr strings.Builder
	output, err := child.Output(ctx, token.Helpers{Stderr: &stderr}, r.env, argv)
	opts := parseSSHConfig(string(output))
	complaint, _, _ := strings.Cut(stderr.String(), "\n")
	noAccount := err != nil && strings.HasPrefix(complaint, "No user exists for uid") // as in some containers
	switch {
	case errors.Is(err, token.ErrUnreachable):
		return nil, token.ErrTunnel.Errorf("ssh did not finish reading its config in time").WithRemedy("%s", remedy)
	case noAccount && r.SSHConfig == "":
		return defaults, nil
	case noAccount:
		return nil, token.ErrConfig.Errorf("ssh cannot read its config: this user ID has no account").
			WithRemedy("pass --ssh-config none, and give --bastion USER@HOST:PORT with --ssh-key")
	case err != nil || opts.get("hostname") == "":
		return nil, token.ErrConfig.Errorf("ssh cannot read its config: %s", oneline.Of(oneline.Clip(complaint, 512))).
			WithRemedy("%s; --ssh-config none does without it", remedy)
	}
	return opts, nil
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
	return regexp.MustCompile(`\$\{[^}]*}`).ReplaceAllStringFunc(text, func(use string) string { return env.Get(use[2 : len(use)-1]) })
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
