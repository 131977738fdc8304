package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   string(execentry.Self),
		Short: "Sign kubectl, Helm and Terraform in to EKS and GKE",
		Long: `Sign kubectl, Helm and Terraform in to EKS and GKE, with no cloud CLI.

Exit codes: 2 bad flags, input or configuration; 3 no credentials, or a login
is needed; 4 the cloud or the cluster denied access; 5 unreachable, or timed out;
6 the tunnel failed; 1 anything else.`,
		Example: `  kube-cloud-auth login --start-url https://acme.awsapps.com/start --sso-region eu-west-1
  kube-cloud-auth kubeconfig add eks --all --sso-session acme --region all
  kube-cloud-auth kubeconfig add eks --name prod --region eu-west-1
  kube-cloud-auth kubeconfig add gke --name prod --location europe-west1 --project acme
  kube-cloud-auth kubeconfig convert --dry-run
  kube-cloud-auth doctor`,
	}
	for _, provider := range entry.Clouds() {
		root.AddCommand(tokenCommand(provider))
	}
	root.AddCommand(
		a.loginCommand(),
		a.logoutCommand(),
		a.kubeconfigCommand(),
		a.contextTokenCommand(),
		a.doctorCommand(),
		a.inspectCommand(),
		a.cacheCommand(),
		a.tunnelCommand(),
		a.versionCommand(),
	)
	return root
}

// newCommand returns a subcommand that is named after a cloud.
func newCommand(provider cloud.Cloud, usage cloud.Usage) *cobra.Command {
	use := strings.TrimSpace(provider.Name() + " " + usage.Use)
	return &cobra.Command{Use: use, Short: usage.Short, Long: usage.Long, Example: usage.Example}
}

// execute runs a command tree. Whatever fails before a command starts is a
// mistake in the command line.
func (a *app) execute(ctx context.Context, root *cobra.Command, args []string) error {
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = currentVersion()
	root.Flags().Bool("version", false, "print the version") // or cobra would take -v for it
	root.InitDefaultCompletionCmd()
	a.addCompletions(root)

	started := false
	prepare(root, a, &started)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started && token.Remedy(err) == "" {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s --help", cmd.CommandPath())
	}
	return err
}

// prepare gives every command the variables of its flags, and makes a group
// refuse an unknown subcommand, for which cobra would print help and succeed.
func prepare(cmd *cobra.Command, a *app, started *bool) {
	for _, sub := range cmd.Commands() {
		prepare(sub, a, started)
	}
	run := cmd.RunE
	if run == nil && cmd.HasParent() && cmd.HasSubCommands() {
		cmd.Args = cobra.NoArgs
		run = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*started = true
		if err := execentry.ApplyEnv(cmd.Flags(), a.env); err != nil {
			return err
		}
		return run(cmd, args)
	}
}
