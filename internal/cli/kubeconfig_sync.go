package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	q := setup.Query{Progress: a.progress}
	common := &q.Invocation.Common
	editor, command, format := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd)
	addCommonFlags(cmd, common, "cache", "cache-dir", "login", "timeout", "verbose")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			dir, err := os.UserConfigDir()
			if err != nil {
				return token.ErrConfig.Errorf("%w", err).WithRemedy("name the team's file")
			}
			args = []string{filepath.Join(dir, string(execentry.Self), "clusters.yaml")}
		}
		team, err := setup.ReadTeamFile(args[0])
		if err != nil {
			return err
		}
		if editor.DryRun { // a first login would write to the AWS config
			common.Login = execentry.LoginNever
		}
		q.Command = setup.FindCommand(*command, a.env)
		q.Before, _ = kubeconfig.Load(editor.Path, a.env) // it may be missing, and the edit reports anything else
		found, err := team.LookUp(cmd.Context(), q, a.host(*common))
		if err != nil {
			return err
		}
		synced, err := setup.Writer{Editor: *editor, ChoosePort: a.portChooser(cmd.Context(), *common)}.Sync(cmd.Context(), team, found)
		if report := newAdditionReport(synced, found, true); err == nil && *format == "json" {
			err = writeJSON(a.stdout, report)
		} else if err == nil {
			_, err = io.WriteString(a.stdout, report.describe(true))
		}
		return cmp.Or(err, found.Err())
	}
	return cmd
}
