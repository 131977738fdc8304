package setup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Flags are the settings that the user typed, as opposed to defaults and variables.
// Only these change a context that exists.
type Flags struct {
	Names []string // one that has no argument is unset
	Args  []string // as [execentry.Args] writes them
}

// Typed returns those of the named flags that were on the command line.
func Typed(fs *pflag.FlagSet, names []string) (typed Flags) {
	given := execentry.NewFlagSet()
	fs.Visit(func(f *pflag.Flag) {
		if slices.Contains(names, f.Name) {
			given.AddFlag(f)
			typed.Names = append(typed.Names, f.Name)
		}
	})
	typed.Args = execentry.Args(given)
	return typed
}

func (f Flags) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(f.Names, name) })
}

func (f Flags) without(names []string) Flags {
	return Flags{slices.DeleteFunc(slices.Clone(f.Names), func(name string) bool { return slices.Contains(names, name) }), dropFlags(f.Args, names)}
}

func (f Flags) only(names []string) Flags { return f.without(f.without(names).Names) }

// flagsOf is for arguments from [execentry.Args], in which no value starts with a dash.
func flagsOf(args []string) Flags {
	f := Flags{Args: args}
	for _, arg := range args {
		if name, ok := flagName(arg); ok {
			f.Names = append(f.Names, name)
		}
	}
	return f
}

func flagName(arg string) (string, bool) {
	name, _, _ := strings.Cut(arg, "=")
	return strings.CutPrefix(name, "--")
}

func dropFlags(args, names []string) []string {
	drop := false
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		if name, ok := flagName(arg); ok {
			drop = slices.Contains(names, name)
		}
		return drop
	})
}

// tunnelFlags belong to a cluster, and so to all of its contexts.
func tunnelFlags() (names []string) {
	fs := execentry.NewFlagSet()
	new(execentry.Tunnel).Bind(fs)
	fs.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// override returns inv with flags in place of its own. Unsetting the main flag of a
// group unsets the rest.
func override(inv cloud.Invocation, flags Flags) (cloud.Invocation, error) {
	rules, names := inv.Config.Cloud().Rules(), slices.Clone(flags.Names)
	for _, group := range slices.Concat(rules.Sources, rules.Roles, [][]string{tunnelFlags()}) {
		if flags.hasAny(group[0]) && !flagsOf(flags.Args).hasAny(group[0]) {
			names = append(names, group...)
		}
	}
	merged, err := entry.Parse(execentry.Self, slices.Concat(dropFlags(inv.Args(), names), flags.Args), nil)
	merged.Env = slices.DeleteFunc(slices.Clone(inv.Env), func(variable string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(variable, execentry.Variable(name)+"=") })
	})
	return merged, err
}

// merge applies what was typed to an existing entry. A typed source takes the place
// of the old one, and is pinned. If found is not nil, it is the same source with what
// a look-up has filled in.
func merge(inv cloud.Invocation, typed Flags, found cloud.Config, opts cloud.Options) (_ cloud.Invocation, err error) {
	if len(typed.Names) == 0 {
		return inv, nil // a mistake in it must not stop a refresh
	}
	var sources, mains []string
	for _, group := range inv.Config.Cloud().Rules().Sources {
		sources, mains = append(sources, group...), append(mains, group[0])
	}
	source := flagsOf(typed.only(mains).Args)
	if !slices.Equal(source.Args, flagsOf(inv.Config.Args()).only(source.Names).Args) {
		if found != nil {
			typed.Args = slices.Concat(flagsOf(found.Args()).only(sources).Args, dropFlags(typed.Args, sources))
		}
		typed.Names = slices.Concat(typed.Names, sources)
	}
	if inv, err = override(inv, typed); err != nil {
		return inv, err
	}
	// The entry's own paths stay as they are written.
	absolute := cloud.Invocation{Config: inv.Config.WithAbsolutePaths(opts.Env), Common: inv.Common.WithAbsolutePaths(opts.Env)}
	if inv, err = override(inv, flagsOf(absolute.Args()[1:]).only(typed.Names)); err != nil {
		return inv, err
	}
	if len(source.Names) > 0 {
		return pin(inv, sources, opts)
	}
	_, err = inv.Config.Source(cloud.Options{Common: inv.Common}) // which checks the flags
	return inv, err
}

// pin replaces the variables that chose inv's old source. Its files still count
// where the shell names none, and its secrets stay.
func pin(inv cloud.Invocation, sources []string, opts cloud.Options) (cloud.Invocation, error) {
	set := withoutEmpty(inv.Env)
	files := filterVariables(set, func(traits cloud.Trait, _ bool) bool { return traits&cloud.Path != 0 })
	kept := filterVariables(set, func(traits cloud.Trait, _ bool) bool {
		return traits&cloud.Identity == 0 || traits&(cloud.Path|cloud.Harmless) == 0
	})
	opts.Common, opts.Env = inv.Common, slices.Concat(files, opts.Env, kept)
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
	return override(inv, Flags{sources, flagsOf(config.Args()).only(sources).Args})
}

func withoutEmpty(env environ.Env) environ.Env {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return strings.Index(variable, "=") == len(variable)-1 })
}
