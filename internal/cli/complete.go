package cli

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
)

// addCompletions offers values for the flags of cmd and its subcommands. It goes
// by a flag's name, and uses no network.
func (a *app) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if valueName, _ := pflag.UnquoteUsage(flag); valueName == "file" || valueName == "directory" || valueName == "program" {
			return // the shell's own completion suits
		}
		// It fails only for a flag that already has a function.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return matching(a.valuesOf(cmd, flag), typed)
		})
	})
}

func (a *app) valuesOf(cmd *cobra.Command, flag *pflag.Flag) (values []string) {
	if choice, ok := flag.Value.(interface{ Choices() []string }); ok {
		return choice.Choices()
	}
	switch flag.Name {
	case "context":
		return slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).Contexts))
	case "user":
		return slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).AuthInfos))
	}
	providers := entry.Clouds()
	if i := slices.IndexFunc(providers, func(p cloud.Cloud) bool { return p.Name() == cmd.Name() }); i >= 0 {
		providers = providers[i : i+1]
	}
	for _, provider := range providers {
		values = append(values, provider.Complete(flag.Name, a.env)...)
	}
	return values
}

// kubeconfigOf returns an empty kubeconfig for one that cannot be read.
func (a *app) kubeconfigOf(cmd *cobra.Command) *clientcmdapi.Config {
	path, _ := cmd.Flags().GetString("kubeconfig")
	config, err := kubeconfig.Load(path, a.env)
	if err != nil {
		return clientcmdapi.NewConfig()
	}
	return config
}

// matching completes the last item of a list such as "dev,pr".
func matching(values []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
	earlier := typed[:strings.LastIndex(typed, ",")+1]
	for _, value := range values {
		if value = earlier + value; strings.HasPrefix(value, typed) && !strings.ContainsFunc(value, unicode.IsControl) {
			matches = append(matches, value)
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}
