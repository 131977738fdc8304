package execentry

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Command lines that ask for something other than a token.
var (
	ErrOtherCommand = errors.New("it does not ask for a token")
	ErrHelp         = errors.New("it asks for help, not a token")
	ErrVersion      = errors.New("it asks for the version, not a token")
)

// NewFlagSet returns a set that keeps its order, and prints nothing.
func NewFlagSet() *pflag.FlagSet {
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	fs.SortFlags = false
	fs.SetOutput(io.Discard)
	fs.Usage = func() {}
	return fs
}

// ParseFlags returns the words that are not flags.
func ParseFlags(fs *pflag.FlagSet, args []string, env environ.Env, cloud string) ([]string, error) {
	err := fs.Parse(args)
	if err != nil {
		recoverCacheFlags(fs, args)
	}
	envErr := ApplyEnv(fs, env)
	refusal, refused := errors.AsType[*token.Error](err)
	_, unknown := errors.AsType[*pflag.NotExistError](err)
	switch {
	case refused:
		return nil, refusal
	case errors.Is(err, pflag.ErrHelp):
		return nil, Unsupported("%w", ErrHelp)
	case unknown:
		return nil, Unsupported("%w", err).WithRemedy("run: %s %s --help", Self, cloud)
	case err != nil:
		return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s %s --help", Self, cloud)
	}
	return fs.Args(), envErr
}

// recoverCacheFlags reads past a bad flag for those that say whether and where
// the failure may be recorded.
func recoverCacheFlags(fs *pflag.FlagSet, args []string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if name == "--cache" || name == "--cache-dir" {
			_ = fs.Set(name[len("--"):], value)
		}
	}
}

// ExpectWords allows "CLOUD" and "CLOUD get-token".
func ExpectWords(words []string, cloud string) error {
	for i, word := range words {
		if (i == 0 && word == cloud) || (i == 1 && word == "get-token") {
			continue
		}
		if word == "help" {
			return Unsupported("%w", ErrHelp)
		}
		return Unsupported("unexpected argument %q", word).WithRemedy("run: %s %s --help", Self, cloud)
	}
	return nil
}

// NoTokenCommand is the error for a command line of program that matches [ErrOtherCommand].
func NoTokenCommand(program Program) error {
	return Unsupported("this %s command is not one that %s replaces: %w", program, Self, ErrOtherCommand).
		WithRemedy("only the commands that print a token are")
}

// Args returns the flags of fs that differ from their defaults, as they would be typed.
func Args(fs *pflag.FlagSet) (args []string) {
	fs.VisitAll(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if values[0] == f.DefValue {
			return
		} else if list, ok := lenient(f.Value).(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case f.NoOptDefVal != "":
				args = append(args, "--"+f.Name)
			case strings.HasPrefix(value, "-"):
				args = append(args, "--"+f.Name+"="+value)
			default:
				args = append(args, "--"+f.Name, value)
			}
		}
	})
	return args
}

// ArgsOf returns those of the flags that bind defines which give settings.
func ArgsOf[T any](settings T, bind func(*T, *pflag.FlagSet)) []string {
	var bound T // binding resets the fields, so they are filled in afterwards
	fs := NewFlagSet()
	bind(&bound, fs)
	bound = settings
	return Args(fs)
}

// Reject adds flags of another plugin that we cannot honour. To ignore one could give
// the user something other than what they asked for.
func Reject(fs *pflag.FlagSet, remedy string, names ...string) {
	for _, name := range names {
		fs.BoolFunc(name, "", Refusal(name, remedy)) // with or without a value, the error names this flag
	}
}

// Refusal returns the function of a flag that is an error to give.
func Refusal(name, remedy string) func(string) error {
	return func(string) error { return Unsupported("--%s is not supported", name).WithRemedy("%s", remedy) }
}

// AcceptOnly is [Reject] for a flag of which one value asks for what we do anyway.
func AcceptOnly(fs *pflag.FlagSet, name, only, remedy string) {
	fs.Func(name, "", func(value string) error {
		if value == only {
			return nil
		}
		return Unsupported("--%s %s is not supported", name, value).WithRemedy("%s", remedy)
	})
}

// Unsupported is a configuration error that also matches errors.ErrUnsupported.
func Unsupported(format string, args ...any) *token.Error {
	return &token.Error{Kind: token.ErrConfig, Err: unsupportedError{fmt.Errorf(format, args...)}}
}

type unsupportedError struct{ error }

func (e unsupportedError) Unwrap() []error { return []error{e.error, errors.ErrUnsupported} }

type choice[T ~string] struct {
	value   *T
	allowed []string
}

// OneOf returns a flag that sets value to one of the allowed words.
func OneOf[T ~string](value *T, allowed ...string) pflag.Value { return choice[T]{value, allowed} }

func (c choice[T]) Type() string      { return "string" }
func (c choice[T]) String() string    { return string(*c.value) }
func (c choice[T]) choices() []string { return c.allowed }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, text) {
		last := len(c.allowed) - 1
		return fmt.Errorf("want %s or %s", strings.Join(c.allowed[:last], ", "), c.allowed[last])
	}
	*c.value = T(text)
	return nil
}

// Choices returns the words that a [OneOf] flag takes, or nil.
func Choices(value pflag.Value) []string {
	if c, ok := lenient(value).(interface{ choices() []string }); ok {
		return c.choices()
	}
	return nil
}

// PositiveDuration returns a flag that also takes a bare number of seconds, as cloud CLIs do.
func PositiveDuration(value *time.Duration) pflag.Value { return (*positiveDuration)(value) }

type positiveDuration time.Duration

func (d *positiveDuration) Type() string { return "duration" }

func (d *positiveDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *positiveDuration) Set(text string) error {
	if IsNumber(text) {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("want a length of time such as 45s or 2h")
	}
	*d = positiveDuration(parsed)
	return nil
}

// CommaList returns a flag that replaces its list each time it is set, as gcloud's flags do.
func CommaList(value *[]string) pflag.Value { return (*commaList)(value) }

type commaList []string

func (l *commaList) Type() string   { return "list" }
func (l *commaList) String() string { return strings.Join(*l, ",") }

func (l *commaList) Set(text string) error {
	*l = nil
	if text == "" {
		return nil
	}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			return errors.New("the list has an empty item")
		}
		*l = append(*l, item)
	}
	return nil
}

// IsNumber reports whether text is one or more digits.
func IsNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}

// ErrEmptyValue refuses a value such as an unset variable leaves in a template. It would
// sign in as another identity than the one that the flag was meant to select.
var ErrEmptyValue = errors.New("the value is empty; to do without it, leave the flag out")

// Strict makes the named flags of fs refuse an empty value, and unless they are
// lists, a second one that differs.
func Strict(fs *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f := fs.Lookup(name)
		f.Value = &strict{Value: f.Value}
	}
}

// Lenient undoes [Strict], for the flags of a program that lets the last value win.
func Lenient(fs *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f := fs.Lookup(name)
		f.Value = lenient(f.Value)
	}
}

func lenient(value pflag.Value) pflag.Value {
	if s, ok := value.(*strict); ok {
		return s.Value
	}
	return value
}

type strict struct {
	pflag.Value
	given string
}

func (s *strict) Set(text string) error {
	switch _, isList := s.Value.(pflag.SliceValue); {
	case strings.TrimSpace(text) == "":
		return ErrEmptyValue
	case s.given != "" && s.given != text && !isList:
		return errors.New("the flag is given twice; keep the one that you mean")
	}
	s.given = text
	return s.Value.Set(text)
}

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
