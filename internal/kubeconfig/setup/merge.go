package setup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Flags has the arguments of each flag by its name, as [execentry.Args] writes them.
// A flag that is there with no arguments is to be unset.
type Flags map[string][]string

// Typed returns those of the named flags that were on the command line. Only these,
// and not defaults and variables, change a context that exists.
func Typed(fs *pflag.FlagSet, names []string) Flags {
	typed := flagsOf(execentry.Args(fs)).pick(names...)
	maps.DeleteFunc(typed, func(name string, _ []string) bool { return !fs.Changed(name) })
	return typed
}

// flagsOf is for arguments from [execentry.Args], in which no value starts with a dash.
// A subcommand has the name "".
func flagsOf(args []string) Flags {
	f, name := Flags{}, ""
	for _, arg := range args {
		if flag, ok := strings.CutPrefix(arg, "--"); ok {
			name, _, _ = strings.Cut(flag, "=")
		}
		f[name] = append(f[name], arg)
	}
	return f
}

func unset(names ...string) Flags { return Flags{}.pick(names...) }

func (f Flags) names() []string { return sortedKeys(f) }

func (f Flags) args() (args []string) {
	for _, name := range f.names() {
		args = append(args, f[name]...)
	}
	return args
}

// has reports whether f sets or unsets any of the flags.
func (f Flags) has(names ...string) bool { return len(f.only(names...)) > 0 }

// pick returns the named flags, and unsets those of them that f lacks.
func (f Flags) pick(names ...string) Flags {
	picked := Flags{}
	for _, name := range names {
		picked[name] = f[name]
	}
	return picked
}

func (f Flags) without(names ...string) Flags {
	return f.pick(slices.DeleteFunc(f.names(), func(name string) bool { return slices.Contains(names, name) })...)
}

func (f Flags) only(names ...string) Flags { return f.without(f.without(names...).names()...) }

// with returns a copy of f in which the others win.
func (f Flags) with(others Flags) Flags {
	both := f.without()
	maps.Copy(both, others)
	return both
}

// holdIn reports whether applying f to args would change nothing.
func (f Flags) holdIn(args []string) bool {
	return slices.Equal(f.args(), flagsOf(args).pick(f.names()...).args())
}

// TunnelFlags returns the names of the flags that belong to a cluster, and so to all of its contexts.
func TunnelFlags() (names []string) {
	fs := execentry.NewFlagSet()
	new(execentry.Tunnel).Bind(fs)
	fs.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

func (f Flags) tunnel() Flags { return f.only(TunnelFlags()...) }

// clusterFlags returns the flags that say which cluster config is for. They follow the
// look-up, since a cluster that is created again may have another ID.
func clusterFlags(config cloud.Config) Flags {
	return flagsOf(config.Args()).without(flagsOf(config.WithoutCluster().Args()).names()...)
}

func rulesOf(inv cloud.Invocation) cloud.Rules { return inv.Config.Cloud().Rules }

// override returns inv with flags in place of its own. Unsetting the main flag of a
// group unsets the rest.
func override(inv cloud.Invocation, flags Flags) (cloud.Invocation, error) {
	rules := rulesOf(inv)
	for _, group := range slices.Concat(rules.Sources, rules.Roles, [][]string{TunnelFlags()}) {
		if main := group[0]; flags.has(main) && flags[main] == nil {
			flags = flags.with(flags.pick(group...))
		}
	}
	kept := flagsOf(inv.Args()).without(flags.names()...)
	merged, err := entry.Parse(execentry.Self, append(kept.args(), flags.args()...), nil)
	merged.Env = filterVariables(inv.Env, func(name, _ string) bool {
		return !slices.ContainsFunc(flags.names(), func(flag string) bool { return execentry.Variable(flag) == name })
	})
	return merged, err
}

// merge applies what was typed to an existing entry. A typed source takes the place
// of the old one, and is pinned. If found is not nil, it is the same source with what
// a look-up has filled in.
func merge(inv cloud.Invocation, typed Flags, found cloud.Config, opts cloud.Options) (cloud.Invocation, error) {
	if len(typed) == 0 {
		return inv, nil // a mistake in it must not stop a refresh
	}
	sources := slices.Concat(rulesOf(inv).Sources...)
	source := Flags{}
	for _, group := range rulesOf(inv).Sources {
		if main := group[0]; typed[main] != nil {
			source[main] = typed[main]
		}
	}
	if !source.holdIn(inv.Args()) {
		complete := typed
		if found != nil {
			complete = flagsOf(found.Args())
		}
		typed = typed.with(complete.pick(sources...))
	}
	inv, err := override(inv, typed)
	if err != nil {
		return inv, err
	}

	// The entry's own paths stay as they are written.
	inv, err = override(inv, flagsOf(withAbsolutePaths(inv, opts.Env).Args()).only(typed.names()...))
	if err != nil {
		return inv, err
	}
	if len(source) > 0 {
		return pin(inv, sources, opts)
	}
	_, err = inv.Config.Source(cloud.Options{Common: inv.Common}) // which checks the flags
	return inv, err
}

func withAbsolutePaths(inv cloud.Invocation, env environ.Env) cloud.Invocation {
	inv.Config = inv.Config.WithAbsolutePaths(env)
	inv.Common = inv.Common.WithAbsolutePaths(env)
	return inv
}

// pin replaces the variables that chose inv's old source. Its files still count
// where the shell names none, and its secrets stay.
func pin(inv cloud.Invocation, sources []string, opts cloud.Options) (cloud.Invocation, error) {
	files := filterVariables(inv.Env, func(name, value string) bool { return value != "" && hasTrait(name, cloud.Path) })
	kept := filterVariables(inv.Env, func(name, value string) bool {
		return value != "" && (!isIdentity(name, value) || !isShowable(name, value))
	})
	opts.Common = inv.Common
	opts.Env = slices.Concat(files, opts.Env, kept)
	config, pinned, err := inv.Config.Pin(opts)
	if err != nil {
		return inv, err
	}
	for _, variable := range pinned {
		if name, value, _ := strings.Cut(variable, "="); cmp.Or(kept.Get(name), value) != value {
			return inv, token.ErrConfig.Errorf("its env sets %s, which would be lost", name).WithRemedy(replaceRemedy)
		}
	}
	inv.Env = cloud.Union(kept, pinned)
	return override(inv, flagsOf(config.Args()).pick(sources...))
}
