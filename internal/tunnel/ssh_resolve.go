package tunnel

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
		words, err := shellword.SplitWindows(expand(line))
		for _, word := range words {
			command = append(command, word.Text)
		}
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
	path := func(value string) string {
		if value == "none" {
			return ""
		}
		value, _ = r.nativePath(expandVariables(expand(value), r.env))
		return r.env.With("HOME="+r.home, "USERPROFILE="+r.home).Abs(value)
	}
	paths := func(values []string) (files []string) {
		for _, value := range values {
			if file := path(value); file != "" {
				files = append(files, file)
			}
		}
		return files
	}
	knownHosts, complete := r.knownHosts(opts)
	h := bastion.Host{
		Addr:             net.JoinHostPort(opts.get("hostname"), opts.get("port")),
		User:             opts.get("user"),
		KeyFiles:         paths(opts["identityfile"]),
		CertificateFiles: paths(opts["certificatefile"]),
		IdentitiesOnly:   opts.get("identitiesonly") == "yes",
		HostKeyAlias:     opts.get("hostkeyalias"),
		KnownHosts:       knownHosts,
		RevokedHostKeys:  path(opts.get("revokedhostkeys")),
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
		h.Agent = path(agent[0])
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
