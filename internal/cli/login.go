package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Log in to IAM Identity Center, or to Google through gcloud",
		Long: `Log in to IAM Identity Center in a browser. The AWS CLI is not needed, and
accepts the same login. For Google, this runs gcloud.

With no flags, the login is that of the current context, or else of the current
AWS profile, or else of the only sso-session.`,
		Example: `  kube-cloud-auth login --start-url https://acme.awsapps.com/start --sso-region eu-west-1
  kube-cloud-auth login --profile dev
  kube-cloud-auth login --account ann@example.com
  kube-cloud-auth login --context prod`,
		Args: cobra.NoArgs,
	}
	flags := bindLoginFlags(cmd, true)
	opts := cloud.LoginOptions{Messages: a.stderr}
	cmd.Flags().BoolVar(&opts.NoBrowser, "no-browser", false, "print the page's URL, and do not open it")
	useDeviceCode := cmd.Flags().Bool("use-device-code", false, "confirm a code in a browser on any machine (the default over SSH)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("use-device-code") {
			opts.UseDeviceCode = useDeviceCode
		}
		session, login, err := a.selectLogin(flags)
		if err != nil {
			return err
		}
		if err := session.StartLogin(cmd.Context(), login, opts); err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.stdout, "Logged in to %s.\n", oneline.Of(login.String()))
		return err
	}
	return cmd
}

func (a *app) logoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logout",
		Short: "End a login, and remove what came from it",
		Long: `End a login, which is chosen as by the login command, and clear the cache.
This also removes the AWS CLI's copies of the credentials, and stops tunnels
through Systems Manager or a ProxyCommand. For Google, it runs gcloud.`,
		Example: "  kube-cloud-auth logout --sso-session acme\n  kube-cloud-auth logout --all",
		Args:    cobra.NoArgs,
	}
	flags := bindLoginFlags(cmd, false)
	addCommonFlags(cmd, &flags.common, "cache-dir")
	cmd.Flags().BoolVar(&flags.all, "all", false, "end all of your logins to IAM Identity Center and to Google")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.logout(cmd.Context(), flags) }
	return cmd
}

// logout goes on after a failure, so that as little as possible is left.
func (a *app) logout(ctx context.Context, f *loginFlags) error {
	entries, unread := a.ownAndContextEntries(*f.kubeconfig)
	var logins []cloud.Login
	var failures []error
	if f.all {
		if _, err := f.givenSelector(); err != nil {
			return err
		}
		logins, failures = a.allLogins(entries, f.common)
	} else {
		_, login, err := a.selectLogin(f)
		if err != nil {
			return err
		}
		logins = append(logins, login)
	}

	var report string
	for _, login := range logins {
		if found, err := login.End(ctx); err != nil {
			failures = append(failures, err)
		} else if found {
			report += "Logged out of " + oneline.Of(login.String()) + ".\n"
		}
	}
	cleared := map[string]bool{}
	for _, e := range entries {
		for _, flag := range []string{f.common.CacheDir, e.Common.CacheDir} {
			if dir, _ := plugin.CacheDir(flag, e.Environ); !cleared[dir] {
				cleared[dir] = true
				failures = append(failures, plugin.ForgetLogins(context.WithoutCancel(ctx), dir, e.Environ)...)
			}
		}
	}
	if unread != nil {
		failures = append(failures, fmt.Errorf("a context may have a login or a cache of its own: %w", unread))
	}
	if len(failures) == 0 {
		_, err := fmt.Fprint(a.stdout, cmp.Or(report, "You were not logged in.\n"))
		return err
	}
	fmt.Fprint(a.stdout, report)
	for _, err := range failures {
		a.report(err)
	}
	return exitCode(plugin.ExitCode(failures[0]))
}

// ownAndContextEntries returns an entry for this shell, and then those of the kubeconfig.
// A context may have a cache directory or a gcloud directory of its own.
func (a *app) ownAndContextEntries(path string) ([]entry.Entry, error) {
	entries := []entry.Entry{{Environ: a.env}}
	config, err := kubeconfig.Load(path, a.env)
	if err != nil {
		return entries, err
	}
	for _, name := range slices.Sorted(maps.Keys(config.AuthInfos)) {
		if e, err := entry.Follow(config.AuthInfos[name], nil, a.env); err == nil {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// allLogins takes only the paths of files from the entries' variables, since the
// others could choose a program to run.
func (a *app) allLogins(entries []entry.Entry, given execentry.Common) (logins []cloud.Login, failures []error) {
	for _, provider := range entry.Clouds() {
		var searched []environ.Env
		for _, e := range entries {
			paths := provider.Variables.Pin(e.Environ)
			if slices.ContainsFunc(searched, func(other environ.Env) bool { return slices.Equal(other, paths) }) {
				continue
			}
			searched = append(searched, paths)
			found, err := provider.Logins(a.openForLogin(entry.Entry{Environ: a.env.With(paths...)}, given).Options())
			if err != nil {
				failures = append(failures, err)
			}
			for _, login := range found {
				if !slices.ContainsFunc(logins, func(other cloud.Login) bool { return other.ID() == login.ID() }) {
					logins = append(logins, login)
				}
			}
		}
	}
	return logins, failures
}

// loginFlags select a login by a context, or by one cloud's own flags.
type loginFlags struct {
	all                 bool
	context, kubeconfig *string
	common              execentry.Common
	selectors           []loginSelector
}

type loginSelector struct {
	flags *pflag.FlagSet
	find  func(cloud.Options) (cloud.Login, error)
}

func bindLoginFlags(cmd *cobra.Command, create bool) *loginFlags {
	fs := cmd.Flags()
	f := &loginFlags{kubeconfig: addKubeconfigFlag(cmd)}
	f.context = fs.String("context", "", "the login that the kubeconfig context of this `name` uses")
	execentry.Strict(fs, "context", "kubeconfig")
	for _, provider := range entry.Clouds() {
		own := execentry.NewFlagSet()
		f.selectors = append(f.selectors, loginSelector{own, provider.BindLogin(own, create)})
		own.VisitAll(func(flag *pflag.Flag) { execentry.Strict(own, flag.Name) })
		fs.AddFlagSet(own)
	}
	addCommonFlags(cmd, &f.common, "timeout", "verbose")
	fs.Lookup("timeout").Usage = "give up after this long (default 10m; 30s for each call to a cloud)"
	return f
}

// givenSelector returns the selector whose flags were given, or nil.
func (f *loginFlags) givenSelector() (given *loginSelector, _ error) {
	var names []string // one for each way to select
	if f.all {
		names = append(names, "all")
	}
	if *f.context != "" {
		names = append(names, "context")
	}
	for i, selector := range f.selectors {
		selector.flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && given != &f.selectors[i] {
				given, names = &f.selectors[i], append(names, flag.Name)
			}
		})
	}
	if len(names) > 1 {
		return nil, token.ErrConfig.Errorf("both --%s and --%s are given", names[0], names[1]).WithRemedy("give one of them")
	}
	return given, nil
}

func (a *app) selectLogin(f *loginFlags) (*plugin.Session, cloud.Login, error) {
	selector, err := f.givenSelector()
	if err != nil {
		return nil, nil, err
	}
	if selector == nil {
		e, err := setup.ReadContext(*f.kubeconfig, *f.context, a.env)
		switch {
		case err == nil:
			session := a.openForLogin(e, f.common)
			login, err := session.FindLogin()
			return session, login, err
		case *f.context != "" || *f.kubeconfig != "":
			return nil, nil, err
		}
		selector = &f.selectors[0] // the current context is missing, or is not for a cloud
	}
	session := a.openForLogin(entry.Entry{Environ: a.env}, f.common)
	login, err := selector.find(session.Options())
	return session, login, err
}

// openForLogin drops the entry's common flags, whose timeout is meant for a token.
func (a *app) openForLogin(e entry.Entry, given execentry.Common) *plugin.Session {
	e.Invocation.Common = given
	host := a.host(given)
	host.Env = e.Environ
	return plugin.Open(e.Invocation, host)
}
