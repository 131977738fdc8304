package cloud

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Finder looks up one cluster for "kubeconfig add", or all. With All, a failure in
// one account, region or project goes into Skipped.
type Finder func(ctx context.Context, q Query) (Found, error)

// A Query says which clusters to look up, and as whom.
type Query struct {
	Options
	Name string
	All  bool

	// As, if set, takes the place of the flags that say who looks Name up.
	As Config

	// Exclude leaves places and clusters out of All.
	Exclude Patterns

	// Run shares what it has learnt among the queries of one command. It may be nil.
	Run *Run
	// ForTeam says that the accounts or projects were named for a team, so the user may lack some.
	ForTeam bool
	// Offline says that the user gave the server and its CA, so that only the
	// cluster's name and the identity are left to work out.
	Offline bool
	// Progress is told how far each step has come. Calls to it do not overlap.
	Progress func(step string, done, total int)
	// WithLogin calls try, and again after renewing the identity's login if that has expired
	// and --login allows it.
	WithLogin func(identity Config, try func() error) error
}

// Principal returns whose credentials a new entry demands, where they could be anyone's.
// It is for when the user has not said, so ask finds that out from the cloud.
func (q Query) Principal(ctx context.Context, isMachine bool, ask func(context.Context) (string, error)) (string, error) {
	if isMachine && q.Offline { // the entry may be for another machine
		return environ.AnyPrincipal, nil
	}
	name, err := ask(ctx)
	if noCredentials := isMachine && errors.Is(err, token.ErrLogin); err != nil && !noCredentials {
		return "", source.UnknownPrincipal(err)
	}
	return name, err
}

// Found is the result of a look-up.
type Found struct {
	Clusters []Cluster
	// Identity says whose credentials the entries use, for people to read.
	Identity string
	Listings []Listing
	Skipped  []Skipped
	// These match the Names of the clusters that Skipped may hide: Closed those that the
	// identity is not meant to see, and Unknown the rest.
	Unknown, Closed Patterns
}

// A Cluster is what a kubeconfig needs to reach a cluster and sign in to it.
type Cluster struct {
	Name string // the one that the cloud's own CLI writes
	Endpoint
	// EndpointNamed says that a flag chose Endpoint, so it replaces an entry's own.
	EndpointNamed bool
	// Alternatives are the cluster's other endpoints.
	Alternatives []Endpoint

	// Config and Env make an entry sign in as the identity that found the cluster.
	Config Config
	Env    environ.Env

	Alias AliasFields
}

// An Endpoint is one address of an API server.
type Endpoint struct {
	Server string
	CAData []byte // empty for a publicly trusted certificate
}

// AliasFields are what an --alias template can refer to.
type AliasFields struct {
	Name                 string
	Account, AccountName string // or the project
	Region               string // or the zone
	Profile, Role        string
}

// A Listing is a complete answer for one place, such as a region of an account.
type Listing struct {
	// Prefix starts the Name of any cluster that could be there, and of no other.
	Prefix string
	// Clusters are the Names of all that exist, including those that were skipped.
	Clusters []string
}

// Skipped is an account, region, project or cluster that was left out.
type Skipped struct {
	What string
	Err  error
	// Expected says that the command has not failed: the user asked for "all",
	// and this one is closed to them.
	Expected bool
}

// Everything is the word that a [ListFlag] takes for all that can be found.
const Everything = "all"

// A ListFlag is a flag that takes one value, or with --all a list.
type ListFlag struct {
	name   string
	values []string
}

// MakeList turns the string flag name of fs into a list, which no longer sets
// the flag's own variable.
func MakeList(fs *pflag.FlagSet, name, usage string) *ListFlag {
	list, flag := &ListFlag{name: name}, fs.Lookup(name)
	flag.Value, flag.Usage = list, flag.Usage+"; with --all, "+usage
	return list
}

// Type implements [pflag.Value].
func (l *ListFlag) Type() string { return "string" }

func (l *ListFlag) String() string { return strings.Join(l.values, ",") }

// Set adds a value. An empty one would select the default, or everything.
func (l *ListFlag) Set(value string) error {
	for item := range strings.SplitSeq(value, ",") {
		if strings.TrimSpace(item) == "" {
			return execentry.ErrEmptyValue
		}
	}
	if !slices.Contains(l.values, value) {
		l.values = append(l.values, value)
	}
	return nil
}

// One stores the value, or "", without splitting it: a profile's name may have a comma.
func (l *ListFlag) One(value *string) error {
	if len(l.values) > 1 {
		return token.ErrConfig.Errorf("--%s is given %d times for one cluster", l.name, len(l.values)).
			WithRemedy("give it once, or use --all in place of the cluster's name")
	}
	*value = l.String()
	return nil
}

// List returns the distinct values in order, and whether [Everything] was among them.
func (l *ListFlag) List() (values []string, everything bool) {
	for value := range strings.SplitSeq(l.String(), ",") {
		switch value = strings.TrimSpace(value); {
		case value == Everything:
			everything = true
		case value != "" && !slices.Contains(values, value):
			values = append(values, value)
		}
	}
	return values, everything
}

// Union returns named, followed by those of found that it lacks.
func Union(named, found []string) []string {
	return slices.Concat(named, slices.DeleteFunc(slices.Clone(found), func(value string) bool { return slices.Contains(named, value) }))
}

// Hyphenate returns an account's name as the name of a context has it.
func Hyphenate(name string) string { return strings.Join(strings.Fields(name), "-") }

// Patterns is a flag that takes a list of globs, which ignore case and take a space for a hyphen.
type Patterns []string

// Type implements [pflag.Value].
func (p *Patterns) Type() string { return "patterns" }

func (p *Patterns) String() string { return strings.Join(*p, ",") }

// Set adds the patterns in a comma-separated list.
func (p *Patterns) Set(list string) error {
	for pattern := range strings.SplitSeq(list, ",") {
		pattern = strings.ToLower(Hyphenate(pattern))
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return errors.New("give names or patterns, such as sandbox-*")
		}
		*p = append(*p, pattern)
	}
	return nil
}

// Match reports whether any pattern matches any of the names that are not empty.
func (p Patterns) Match(names ...string) bool {
	for _, pattern := range p {
		for _, name := range names {
			if matched, _ := path.Match(pattern, strings.ToLower(Hyphenate(name))); matched && name != "" {
				return true
			}
		}
	}
	return false
}
