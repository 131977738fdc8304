package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

func (a *app) convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert",
		Short: "Move a kubeconfig's users to this plugin, with the same identity",
		Long: `Move a kubeconfig's users to this plugin, with the same identity.

It converts entries for aws eks get-token, aws-iam-authenticator,
heptio-authenticator-aws, gke-gcloud-auth-plugin and the gcp auth-provider.
Any other is left alone, with the reason.`,
		Example: `  kube-cloud-auth kubeconfig convert --dry-run
  kube-cloud-auth kubeconfig convert
  kube-cloud-auth kubeconfig convert --revert`,
		Args: cobra.NoArgs,
	}
	flags := a.addEditFlags(cmd)
	revert := cmd.Flags().Bool("revert", false, "restore the entries that were converted, and keep later edits")
	users := cmd.Flags().StringArray("user", nil, "only the user with this `name`; repeat for more")
	format := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var report setup.Conversion
		verb := "convert"
		if *revert {
			verb = "revert"
			report, err = setup.Revert(cmd.Context(), flags.editor, *users)
		} else {
			report, err = setup.Convert(cmd.Context(), flags.editor, setup.Command(flags.command, a.env), *users)
		}
		if err != nil {
			return err
		}
		if *format == "json" {
			return writeJSON(a.stdout, report)
		}
		_, err = io.WriteString(a.stdout, describeConversion(report, verb))
		return err
	}
	return cmd
}

func describeConversion(report setup.Conversion, verb string) string {
	var out strings.Builder
	for _, user := range report.Changed {
		fmt.Fprintf(&out, "User %q in %s:\n", user.User, oneline.Of(user.File))
		for _, diff := range user.Diff {
			if diff.Before != nil {
				fmt.Fprintf(&out, "- %s: %s\n", oneline.Of(diff.Field), diff.Before)
			}
			if diff.After != nil {
				fmt.Fprintf(&out, "+ %s: %s\n", oneline.Of(diff.Field), diff.After)
			}
		}
		out.WriteString("\n")
	}
	for _, user := range report.Skipped {
		fmt.Fprintf(&out, "User %q in %s is left alone: %s\n", user.User, oneline.Of(user.File), oneline.Of(user.Reason))
		if user.Remedy != "" {
			fmt.Fprintf(&out, "hint: %s\n", oneline.Of(user.Remedy))
		}
		out.WriteString("\n")
	}

	switch {
	case len(report.Changed) == 0:
		fmt.Fprintf(&out, "Nothing to %s.\n", verb)
	case report.DryRun:
		fmt.Fprintf(&out, "Users to %s: %d. Nothing was written.\n", verb, len(report.Changed))
	default:
		fmt.Fprintf(&out, "Users %sed: %d\n", verb, len(report.Changed))
		describeWritten(&out, report.Files)
	}
	return out.String()
}
