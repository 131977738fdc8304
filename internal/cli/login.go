package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Log in to IAM Identity Center, or to Google through gcloud",
		Long: `Log in to IAM Identity Center in a browser. The AWS CLI is not needed, and
accepts the same login. For a GKE context, this runs gcloud.

With no flags, the login is that of the current context, or else of the current
AWS profile, or else of the only sso-session.`,
		Example: `  kube-cloud-auth login --start-url https://acme.awsapps.com/start --sso-region eu-west-1
  kube-cloud-auth login --profile dev
  kube-cloud-auth login --context prod`,
	}
	opts := cloud.LoginOptions{Messages: a.stderr}
	cmd.Flags().BoolVar(&opts.NoBrowser, "no-browser", false, "print the page's URL, and do not open it")
	cmd.Flags().BoolVar(&opts.UseDeviceCode, "use-device-code", false, "confirm a code in a browser on any machine (the default over SSH)")
	return a.onLogin(cmd, true, func(ctx context.Context, s *plugin.Session, login cloud.Login) (string, error) {
		return "Logged in to", s.StartLogin(ctx, login, opts)
	})
}

func (a *app) logoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logout",
		Short: "End one login, and clear the cache",
		Long: `End one login, and remove all cached tokens and credentials.
The login is chosen as by the login command. For a GKE context, this runs gcloud.`,
		Example: "  kube-cloud-auth logout --sso-session acme",
	}
	return a.onLogin(cmd, false, func(ctx context.Context, s *plugin.Session, login cloud.Login) (string, error) {
		found, err := s.EndLogin(ctx, login)
		if !found {
			return "You were not logged in to", err
		}
		return "Logged out of", err
	})
}

// onLogin gives cmd the flags that select a login, and has it run on that login.
// The outcome that run returns is printed before the login's name.
func (a *app) onLogin(cmd *cobra.Command, create bool, run func(context.Context, *plugin.Session, cloud.Login) (outcome string, _ error)) *cobra.Command {
	flags := bindLoginFlags(cmd, create)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		session, login, err := a.selectLogin(flags)
		if err != nil {
			return err
		}
		outcome, err := run(cmd.Context(), session, login)
		if err == nil {
			_, err = fmt.Fprintf(a.stdout, "%s %s.\n", outcome, oneline.Of(login.String()))
		}
		return err
	}
	return cmd
}

// loginFlags select a login by a context, or by one cloud's own flags.
type loginFlags struct {
	all                 *pflag.FlagSet
	context, kubeconfig *string
	common              execentry.Common
	selectors           []loginSelector
}

type loginSelector struct {
	flags *pflag.FlagSet
	find  func(cloud.Options) (cloud.Login, error)
}

func bindLoginFlags(cmd *cobra.Command, create bool) *loginFlags {
	f := &loginFlags{all: cmd.Flags(), kubeconfig: addKubeconfigFlag(cmd)}
	f.context = f.all.String("context", "", "the login that the kubeconfig context of this `name` uses")
	for _, provider := range entry.Clouds() {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		if find := provider.BindLogin(own, create); find != nil {
			f.selectors = append(f.selectors, loginSelector{own, find})
			f.all.AddFlagSet(own)
		}
	}
	names := []string{"timeout", "verbose"}
	if !create {
		names = append(names, "cache-dir")
	}
	addCommonFlags(cmd, &f.common, names...)
	f.all.Lookup("timeout").Usage = "give up after this long (default 10m; 30s for each call to a cloud)"
	return f
}

// givenSelector returns the selector whose flags were given, or nil.
func (f *loginFlags) givenSelector() (given *loginSelector, err error) {
	f.all.Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			err = token.ErrConfig.Errorf("--%s is empty", flag.Name).WithRemedy("give it a value, or leave it out")
		}
		for i, selector := range f.selectors {
			if selector.flags.Lookup(flag.Name) == nil {
				continue
			}
			if given = &f.selectors[i]; *f.context != "" {
				err = token.ErrConfig.Errorf("both --context and --%s are given", flag.Name).WithRemedy("give one of them")
			}
		}
	})
	return given, err
}

func (a *app) selectLogin(f *loginFlags) (*plugin.Session, cloud.Login, error) {
	selector, err := f.givenSelector()
	if err != nil {
		return nil, nil, err
	}
	if selector == nil {
		e, err := a.readContextOrCurrent(*f.kubeconfig, *f.context)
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

func (a *app) readContextOrCurrent(path, name string) (entry.Entry, error) {
	if name == "" {
		config, err := kubeconfig.Load(path, a.env)
		if err != nil {
			return entry.Entry{}, err
		}
		name = config.CurrentContext
	}
	e, _, err := setup.ReadContext(path, name, a.env)
	return e, err
}

// openForLogin keeps only the cache directory of the entry's common flags: its
// timeout is meant for a token, and entries may be left from before --cache none.
func (a *app) openForLogin(e entry.Entry, given execentry.Common) *plugin.Session {
	given.CacheDir = cmp.Or(given.CacheDir, e.Invocation.Common.CacheDir)
	e.Invocation.Common = given
	host := a.host(given)
	host.Env = e.Environ
	return plugin.Open(e.Invocation, host)
}
