// Package cloud defines what the commands need from a cloud. Packages ekscmd and
// gkecmd implement it, and package entry has the table of them.
package cloud

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Cloud is all that the commands know about one cloud. It never changes. The errors of
// its functions, and of the values that they return, are [*token.Error] values with a remedy.
type Cloud struct {
	// Name is the cloud's subcommand.
	Name string

	// These are the texts of the commands that exist once for each cloud.
	TokenHelp, AddHelp, DoctorHelp Usage

	// Variables lists the environment variables that the cloud reads.
	Variables Variables

	// Rules says how the cloud's flags relate to each other.
	Rules Rules

	// Replaces lists the other plugins whose arguments Parse reads.
	Replaces []execentry.Program

	// SignedLifetime is how long a token lasts if this machine signs it, and so dates
	// it by its own clock. It is zero if the cloud issues the tokens.
	SignedLifetime time.Duration

	// Parse reads the arguments of this program or of one that it replaces. The error
	// matches [execentry.ErrOtherCommand] if they do not ask this cloud for a token, and
	// [errors.ErrUnsupported] if they may well work, but not through us. The Invocation
	// then holds what is known.
	Parse func(program execentry.Program, args []string, env environ.Env) (Invocation, error)

	// Emulate answers a command line that asks for no token, such as for the version,
	// when the binary has the name of a program that it replaces. It is nil if Parse leaves none.
	Emulate func(args []string, version string, stdout io.Writer) error

	// BindFlags adds the cloud's flags of a token request to fs, for help and completion.
	BindFlags func(fs *pflag.FlagSet)

	// BindFinder adds the cloud's flags of "kubeconfig add" to fs.
	BindFinder func(fs *pflag.FlagSet) Finder

	// BindLogin adds the flags that select a login without a context, and returns the
	// function that reads them. With create, they may also describe a login that is not
	// configured yet.
	BindLogin func(fs *pflag.FlagSet, create bool) func(Options) (Login, error)

	// Logins returns the user's logins, perhaps with repeats, and an error if some
	// cannot be among them.
	Logins func(Options) ([]Login, error)

	// Complete returns the values that this machine suggests for one of the cloud's flags.
	Complete func(flag string, env environ.Env) []string
}

// A Config is a cloud's configuration, as flags have set it. It never changes, and
// none of its methods uses the network.
type Config interface {
	Cloud() *Cloud

	// Args returns our flags for it.
	Args() []string

	// ClusterName returns the cluster that the flags name. Not every cloud's do.
	ClusterName() string

	// WithoutCluster leaves out the flags that say where the cluster is.
	WithoutCluster() Config

	// WithAbsolutePaths makes it mean the same in any directory.
	WithAbsolutePaths(environ.Env) Config

	// Pin returns the flags and variables with which an entry signs in as it would
	// now, or else fails, in any shell. They hold no secret. The principal is empty
	// for a file whose owner only the cloud can name.
	Pin(Options) (Config, environ.Env, error)

	// Secrets returns the values of the flags that some people treat as secret.
	Secrets() []string

	// Snapshot reads the environment and the files, and decides on the identity.
	Snapshot(Options) (Snapshot, error)

	// Source takes a new snapshot for each token, for a process that outlives a login.
	Source(Options) (token.Renewer, error)

	// Login returns the login that the identity depends on, whether or not it is
	// valid. It fails for an identity that has none.
	Login(Options) (Login, error)
}

// Options are what one run may use and do. With only Env set, it starts no process
// and writes no file.
type Options struct {
	execentry.Common

	Env environ.Env

	// Files keeps the configuration files as this run first read them.
	Files *safefile.Memo

	Logger *slog.Logger

	// Helpers allows the user's credential helpers to run.
	Helpers *token.Helpers

	// Store keeps the credentials that tokens are made from.
	Store cache.Store

	// MFA asks the user for a code.
	MFA func(ctx context.Context, serial string) (string, error)

	// SaveLogins allows a login to be renewed in its file.
	SaveLogins bool

	// Unattended rules out whatever could prompt the user or open a window.
	Unattended bool
}

// An Invocation is a request for a token, whichever way it was spelled.
type Invocation struct {
	Program execentry.Program
	Config  Config // nil if the cloud is not known
	Common  execentry.Common

	// Env holds the variables that an entry for it has to set.
	Env environ.Env
}

// CloudName returns the name of the cloud, or "".
func (inv Invocation) CloudName() string {
	if inv.Config == nil {
		return ""
	}
	return inv.Config.Cloud().Name
}

// Args returns the arguments that ask this binary for the same.
func (inv Invocation) Args() []string {
	return slices.Concat([]string{inv.CloudName()}, inv.Config.Args(), inv.Common.Args())
}

// Subject says what the token is for, as in "EKS cluster prod".
func (inv Invocation) Subject() string {
	return strings.TrimSuffix(strings.ToUpper(inv.CloudName())+" cluster "+inv.Config.ClusterName(), " cluster ")
}

// ReadExec reads an entry that a token source for c is to replace, in a program that
// links no other cloud. T is the type of that cloud's own configuration.
func ReadExec[T any](c *Cloud, exec *clientcmdapi.ExecConfig) (cfg T, _ error) {
	if exec == nil {
		return cfg, execentry.Unsupported("the user has no exec entry").WithRemedy("use the config as it is")
	}
	plugin, env := execentry.PluginOf(exec, c.Replaces), execentry.Env(os.Environ(), exec)
	if !plugin.IsDirect() || plugin.Program != execentry.Self && !slices.Contains(c.Replaces, plugin.Program) {
		return cfg, execentry.Unsupported("the exec entry does not run a plugin for %s itself", c.Name).WithRemedy("leave it to client-go")
	}
	inv, err := c.Parse(plugin.Program, exec.Args, env)
	switch {
	case err != nil:
		return cfg, err
	case inv.Common.Tunnel.Bastion != "":
		return cfg, execentry.Unsupported("the exec entry also starts a tunnel, which a token source cannot do").
			WithRemedy("keep the exec entry, or dial with package bastion")
	}
	return inv.Config.(interface{ With(Options) T }).With(Options{Common: inv.Common, Env: env}), nil
}

// A Usage is the help text of one command. Use follows the command's name.
type Usage struct {
	Use, Short, Long, Example string
}

// Rules are what an edit of an entry has to know about a cloud's flags. In each
// group, the first flag is the main one, and the rest mean nothing without it.
type Rules struct {
	// Sources choose the first credentials. One takes the place of another.
	Sources [][]string
	// Roles change the identity that a source gives.
	Roles [][]string
	// AccountVariables can choose the account in which a cluster's short name is looked up.
	AccountVariables []string
	// SharedSource has the arguments for a Terraform block that names no source.
	SharedSource []string
	// Owner is the word for what holds clusters. Without the flag Place, the shell says where to search.
	Owner, Place string
	// AnyCluster is a pattern for the Name of any [Cluster].
	AnyCluster string
	// SSM says that a bastion can be reached through Systems Manager.
	SSM bool
}

// Identity returns the names of all the flags that say who signs in.
func (r Rules) Identity() []string { return slices.Concat(slices.Concat(r.Sources, r.Roles)...) }

// Variables is a cloud's one list of environment variables. It decides which
// are pinned in a new kubeconfig entry, which are removed from an entry that is
// rewritten, and which may be shown. The first match counts.
type Variables []Variable

// A Variable is a name, or a prefix that ends in "*".
type Variable struct {
	Name   string
	Traits Trait
}

// A Trait is a set of facts about a variable.
type Trait uint8

const (
	// Identity marks a variable that can change who signs in.
	Identity Trait = 1 << iota
	// Path marks a file or directory that a new entry pins.
	Path
	// Kept marks a user's own setting, which stays when an entry is rewritten.
	Kept
	// Harmless marks a variable that holds no secret.
	Harmless

	// Flag marks a variable that only a plugin which we replace reads, in place of a flag.
	Flag
)

// Lookup returns the traits of a variable, and whether the list has it.
func (vars Variables) Lookup(name string) (Trait, bool) {
	for _, v := range vars {
		if prefix, isPrefix := strings.CutSuffix(v.Name, "*"); name == v.Name || isPrefix && strings.HasPrefix(name, prefix) {
			return v.Traits, true
		}
	}
	return 0, false
}

// Has reports whether the list gives trait to a variable.
func (vars Variables) Has(name string, trait Trait) bool {
	traits, _ := vars.Lookup(name)
	return traits&trait != 0
}

// Pin returns the [Path] variables as env has them, made absolute. One that is unset
// is empty, which hides any value that another shell has.
func (vars Variables) Pin(env environ.Env) (pinned environ.Env) {
	for _, v := range vars {
		switch path := env.Get(v.Name); {
		case v.Traits&Path == 0:
		case strings.IndexAny(path, "$%") == 0: // AWS expands a variable here, so it is not relative
			pinned = append(pinned, v.Name+"="+path)
		default:
			pinned = append(pinned, v.Name+"="+env.Abs(path))
		}
	}
	return pinned
}

// LoginTimeout is how long a person has to finish a login, unless --timeout is given.
const LoginTimeout = 10 * time.Minute

// ErrLoggedIn is the cause of a cancelled [Login.Start] when the login has been saved
// already, perhaps by another program.
var ErrLoggedIn = errors.New("the login has been saved")

// A Login is what a person starts in a browser, and several identities may share.
type Login interface {
	// String completes "logged in to".
	String() string

	// ID is the path of the JSON file in which any program saves the login. It is also
	// the ID of a [remedy.LoginError] which Start would fix.
	ID() string
	// LockFile is a path beside the login, so that parallel commands agree on it
	// whatever their caches. Neither it nor its directory need exist.
	LockFile() string
	// IsNew reports whether that file's text is a new login, and not a renewal of old.
	IsNew(text, old string) bool

	// CanStart reports whether this machine has what Start needs.
	CanStart() bool
	// Start waits for the user until ctx ends. On failure the previous login stays.
	Start(ctx context.Context, opts LoginOptions) error

	// End also removes what the cloud's own CLI has kept from the login. It reports
	// whether there was a login to end.
	End(ctx context.Context) (found bool, err error)
}

// LoginOptions say how to reach the user.
type LoginOptions struct {
	Messages      io.Writer
	NoBrowser     bool
	NoAdvice      bool  // on what to run next
	UseDeviceCode *bool // nil leaves it to the cloud
}

// ErrNoSuchCluster is wrapped by an error of [Snapshot.Locate].
var ErrNoSuchCluster = errors.New("the cloud has no cluster")

// CacheOpaqueAdvice says what --cache-opaque gains and what it costs.
const CacheOpaqueAdvice = "--cache-opaque would reuse them until they expire, and so speed up each command. " +
	"In exchange they are stored, and if their helper switches to another identity, that goes unnoticed until they expire or the cache is cleared."

// A Snapshot is one decision on who signs in. It gives the key, the tokens and what
// doctor says about them, so those cannot disagree.
type Snapshot interface {
	token.Renewer

	// NeedsPrompt reports whether a token may need an answer from the user.
	NeedsPrompt() bool

	// NeedsCacheOpaque reports whether the tokens are slow to get, and are not cached
	// for lack of that flag.
	NeedsCacheOpaque() bool

	// Principal signs in, and asks the cloud who that is.
	Principal(ctx context.Context) (httpx.Principal, error)

	// Describe says which credentials were chosen and why. It uses no network.
	Describe() Description
	// WrongIdentity returns nil unless the user may have meant another identity.
	// The principal is empty if the cloud refused to name one.
	WrongIdentity(ctx context.Context, principal string) *Finding
	// Locate asks the cloud for the cluster, if the flags name one.
	Locate(ctx context.Context) (token.Cluster, error)
	// ExplainUnauthorized says why the server answered 401. The cluster's Name is
	// the one in the kubeconfig.
	ExplainUnauthorized(ctx context.Context, principal string, cluster token.Cluster) Finding
	// NeedsClock reports whether signing in may depend on this machine's time.
	NeedsClock(principal string) bool
	// GrantRemedy says how to give principal rights in a cluster. The server, unless it is
	// empty, has answered 403, as one in front of the cluster may.
	GrantRemedy(principal, server string) string
	// OtherEndpoint asks the cloud for another way to a server that cannot be reached,
	// and returns a remedy or "". The cluster's Name is the one in the kubeconfig.
	OtherEndpoint(ctx context.Context, cluster token.Cluster) string
}

// A Description explains a source's choice of credentials.
type Description struct {
	Summary string
	Notes   []string
	Warning bool // one of the notes is likely to be a mistake
}

// A Finding is a likely cause of a failure, with its remedy.
type Finding struct {
	Cause, Remedy string
	// AnyIdentity says that it would have happened whoever had signed in.
	AnyIdentity bool
}

// Address returns the host and port of a server's URL, or "".
func Address(server string) string {
	address, _ := connectproxy.Target(strings.TrimSpace(server))
	return address
}
