package cloud

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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

// Set adds a value.
func (l *ListFlag) Set(value string) error {
	if value != "" && !slices.Contains(l.values, value) {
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
