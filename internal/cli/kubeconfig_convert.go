package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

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
	editor, command := a.addEditFlags(cmd), addCommandFlag(cmd)
	cacheOpaque := cmd.Flags().Bool("cache-opaque", false, "make the users also reuse what credential helpers and metadata servers return")
	revert := cmd.Flags().Bool("revert", false, "restore the entries that were converted, and keep later edits")
	restore := cmd.Flags().Bool("restore-identity", false, "with --revert, also restore users whose identity has been changed since")
	users := cmd.Flags().StringArray("user", nil, "only the user with this `name`; repeat for more")
	format := addOutputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("revert", "cache-opaque")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var report setup.Conversion
		verb := "convert"
		if *revert {
			verb = "revert"
			report, err = setup.Revert(cmd.Context(), *editor, *users, *restore)
		} else {
			report, err = setup.Convert(cmd.Context(), *editor, setup.ConvertOptions{Command: setup.FindCommand(*command, a.env), Only: *users, CacheOpaque: *cacheOpaque})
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
	var uncached []string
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

	for _, user := range report.Changed {
		if user.Uncached {
			uncached = append(uncached, strconv.Quote(user.User))
		}
	}
	if len(uncached) > 0 {
		fmt.Fprintf(&out, "The credentials of %s are not cached. Converting again with %s\n\n", strings.Join(uncached, ", "), cloud.CacheOpaqueAdvice)
	}

	describeIdentityChanges(&out, report.IdentityChanges)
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
