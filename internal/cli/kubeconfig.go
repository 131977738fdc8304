package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	add := &cobra.Command{Use: "add", Short: "Look clusters up, and add them to a kubeconfig"}
	for _, provider := range entry.Clouds() {
		add.AddCommand(a.addCommand(provider))
	}

	cmd := &cobra.Command{Use: "kubeconfig", Short: "Add, list, remove or convert a kubeconfig's entries"}
	cmd.AddCommand(add, a.listContextsCommand(), a.removeContextsCommand(), a.convertCommand())
	return cmd
}

func addKubeconfigFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("kubeconfig", "", "read this `file`, not those in KUBECONFIG or ~/.kube/config")
}

// addEditFlags adds the flags of every command that edits a kubeconfig.
func (a *app) addEditFlags(cmd *cobra.Command) *kubeconfig.Editor {
	editor := &kubeconfig.Editor{Env: a.env}
	cmd.Flags().StringVar(&editor.Path, "kubeconfig", "", "edit this `file`, not those in KUBECONFIG or ~/.kube/config")
	cmd.Flags().BoolVar(&editor.DryRun, "dry-run", false, "show what would be written, and write nothing")
	return editor
}

func addCommandFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("command", "", "the `program` that entries run (default: this one, by name if it is on PATH)")
}

func describeNoCurrent(out *strings.Builder, example string) {
	fmt.Fprintf(out, "There is no current context. Choose one, as in: %s\n", oneline.Of(shellword.Join("kubectl", "config", "use-context", example)))
}

func describeWritten(out *strings.Builder, files []kubeconfig.Written) {
	for _, file := range files {
		fmt.Fprintf(out, "Wrote %s", oneline.Of(file.Path))
		if file.Backup != "" {
			fmt.Fprintf(out, " (backup: %s)", oneline.Of(file.Backup))
		}
		out.WriteString("\n")
	}
}
