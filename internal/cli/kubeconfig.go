package cli

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	add := &cobra.Command{Use: "add", Short: "Look clusters up, and add them to a kubeconfig"}
	for _, provider := range entry.Clouds() {
		add.AddCommand(a.addCommand(provider))
	}

	cmd := &cobra.Command{Use: "kubeconfig", Short: "Sync, add, change, list, remove or convert a kubeconfig's entries"}
	cmd.AddCommand(a.syncCommand(), add, a.setCommand(), a.listContextsCommand(), a.removeContextsCommand(), a.convertCommand())
	return cmd
}

func addKubeconfigFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("kubeconfig", "", "read this `file`, not those in KUBECONFIG or ~/.kube/config")
}

// addEditFlags adds the flags of every command that edits a kubeconfig.
func (a *app) addEditFlags(cmd *cobra.Command) *kubeconfig.Editor {
	editor := &kubeconfig.Editor{Env: a.env, Logger: newLogger(a.stderr, execentry.Common{})}
	cmd.Flags().StringVar(&editor.Path, "kubeconfig", "", "edit this `file`, not those in KUBECONFIG or ~/.kube/config")
	cmd.Flags().BoolVar(&editor.DryRun, "dry-run", false, "show what would be written, and write nothing")
	return editor
}

func addCommandFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("command", "", "the `program` that entries run (default: this one, by name if it is on PATH)")
}

func (a *app) listContextsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the contexts, and how each signs in", Args: cobra.NoArgs}
	path, format := addKubeconfigFlag(cmd), addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		contexts, err := setup.List(*path, a.env)
		if err != nil {
			return err
		}
		return writeReport(a.stdout, *format, map[string][]setup.ListedContext{"contexts": contexts}, describeContexts(contexts))
	}
	return cmd
}

func (a *app) completeContexts(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).Contexts))
	return matching(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), typed)
}

func (a *app) removeContextsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "remove CONTEXT...",
		Short:             "Remove contexts, with the clusters and users that only they use",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeContexts,
	}
	editor, format := a.addEditFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		report, err := setup.Remove(cmd.Context(), *editor, names)
		if err != nil {
			return err
		}
		return writeReport(a.stdout, *format, report, describeRemoval(report))
	}
	return cmd
}

func (a *app) convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert",
		Short: "Move a kubeconfig's users to this plugin, with the same identity",
		Long: `Move a kubeconfig's users to this plugin, with the same identity.

It converts entries for aws eks get-token, aws-iam-authenticator,
heptio-authenticator-aws, gke-gcloud-auth-plugin and the gcp auth-provider,
also behind a wrapper such as aws-vault, granted or env.
Any other is left alone, with the reason.`,
		Example: `  kube-cloud-auth kubeconfig convert --dry-run
  kube-cloud-auth kubeconfig convert
  kube-cloud-auth kubeconfig convert --revert`,
		Args: cobra.NoArgs,
	}
	var opts setup.ConvertOptions
	editor, command, format := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd)
	fs := cmd.Flags()
	fs.BoolVar(&opts.CacheOpaque, "cache-opaque", false, "make the users also reuse what credential helpers and metadata servers return")
	revert := fs.Bool("revert", false, "restore the entries that were converted, and keep later edits")
	restore := fs.Bool("restore-identity", false, "with --revert, also restore users whose identity has been changed since")
	fs.StringArrayVar(&opts.Only, "user", nil, "only the user with this `name`; repeat for more")
	cmd.MarkFlagsMutuallyExclusive("revert", "cache-opaque")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var report setup.Conversion
		verb := "convert"
		if *revert {
			verb = "revert"
			report, err = setup.Revert(cmd.Context(), *editor, opts.Only, *restore)
		} else {
			opts.Command = setup.FindCommand(*command, a.env)
			report, err = setup.Convert(cmd.Context(), *editor, opts)
		}
		if err != nil {
			return err
		}
		return writeReport(a.stdout, *format, report, describeConversion(report, verb))
	}
	return cmd
}

func (a *app) syncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync [FILE]",
		Short: "Make the kubeconfig follow a team's file",
		Long: `Log in, find the clusters that a team's file asks for, and add, change and remove
the contexts that it owns. FILE defaults to kube-cloud-auth/clusters.yaml in your
configuration directory. Its keys are flags of "add --all":

  name: acme
  eks:
  - sso-session: acme
    start-url: https://acme.awsapps.com/start
    sso-region: eu-west-1
    sso-role: ReadOnly
    region: all
  gke:
  - project: [shop, data]
  clusters:
  - {account: 111122223333, name: prod-*, bastion: "ssm://tag:Name=bastion"}`,
		Args: cobra.MaximumNArgs(1),
	}
	var q setup.Query
	editor, command, format := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd)
	addCommonFlags(cmd, &q.Common, "cache", "cache-dir", "login", "timeout", "verbose")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			dir, err := os.UserConfigDir()
			if err != nil {
				return token.ErrConfig.Errorf("%w", err).WithRemedy("name the team's file")
			}
			args = []string{filepath.Join(dir, string(execentry.Self), "clusters.yaml")}
			if _, err := os.Stat(args[0]); err != nil {
				return token.ErrConfig.Errorf("no file is named, and there is no default one: %w", err).WithRemedy("name the team's file, or link it there")
			}
		}
		team, err := setup.ReadTeamFile(args[0])
		if err != nil {
			return err
		}
		if editor.DryRun { // a first login would write to the AWS config
			q.Login = execentry.LoginNever
		}
		q.Progress = a.progress
		q.Command = setup.FindCommand(*command, a.env)
		q.Before, _ = kubeconfig.Load(editor.Path, a.env) // it may be missing, and the edit reports anything else
		found, err := team.LookUp(cmd.Context(), q, a.host(q.Common))
		if err != nil {
			return err
		}
		report, err := a.writer(cmd.Context(), *editor, q.Common).Sync(cmd.Context(), team, found)
		if err == nil {
			err = writeReport(a.stdout, *format, report, describeAddition(report, true))
		}
		return cmp.Or(err, found.Err())
	}
	return cmd
}
