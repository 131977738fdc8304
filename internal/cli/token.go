package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli/exitcode"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin/faillog"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) answer(ctx context.Context, inv execentry.Invocation) error {
	host := a.host(inv.Common)
	request, err := execcred.ParseRequest(a.env.Get(execcred.EnvVar))
	if errors.Is(err, execcred.ErrMalformed) {
		host.Logger.WarnContext(ctx, "answering in v1beta1", "error", err)
	} else if err != nil {
		return err
	}
	host.Request = request
	if err := plugin.Open(inv, host).Answer(ctx, a.stdout); err != nil {
		return err
	}
	host.Logger.DebugContext(ctx, "answered")
	return nil
}

// recordFailure does its best; the user already has the error on stderr.
func (a *app) recordFailure(inv execentry.Invocation, failure error) {
	dir, err := plugin.CacheDir(inv.Common.CacheDir, a.env)
	if err != nil || inv.Common.Cache == execentry.CacheNone {
		return
	}
	_ = faillog.Add(dir, faillog.Failure{
		Time:     time.Now().UTC().Truncate(time.Second),
		Target:   strings.TrimSpace(string(inv.Cloud) + " " + inv.EKS.Cluster),
		ExitCode: exitcode.Of(failure),
		Cause:    failure.Error(),
		Remedy:   token.Remedy(failure),
	})
}

const commonHelp = `

Each flag from --cache on is also a variable: --cache-dir is
KUBE_CLOUD_AUTH_CACHE_DIR, and so on. The flag wins.`

func eksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eks [get-token] --cluster-name NAME",
		Short: "Print a token for an EKS cluster",
		Long: `Print a token for an EKS cluster, as an ExecCredential for client-go.

It signs in as the AWS CLI would. The arguments of "aws eks get-token" work as
they are, and so do those of "aws-iam-authenticator token":

  kube-cloud-auth token -i NAME [-r ARN] [-e ID] [-s NAME] [--region R] [--cache]` + commonHelp,
		Example: `  kube-cloud-auth eks --cluster-name prod --region eu-west-1
  kube-cloud-auth eks --cluster-name prod --profile dev --role-arn arn:aws:iam::111122223333:role/admin
  kube-cloud-auth eks --cluster-name prod --token-only`,
	}
	new(execentry.EKS).Bind(cmd.Flags())
	return describeOnly(cmd)
}

func gkeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gke [get-token]",
		Short: "Print a token for GKE clusters",
		Long: `Print a token for GKE clusters, as an ExecCredential for client-go.

It uses gcloud's login if there is one, else Application Default Credentials.
The flags of gke-gcloud-auth-plugin work as they are.` + commonHelp,
		Example: `  kube-cloud-auth gke
  kube-cloud-auth gke --source adc
  kube-cloud-auth gke --impersonate-service-account deploy@acme.iam.gserviceaccount.com`,
	}
	new(execentry.GKE).Bind(cmd.Flags())
	return describeOnly(cmd)
}

// describeOnly finishes a command that is in the tree for help and completion.
// [app.run] does its work, with the parser that the library shares.
func describeOnly(cmd *cobra.Command) *cobra.Command {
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
