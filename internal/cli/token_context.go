package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
)

// contextTokenCommand is "token --context". [app.run] serves aws-iam-authenticator's
// "token -i" without it.
func (a *app) contextTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token --context NAME",
		Short: "Print the token of a kubeconfig's context",
		Long: `Print the token that a context's exec entry would give, and start its tunnel if
it has one. The entry may be this plugin's, or that of aws, aws-iam-authenticator
or gke-gcloud-auth-plugin.

With -i in place of --context, the flags are those of aws-iam-authenticator token.`,
		Example: `  kube-cloud-auth token --context prod --token-only | kube-cloud-auth inspect`,
		Args:    cobra.NoArgs,
	}
	name := cmd.Flags().String("context", "", "the context's `name`")
	path := addKubeconfigFlag(cmd)
	var given execentry.Common
	addCommonFlags(cmd, &given, "token-only", "refresh", "timeout", "verbose")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, request, err := setup.ReadContext(*path, *name, a.env)
		if err != nil {
			return err
		}
		flags := &e.Common
		flags.TokenOnly, flags.Timeout = given.TokenOnly, cmp.Or(given.Timeout, flags.Timeout)
		flags.Refresh, flags.Verbose = flags.Refresh || given.Refresh, flags.Verbose || given.Verbose
		host := a.host(*flags)
		host.Env, host.Request = e.Environ, request
		return plugin.Open(e.Invocation, host).Answer(cmd.Context(), a.stdout)
	}
	return cmd
}
