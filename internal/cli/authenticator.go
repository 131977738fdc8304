package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// authenticatorVersion is the release of aws-iam-authenticator whose token
// command we match. Tools compare it with that program's own history: given a
// low number such as ours, eksctl writes v1alpha1 entries.
const authenticatorVersion = "v0.7.20+kube-cloud-auth"

// authenticatorCommand is what we offer, besides tokens, under that program's name.
func (a *app) authenticatorCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   string(execentry.IAMAuthenticator),
		Short: "This is kube-cloud-auth, replacing aws-iam-authenticator's token command",
		Example: `  aws-iam-authenticator token -i prod
  aws-iam-authenticator token -i prod -r arn:aws:iam::111122223333:role/admin`,
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		CompletionOptions:  cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return token.ErrConfig.Errorf("the command %q is not supported", args[0]).
				WithRemedy("%s replaces only token and version", execentry.Self)
		},
	}
	root.AddCommand(a.authenticatorVersionCommand())
	return root
}

func (a *app) authenticatorVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	short := cmd.Flags().BoolP("short", "s", false, "print just the version number")
	format := cmd.Flags().StringP("output", "o", "json", "json or yaml")
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		report := struct{ Version, Commit string }{authenticatorVersion, currentVersion()}
		switch {
		case *short:
			_, err = fmt.Fprintln(a.stdout, report.Version)
		case *format == "json":
			err = json.NewEncoder(a.stdout).Encode(report)
		case *format == "yaml":
			_, err = fmt.Fprintf(a.stdout, "version: %s\ncommit: %s\n", report.Version, report.Commit)
		default:
			err = token.ErrConfig.Errorf("unknown output format %q", *format).WithRemedy("use json or yaml")
		}
		return err
	}
	return cmd
}
