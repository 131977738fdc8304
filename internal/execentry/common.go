package execentry

import (
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A CacheMode says where tokens and credentials are stored. The zero value means "auto".
type CacheMode string

// The other values of --cache.
const (
	CacheKeyring CacheMode = "keyring"
	CacheFile    CacheMode = "file"
	CacheNone    CacheMode = "none"
)

// A LoginMode says when the plugin may start a login. The zero value means
// "auto", which is only on a terminal.
type LoginMode string

// The other values of --login.
const (
	LoginAlways LoginMode = "always"
	LoginNever  LoginMode = "never"
)

// Common holds the flags that mean the same for every cloud.
type Common struct {
	Cache       CacheMode
	CacheDir    string
	CacheOpaque bool
	Login       LoginMode
	Refresh     bool
	Timeout     time.Duration // zero if it was not given
	TokenOnly   bool
	Verbose     bool
	Quiet       bool // no warnings; only another plugin's log level asks for this
	Tunnel      Tunnel
}

// Tunnel holds the flags for reaching a cluster through a bastion.
type Tunnel struct {
	Bastion       string
	Server        string
	ProxyURL      string
	SSHKey        string
	SSHKnownHosts string
	SSHHostKey    string
	SSHConfig     string
	SSHAcceptNew  bool
	SSMDocument   string
	IdleTimeout   time.Duration // zero if it was not given
}

// envAnnotation marks a flag that has a variable, and holds the variable's name.
const envAnnotation = "env"

// Bind adds the flags to fs, those of the tunnel included. Call [ApplyEnv] once
// fs is parsed.
func (c *Common) Bind(fs *pflag.FlagSet) {
	bindWithEnv(fs, func(fs *pflag.FlagSet) {
		fs.Var(OneOf(&c.Cache, "auto", "keyring", "file", "none"), "cache", "where tokens and credentials are stored: auto (the default), keyring, file or none")
		fs.StringVar(&c.CacheDir, "cache-dir", "", "the cache's `directory` (default: kube-cloud-auth in the user's cache directory)")
		fs.BoolVar(&c.CacheOpaque, "cache-opaque", false, "also reuse what credential helpers and metadata servers return")
		fs.Var(OneOf(&c.Login, "auto", "always", "never"), "login", "start a login that has expired: auto (the default: only on a terminal), always or never")
		fs.BoolVar(&c.Refresh, "refresh", false, "mint a new token, and store it")
		fs.Var(PositiveDuration(&c.Timeout), "timeout", "give up after this long (default 30s a step; 2m for prompts and helpers; 10m for a login)")
		fs.BoolVar(&c.TokenOnly, "token-only", false, "print the bare token")
		fs.BoolVarP(&c.Verbose, "verbose", "v", false, "show steps and timings on stderr")
	})
	c.Tunnel.Bind(fs)
}

// Bind adds the flags to fs. Call [ApplyEnv] once fs is parsed.
func (t *Tunnel) Bind(fs *pflag.FlagSet) {
	bindWithEnv(fs, func(fs *pflag.FlagSet) {
		fs.StringVar(&t.Bastion, "bastion", "", "start a tunnel through `[USER@]HOST[:PORT]`, or for EKS ssm://INSTANCE-ID or ssm://tag:KEY=VALUE, before printing the token")
		fs.StringVar(&t.Server, "server", "", "the API server's `URL` (default: from the cluster info)")
		fs.StringVar(&t.ProxyURL, "proxy-url", "", "the tunnel's local address, `http://127.0.0.1:PORT` (default: from the cluster info)")
		fs.StringVar(&t.SSHKey, "ssh-key", "", "private key `file` for the bastion")
		fs.StringVar(&t.SSHKnownHosts, "ssh-known-hosts", "", "known_hosts `file`")
		fs.StringVar(&t.SSHHostKey, "ssh-host-key", "", "trust only this host `key` for the bastion")
		fs.BoolVar(&t.SSHAcceptNew, "ssh-accept-new", false, "trust and record an unknown host key")
		fs.StringVar(&t.SSHConfig, "ssh-config", "", "OpenSSH configuration `file`")
		fs.StringVar(&t.SSMDocument, "ssm-document", "", "`name` of the Systems Manager document for an ssm:// bastion (default: AWS's for a remote host)")
		fs.Var(PositiveDuration(&t.IdleTimeout), "tunnel-idle-timeout", "stop the tunnel when it has been unused for this long (default 15m)")
	})
}

// bindWithEnv gives each flag that bind defines its variable, and adds it to fs
// unless fs already has a flag of that name.
func bindWithEnv(fs *pflag.FlagSet, bind func(*pflag.FlagSet)) {
	group := NewFlagSet()
	bind(group)
	group.VisitAll(func(f *pflag.Flag) {
		f.Annotations = map[string][]string{envAnnotation: {Variable(f.Name)}}
	})
	fs.AddFlagSet(group)
}

// Variable returns the name of a common flag's variable.
func Variable(flag string) string {
	return "KUBE_CLOUD_AUTH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// ApplyEnv sets each flag of fs that was not given from its variable, if it has one.
func ApplyEnv(fs *pflag.FlagSet, env environ.Env) (err error) {
	fs.VisitAll(func(f *pflag.Flag) {
		variables := f.Annotations[envAnnotation]
		if value := env.Get(variables...); value != "" && !f.Changed {
			if bad := f.Value.Set(value); bad != nil {
				err = token.ErrConfig.Errorf("%s is %q: %w", variables[0], value, bad).
					WithRemedy("give it a value that --%s takes, or unset it", f.Name)
			}
		}
	})
	return err
}

// LogLevel returns the lowest level that is shown.
func (c Common) LogLevel() slog.Level {
	switch {
	case c.Verbose:
		return slog.LevelDebug
	case c.Quiet:
		return slog.LevelError
	}
	return slog.LevelWarn
}

// Args returns the flags that give c.
func (c Common) Args() []string { return ArgsOf(c, (*Common).Bind) }

// WithAbsolutePaths returns c as it has to be written into a kubeconfig, since
// kubectl runs in any directory.
func (c Common) WithAbsolutePaths(env environ.Env) Common {
	for _, path := range []*string{&c.CacheDir, &c.Tunnel.SSHKey, &c.Tunnel.SSHKnownHosts} {
		*path = env.Abs(*path)
	}
	if c.Tunnel.SSHConfig != "none" {
		c.Tunnel.SSHConfig = env.Abs(c.Tunnel.SSHConfig)
	}
	return c
}

// BindOIDC adds the flags for signing in with a CI job's OIDC token. The source is
// not checked here: pflag would quote a bad value, which may be the token itself.
func BindOIDC(fs *pflag.FlagSet, source, audience *string) {
	fs.StringVar(source, "oidc", "", "sign in with a CI job's OIDC token from this `source`: github, env:NAME or file:PATH")
	fs.StringVar(audience, "oidc-audience", "", "the `audience` to request with --oidc github (default: the one that the cloud expects)")
	Strict(fs, "oidc", "oidc-audience")
}
