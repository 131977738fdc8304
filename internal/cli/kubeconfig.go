package cli

import "github.com/spf13/cobra"

func (a *app) kubeconfigCommand() *cobra.Command {
	return &cobra.Command{Use: "kubeconfig", Short: "Add clusters to a kubeconfig, or convert its entries"}
}
