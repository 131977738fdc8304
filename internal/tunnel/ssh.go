package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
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
	t, err := resolveSSH(ctx, s, req.Env)
	if err != nil {
		return nil, err
	}
	cfg := t.config()
	cfg.Env, cfg.Timeout, cfg.Logger = req.Env, req.Timeout, req.Logger
	return bastion.New(cfg)
}

// sshTransport is the [Transport] through an SSH server.
type sshTransport struct {
	Hosts              []sshHost // the nearest first, the bastion last
	KeyData            string    // a private key that every host is offered first
	ProxyCommand       []string
	Timeout, KeepAlive time.Duration
}

// An sshHost has the fields of [bastion.Host] that flags and the SSH config set.
type sshHost struct {
	Addr, User, Agent                      string
	HostKey, HostKeyAlias, RevokedHostKeys string
	KeyFiles, CertificateFiles, KnownHosts []string
	IdentitiesOnly, AcceptNew              bool
}

func (t *sshTransport) config() bastion.Config {
	signers, _ := parseKeyData(t.KeyData) // resolveSSH has checked it
	var hosts []bastion.Host
	for _, h := range t.Hosts {
		hosts = append(hosts, bastion.Host{
			Addr: h.Addr, User: h.User, Agent: h.Agent, IdentitiesOnly: h.IdentitiesOnly, AcceptNew: h.AcceptNew,
			HostKey: h.HostKey, HostKeyAlias: h.HostKeyAlias, RevokedHostKeys: h.RevokedHostKeys,
			KeyFiles: h.KeyFiles, CertificateFiles: h.CertificateFiles, KnownHosts: h.KnownHosts, Signers: signers,
		})
	}
	last := len(hosts) - 1
	return bastion.Config{Jumps: hosts[:last], Bastion: hosts[last], ProxyCommand: t.ProxyCommand, Timeout: t.Timeout, KeepAlive: t.KeepAlive}
}

// Prepare passes the environment on only for a proxy command, which may need the
// cloud's credentials.
func (t *sshTransport) Prepare(ctx context.Context, req Config) (env []string, err error) {
	t.Timeout = max(req.Timeout, httpx.DefaultTimeout)
	cfg := t.config()
	req.Logger.DebugContext(ctx, "starting a tunnel", "bastion", cfg.Bastion.User+"@"+cfg.Bastion.Addr,
		"jumps", len(cfg.Jumps), "proxyCommand", t.ProxyCommand != nil)
	if t.ProxyCommand != nil {
		env = req.Env.With("KUBERNETES_EXEC_INFO=")
	}
	_, err = bastion.New(cfg) // here a bad setting is still a token.ErrConfig
	return env, err
}

func (*sshTransport) Abort(Config) {}

func (t *sshTransport) Open() (Dialer, error) { return bastion.New(t.config()) }

// Describe compares files by their contents, so a copy of a key is the same key.
func (t *sshTransport) Describe() []setting {
	all := []setting{{"ProxyCommand", token.NewKey(t.ProxyCommand...).String()}}
	for i, h := range t.Hosts {
		for _, s := range []setting{
			{"SSH user", h.User},
			{"bastion address", strings.ToLower(h.Addr)},
			{"SSH key", contentsDigest(t.KeyData, h.KeyFiles...)},
			{"SSH certificate", contentsDigest("", h.CertificateFiles...)},
			{"trusted host keys", cmp.Or(fingerprint(h.HostKey), contentsDigest("", h.KnownHosts...))},
			{"HostKeyAlias", h.HostKeyAlias},
			{"RevokedHostKeys", contentsDigest("", h.RevokedHostKeys)},
		} {
			if i < len(t.Hosts)-1 {
				s.name = "jump hosts"
			}
			all = append(all, s)
		}
	}
	return all
}

// parseKeyData returns no signer for no text. Its errors never quote the text.
func parseKeyData(data string) ([]ssh.Signer, error) {
	if data == "" {
		return nil, nil
	}
	text, _ := safefile.DecodeText([]byte(data)) // if it fails, so does the parser
	signer, err := ssh.ParsePrivateKey([]byte(safefile.Unindent(text)))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, token.ErrConfig.Errorf("the key in %s has a passphrase", environ.SSHKeyData).
			WithRemedy("use a key that has none, or add this one to an SSH agent and unset the variable")
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s does not hold a private key", environ.SSHKeyData).
			WithRemedy("set it to the whole text of a key in OpenSSH or PEM format, with its line breaks; for a file, use --ssh-key")
	}
	return []ssh.Signer{signer}, nil
}

// fingerprint takes a key or its fingerprint.
func fingerprint(pin string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pin)); err == nil {
		return ssh.FingerprintSHA256(key)
	}
	return strings.TrimSpace(pin)
}

// contentsDigest covers text and the files' contents. It ignores order, repeats,
// and what is empty or missing.
func contentsDigest(text string, files ...string) string {
	var sums []string
	add := func(data []byte) {
		if sum := sha256.Sum256(data); len(data) > 0 {
			sums = append(sums, string(sum[:]))
		}
	}
	add([]byte(text))
	for _, file := range files {
		data, _ := safefile.Read(file, maxSSHFile)
		add(data)
	}
	slices.Sort(sums)
	return token.NewKey(slices.Compact(sums)...).String()
}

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
