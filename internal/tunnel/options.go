package tunnel

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options say how to reach a cluster through a bastion. Each field is the command-line
// flag of that name. The struct is unnamed so that the parsed flags can be assigned to it.
type Options = struct {
	Bastion, Server, ProxyURL                    string
	SSHKey, SSHKnownHosts, SSHHostKey, SSHConfig string
	SSHAcceptNew                                 bool
	SSMDocument                                  string
	IdleTimeout                                  time.Duration // zero means 15 minutes
}

const (
	program   = "kube-cloud-auth"
	ssmScheme = "ssm://"

	// noSSHConfig is the value of --ssh-config that, as for ssh -F, reads no file.
	noSSHConfig = "none"

	defaultIdleTimeout = 15 * time.Minute

	// minIdleTimeout is above [AdvertisedLife], within which a client connects
	// without running the plugin.
	minIdleTimeout = 5 * time.Second
)

// IsSSM reports whether a bastion is reached through AWS Systems Manager.
func IsSSM(bastion string) bool { return strings.HasPrefix(bastion, ssmScheme) }

// settings are options that have been checked, with absolute paths.
type settings struct {
	Options
	destination destination
	keyData     string // a private key; empty if there is an SSHKey
	target      string // the API server's host and port
	proxy       string // the proxy's host and port
}

// Validate checks opts without reading files. Its errors are of kind
// [token.ErrConfig]. Options that name no bastion are valid.
func Validate(opts Options) (err error) {
	if opts.Bastion != "" {
		_, err = parseSettings(opts, nil)
	}
	return err
}

func parseSettings(opts Options, env environ.Env) (s settings, err error) {
	if IsSSM(opts.Bastion) {
		s, err = parseSSMSettings(opts)
	} else {
		s, err = parseSSHSettings(opts, env)
	}
	if err != nil {
		return s, err
	}
	if opts.IdleTimeout != 0 && opts.IdleTimeout < minIdleTimeout {
		return s, token.ErrConfig.Errorf("the idle timeout is so short that the tunnel could exit before its client connects").
			WithRemedy("give tunnel-idle-timeout at least %s", minIdleTimeout)
	}
	if opts.Server == "" || opts.ProxyURL == "" {
		return s, token.ErrConfig.Errorf("--bastion needs both the API server's URL and a proxy URL").
			WithRemedy("in a kubeconfig, set the cluster's proxy-url and the user's provideClusterInfo: true; elsewhere, pass --server and --proxy-url http://127.0.0.1:PORT")
	}
	if s.target, err = connectproxy.Target(opts.Server); err == nil {
		s.proxy, err = parseProxyURL(opts.ProxyURL)
	}
	return s, err
}

// digest is equal for settings that can share a tunnel without resolving the route.
// It leaves out --ssh-accept-new, so that the flag is needed only the first time.
func (s *settings) digest() string {
	return token.NewKey("tunnel", s.Bastion, s.target, s.SSHKey+s.keyData, s.SSHKnownHosts, s.SSHHostKey, s.SSHConfig, s.SSMDocument).String()
}

// parseSSMSettings leaves out the SSH options, which may come from variables that
// are meant for other clusters.
func parseSSMSettings(opts Options) (s settings, err error) {
	s.Options = Options{Bastion: opts.Bastion, SSMDocument: cmp.Or(opts.SSMDocument, ssm.DefaultDocument), IdleTimeout: opts.IdleTimeout}
	instance := strings.TrimPrefix(opts.Bastion, ssmScheme)
	filter, value, isTag := ssm.Target{Bastion: instance}.Tag()
	if isTag && filter != "tag:" && value != "" && oneline.Of(instance) == instance || !isTag && isWord(instance, "-_:") {
		return s, nil
	}
	return s, token.ErrConfig.Errorf("the bastion is not of the form ssm://INSTANCE-ID or ssm://tag:KEY=VALUE").
		WithRemedy("write it as in ssm://i-0123456789abcdef0 or ssm://tag:Name=bastion; the region is the entry's")
}

func parseProxyURL(text string) (addr string, err error) {
	const remedy = "write it as http://127.0.0.1:PORT, with a port that nothing else uses"
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" || u.User != nil || !connectproxy.ValidPort(u.Port()) ||
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		// The text is left out, since it may hold a password.
		return "", token.ErrConfig.Errorf("the proxy URL of a tunnel must be plain http, with a port and nothing more").WithRemedy(remedy)
	}
	host := strings.ToLower(u.Hostname())
	if ip, err := netip.ParseAddr(host); host != "localhost" && (err != nil || !ip.IsLoopback()) {
		return "", token.ErrConfig.Errorf("the proxy address %q is not on loopback", u.Host).WithRemedy(remedy)
	}
	return net.JoinHostPort(host, u.Port()), nil
}

// listenAddr is where the tunnel listens for clients that dial proxy.
func listenAddr(proxy string) string {
	if port, ok := strings.CutPrefix(proxy, "localhost:"); ok {
		return "127.0.0.1:" + port
	}
	return proxy
}

func parseSSHSettings(opts Options, env environ.Env) (s settings, err error) {
	s.Options = opts
	if s.destination, err = parseDestination(opts.Bastion); err != nil {
		return s, err
	}
	for flag, path := range map[string]*string{"key": &s.SSHKey, "known-hosts": &s.SSHKnownHosts, "config": &s.SSHConfig} {
		if isContents(*path) {
			return s, token.ErrConfig.Errorf("--ssh-%s takes a file's path, and was given its contents", flag).
				WithRemedy("save them to a file that only you can read, and give its path; a private key can also go in %s", environ.SSHKeyData)
		}
		if flag != "config" || *path != noSSHConfig {
			*path = env.Abs(*path) // clients start in different directories
		}
	}
	if opts.SSHKey == "" {
		s.keyData = env.Get(environ.SSHKeyData)
	}
	if opts.SSHHostKey != "" {
		// New does no I/O, and checks the key's format.
		_, err = bastion.New(bastion.Config{Bastion: bastion.Host{Addr: s.destination.host, User: "-", HostKey: opts.SSHHostKey}})
	}
	return s, err
}

// isContents reports whether path looks like a file's contents, such as a private
// key from a CI secret, which an error about a missing file would print.
func isContents(path string) bool {
	const pemHeader, inBase64 = "-----BEGIN", "LS0tLS1CRUdJT"
	return strings.Contains(strings.TrimSpace(path), "\n") || strings.Contains(path, pemHeader) || strings.Contains(path, inBase64)
}

// A destination is [USER@]HOST[:PORT]. What is empty is left to the SSH config.
type destination struct{ user, host, port string }

// parseDestination allows no character that means something to ssh or to a
// shell, because the parts end up in a ProxyCommand.
func parseDestination(text string) (destination, error) {
	var d destination
	rest := text
	at := strings.LastIndexByte(text, '@')
	if at >= 0 {
		d.user, rest = text[:at], text[at+1:]
	}
	if strings.HasPrefix(d.user, "-") || strings.HasPrefix(strings.TrimPrefix(rest, "["), "-") {
		return d, token.ErrConfig.Errorf("a bastion's name or user cannot start with \"-\"").
			WithRemedy("write it as [USER@]HOST[:PORT], and put SSH options in the SSH config")
	}

	var err error
	d.host, d.port, err = net.SplitHostPort(rest)
	portOK := err != nil || connectproxy.ValidPort(d.port)
	if err != nil {
		d.host = strings.TrimSuffix(strings.TrimPrefix(rest, "["), "]")
	}
	_, notIP := netip.ParseAddr(d.host)
	hostOK := isWord(d.host, "._-+") || notIP == nil && isWord(d.host, ".:")
	if !hostOK || !portOK || at >= 0 && !isWord(d.user, "._-+@") {
		// The text is left out: USER:PASSWORD@HOST is a likely mistake.
		return d, token.ErrConfig.Errorf("the bastion is not of the form [USER@]HOST[:PORT] or ssm://TARGET").
			WithRemedy("for Systems Manager, write it as in ssm://tag:Name=bastion; for SSH, use only letters, digits and . _ - + in its names, or an alias from the SSH config")
	}
	return d, nil
}

func isWord(text, punctuation string) bool {
	return shellword.IsPlain(text, punctuation) && text[0] != '-'
}
