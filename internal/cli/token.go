package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) printToken(ctx context.Context, inv cloud.Invocation) error {
	a.holdMessages(inv.Common)
	host := a.host(inv.Common)
	request, err := execcred.ParseRequest(a.env.Get(execcred.EnvVar))
	if errors.Is(err, execcred.ErrMalformed) {
		host.Logger.WarnContext(ctx, "answering in v1beta1", "error", err)
	} else if err != nil {
		return err
	}
	host.Request = request
	return plugin.Open(inv, host).Answer(ctx, a.stdout)
}

// recordFailure ignores its own errors, since the user already has the error on stderr.
func (a *app) recordFailure(inv cloud.Invocation, failure error) {
	dir, err := plugin.CacheDir(inv.Common.CacheDir, a.env)
	if err != nil || inv.Common.Cache == execentry.CacheNone {
		return
	}
	_ = plugin.RecordFailure(dir, plugin.Failure{
		Time:     time.Now().UTC().Truncate(time.Second),
		Target:   strings.TrimSpace(inv.CloudName() + " " + inv.Config.ClusterName()),
		ExitCode: plugin.ExitCode(failure),
		Cause:    failure.Error(),
		Remedy:   remedy.ForCLI(failure),
	})
}

const commonHelp = `

Each flag from --cache on is also a variable: --cache-dir is
KUBE_CLOUD_AUTH_CACHE_DIR, and so on. The flag wins.`

// tokenCommand is in the tree only for help and completion. [app.run] does its
// work, with the parser that the library shares.
func tokenCommand(provider *cloud.Cloud) *cobra.Command {
	cmd := newCommand(provider, provider.TokenHelp)
	cmd.Long += commonHelp
	provider.BindFlags(cmd.Flags())
	new(execentry.Common).Bind(cmd.Flags())
	cmd.Flags().SortFlags = false
	cmd.LocalFlags().SortFlags = false
	cmd.ValidArgs = []string{"get-token"}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return token.ErrConfig.Errorf("the flags before %q are not understood", cmd.Name()).
			WithRemedy("put %s first", cmd.Name())
	}
	return cmd
}

// addCommonFlags gives another command the named flags of a token request.
func addCommonFlags(cmd *cobra.Command, common *execentry.Common, names ...string) {
	all := execentry.NewFlagSet()
	common.Bind(all)
	for _, name := range names {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
}

// contextTokenCommand is "token --context". [app.run] serves aws-iam-authenticator's
// "token -i" without it.
func (a *app) contextTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [--context NAME]",
		Short: "Print the token of a kubeconfig's context",
		Long: `Print the token that a context's exec entry would give, and start its tunnel if
it has one. The entry may be this plugin's, or that of aws, aws-iam-authenticator
or gke-gcloud-auth-plugin.

With -i in place of --context, the flags are those of aws-iam-authenticator token.`,
		Example: `  kube-cloud-auth token --context prod --token-only | kube-cloud-auth inspect`,
		Args:    cobra.NoArgs,
	}
	name := cmd.Flags().String("context", "", "the context's `name` (default: the current one)")
	execentry.Strict(cmd.Flags(), "context")
	path := addKubeconfigFlag(cmd)
	var given execentry.Common
	addCommonFlags(cmd, &given, "token-only", "refresh", "timeout", "verbose")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, err := setup.ReadContext(*path, *name, a.env)
		if err != nil {
			return err
		}
		flags := &e.Common
		flags.TokenOnly, flags.Timeout = given.TokenOnly, cmp.Or(given.Timeout, flags.Timeout)
		flags.Refresh, flags.Verbose = flags.Refresh || given.Refresh, flags.Verbose || given.Verbose

		a.holdMessages(*flags)
		host := a.host(*flags)
		host.Env, host.Request = e.Environ, e.Request
		return plugin.Open(e.Invocation, host).Answer(cmd.Context(), a.stdout)
	}
	return cmd
}
