package tunnel

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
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

const (
	maxJumps   = 8
	maxKeyFile = 1 << 20
	maxSSHFile = 32 << 20 // the largest file that package bastion reads
)

// A resolver turns flags and the SSH config into an [sshRoute].
type resolver struct {
	settings
	env environ.Env
	ssh string // its path; empty if no SSH config is read

	// ssh takes the home directory from the account. The rest of this program takes it
	// from the environment, and the two often differ in a CI container.
	home, accountHome string
	accountName       string
}

func resolveSSH(ctx context.Context, s settings, env environ.Env) (*sshRoute, error) {
	if s.SSHKey != "" {
		if _, err := safefile.Read(s.SSHKey, maxKeyFile); err != nil {
			return nil, token.ErrConfig.Errorf("--ssh-key: %w", err)
		}
	}
	r := &resolver{settings: s, env: env, accountName: env.Get("USER", "LOGNAME", "USERNAME")}
	if account, err := user.Current(); err == nil {
		// On Windows the name has its domain in front.
		r.accountName, r.accountHome = account.Username[strings.LastIndexByte(account.Username, '\\')+1:], account.HomeDir
	}
	r.home = cmp.Or(env.Home(), r.accountHome)

	if path, err := child.LookPath(env, "ssh"); err == nil && s.SSHConfig != noSSHConfig {
		if posixRoot(path) != "" { // Git's ssh follows HOME, even on Windows
			r.home = cmp.Or(env.Get("HOME"), r.home)
		}
		r.ssh = path
		if _, err := os.Stat(r.inSSHDir("config")); err == nil && r.home != r.accountHome {
			r.SSHConfig = cmp.Or(r.SSHConfig, r.inSSHDir("config"))
		}
	} else if s.SSHConfig != "" && s.SSHConfig != noSSHConfig {
		return nil, token.ErrConfig.Errorf("--ssh-config needs OpenSSH, and ssh is not on PATH").
			WithRemedy("install it, or drop the flag and give --bastion USER@HOST:PORT with --ssh-key")
	}
	return r.resolve(ctx)
}

// resolve works from the bastion outwards. In a list of jumps only the first keeps
// its own ProxyJump or ProxyCommand, as in ssh.
func (r *resolver) resolve(ctx context.Context) (*sshRoute, error) {
	t := &sshRoute{KeyData: r.keyData}
	var hosts []bastion.Host
	for pending := []destination{r.destination}; len(pending) > 0; {
		if len(hosts) > maxJumps {
			return nil, token.ErrConfig.Errorf("the route to %s has more than %d jump hosts", r.Bastion, maxJumps).
				WithRemedy("look for a ProxyJump in the SSH config that applies to the jump host itself")
		}
		next := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		opts, err := r.configFor(ctx, next)
		if err != nil {
			return nil, err
		}
		expand := r.expander(next, opts)
		hosts = append(hosts, r.host(opts, expand))
		if len(pending) == 0 {
			if pending, t.ProxyCommand, err = r.proxyFor(opts, expand); err != nil {
				return nil, err
			}
		}
	}
	t.Bastion, t.Jumps = hosts[0], hosts[1:]
	slices.Reverse(t.Jumps)
	t.Bastion.HostKey = r.SSHHostKey
	if r.SSHKey != "" {
		t.Bastion.KeyFiles, t.Bastion.IdentitiesOnly = []string{r.SSHKey}, true
	} else if t.KeyData != "" {
		t.Bastion.KeyFiles, t.Bastion.IdentitiesOnly = nil, true
	}
	_, err := t.dialer() // here a bad setting is still a token.ErrConfig
	return t, err
}

func (r *resolver) proxyFor(opts sshConfig, expand func(string) string) (jumps []destination, command []string, err error) {
	if line := opts.get("proxycommand"); line != "" {
		if opts.get("proxyusefdpass") == "yes" {
			return nil, nil, token.ErrConfig.Errorf("ProxyUseFdpass is not supported").
				WithRemedy("use a ProxyCommand that relays through its input and output")
		}
		if runtime.GOOS != "windows" { // where ssh uses no shell
			return nil, []string{cmp.Or(r.env.Get("SHELL"), "/bin/sh"), "-c", "exec " + expand(line)}, nil
		}
		command, _, err = shellword.SplitWindows(expand(line))
		if err != nil {
			err = token.ErrConfig.Errorf("ProxyCommand in the SSH config: %w", err).WithRemedy("correct its quotes")
		}
		return nil, command, err
	}
	for text := range strings.FieldsFuncSeq(opts.get("proxyjump"), func(r rune) bool { return r == ',' }) {
		jump, err := parseDestination(strings.TrimPrefix(expand(text), "ssh://"))
		if err != nil {
			return nil, nil, token.ErrConfig.Errorf("ProxyJump in the SSH config: %w", err)
		}
		jumps = append(jumps, jump)
	}
	return jumps, nil, nil
}

func (r *resolver) host(opts sshConfig, expand func(string) string) bastion.Host {
	paths := func(option string) (files []string) {
		for _, value := range opts[option] {
			file, _ := r.nativePath(expandVariables(expand(value), r.env))
			if value != "none" && file != "" {
				files = append(files, r.env.With("HOME="+r.home, "USERPROFILE="+r.home).Abs(file))
			}
		}
		return files
	}
	knownHosts, complete := r.knownHosts(opts)
	h := bastion.Host{
		Addr:             net.JoinHostPort(opts.get("hostname"), opts.get("port")),
		User:             opts.get("user"),
		KeyFiles:         paths("identityfile"),
		CertificateFiles: paths("certificatefile"),
		IdentitiesOnly:   opts.get("identitiesonly") == "yes",
		HostKeyAlias:     opts.get("hostkeyalias"),
		KnownHosts:       knownHosts,
		RevokedHostKeys:  cmp.Or(paths("revokedhostkeys")...),
		AcceptNew:        complete && (r.SSHAcceptNew || opts.acceptsNew()), // or a changed key could look new
	}
	if r.SSHKey != "" {
		h.KeyFiles = slices.Insert(h.KeyFiles, 0, r.SSHKey)
	}
	// Apple's ssh takes passphrases from the keychain, and ssh -G may not say so. Its agent
	// is empty after a restart, until its ssh-add loads those keys.
	if keychain := opts.get("usekeychain"); r.ssh != "" && (keychain == "yes" || keychain == "" && runtime.GOOS == "darwin") {
		h.LoadAgent = []string{filepath.Join(filepath.Dir(r.ssh), "ssh-add"), "--apple-load-keychain"}
	}
	switch agent := opts["identityagent"]; {
	case agent == nil || agent[0] == "SSH_AUTH_SOCK":
		h.Agent = r.env.Get("SSH_AUTH_SOCK")
		if runtime.GOOS == "windows" {
			h.Agent = cmp.Or(h.Agent, `\\.\pipe\openssh-ssh-agent`)
		}
	case strings.HasPrefix(agent[0], "$") && !strings.HasPrefix(agent[0], "${"):
		h.Agent = r.env.Get(agent[0][1:])
	default:
		h.Agent = cmp.Or(paths("identityagent")...)
	}
	return h
}

// knownHosts lists first the file to which a new key is added. If complete is
// false, ssh may know host keys that are in none of the files.
func (r *resolver) knownHosts(opts sshConfig) (files []string, complete bool) {
	if r.SSHKnownHosts != "" {
		return []string{r.SSHKnownHosts}, true
	}
	complete = true
	list := func(option string) (files []string) {
		for _, file := range splitPaths(opts.get(option)) {
			if file != "/dev/null" && !strings.EqualFold(file, os.DevNull) {
				file, ok := r.nativePath(file)
				files, complete = append(files, r.env.Abs(file)), complete && ok
			}
		}
		return files
	}
	own, global := list("userknownhostsfile"), list("globalknownhostsfile")
	if r.home != "" && (len(own) == 0 || own[0] == filepath.Join(r.accountHome, ".ssh", "known_hosts")) {
		own = slices.Insert(own, 0, r.env.Abs(r.inSSHDir("known_hosts")))
	}
	return slices.Compact(slices.Concat(own, global)), complete
}

// nativePath is [windowsPath] on Windows, for a path that ssh printed.
func (r *resolver) nativePath(path string) (native string, ok bool) {
	if runtime.GOOS != "windows" || r.ssh == "" {
		return path, true
	}
	// OpenSSH for Windows prints this placeholder.
	return windowsPath(strings.Replace(path, "__PROGRAMDATA__", r.env.Get("ProgramData"), 1), posixRoot(r.ssh))
}

// expander replaces the tokens that ssh -G leaves in its output.
func (r *resolver) expander(d destination, opts sshConfig) func(string) string {
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	return strings.NewReplacer(
		"%%", "%", "%h", opts.get("hostname"), "%p", opts.get("port"), "%r", opts.get("user"),
		"%n", d.host, "%k", cmp.Or(opts.get("hostkeyalias"), d.host),
		"%d", r.home, "%u", r.accountName, "%i", strconv.Itoa(os.Getuid()), "%l", local, "%L", short,
	).Replace
}

func (r *resolver) inSSHDir(name string) string { return filepath.Join(r.home, ".ssh", name) }
