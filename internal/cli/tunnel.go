package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) tunnelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tunnel",
		Short: "Show or stop the background tunnels",
		Long: `Show or stop the background tunnels.

There is nothing to start by hand: eks and gke start a tunnel when they are given
--bastion, and it exits after 15 idle minutes, or after --tunnel-idle-timeout.`,
	}
	cmd.AddCommand(a.tunnelListCommand(), a.tunnelStopCommand(), a.tunnelServeCommand(), a.tunnelKeysCommand())
	return cmd
}

func (a *app) tunnelListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show your tunnels",
		Example: "  kube-cloud-auth tunnel list -o json",
		Args:    cobra.NoArgs,
	}
	return a.reportingTunnels(cmd, func(dir string, _ []string) ([]tunnel.Info, error) {
		return tunnel.List(cmd.Context(), dir, a.env), nil
	})
}

func (a *app) tunnelStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop {PORT | --all}",
		Short: "Stop a tunnel, and close its connections",
		Example: `  kube-cloud-auth tunnel stop 21443
  kube-cloud-auth tunnel stop --all`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	all := cmd.Flags().Bool("all", false, "stop all of your tunnels")
	return a.reportingTunnels(cmd, func(dir string, args []string) ([]tunnel.Info, error) {
		text := strings.Join(args, "")
		if *all == (len(args) == 1) || !*all && !connectproxy.ValidPort(text) {
			return nil, token.ErrConfig.Errorf("give either a port from 1 to 65535 or --all").WithRemedy("run: %s tunnel list", execentry.Self)
		}
		port, _ := strconv.ParseUint(text, 10, 16) // zero for all
		return tunnel.Stop(cmd.Context(), dir, a.env, uint16(port))
	})
}

func (a *app) tunnelServeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    tunnel.ServeCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := plugin.UntilSignal(cmd.Context())
			defer stop()
			return tunnel.Serve(ctx, a.stdin, a.stdout)
		},
	}
}

func (a *app) tunnelKeysCommand() *cobra.Command {
	return &cobra.Command{
		Use:    ssm.KeysCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			_ = json.NewDecoder(a.stdin).Decode(&args) // without them, Parse fails
			inv, err := entry.Parse(execentry.Self, args, a.env)
			if err != nil || !tunnel.IsSSM(inv.Common.Tunnel.Bastion) {
				return token.ErrConfig.Errorf("this command is only for a tunnel to run").WithRemedy("pass --bastion to eks, which starts the tunnel")
			}
			session := plugin.Open(inv, a.host(inv.Common))
			identity, err := session.Snapshot()
			if err != nil {
				return err
			}
			_, keys, err := session.TunnelConfig(identity).SSM.Credentials(cmd.Context())
			if err != nil {
				return err
			}
			return writeJSON(a.stdout, keys)
		},
	}
}

// reportingTunnels makes cmd print the tunnels that run returns, even with an error.
func (a *app) reportingTunnels(cmd *cobra.Command, run func(cacheDir string, args []string) ([]tunnel.Info, error)) *cobra.Command {
	var flags execentry.Common
	addCommonFlags(cmd, &flags, "cache-dir")
	format := addOutputFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, _ := plugin.CacheDir(flags.CacheDir, a.env) // tunnels do without one
		tunnels, err := run(dir, args)
		if err != nil && len(tunnels) == 0 {
			return err
		}
		nameClusters(tunnels, a.kubeconfigOf(cmd))
		return cmp.Or(writeReport(a.stdout, *format, map[string][]tunnel.Info{"tunnels": tunnels}, tunnelTable(tunnels)), err)
	}
	return cmd
}

// nameClusters prefers the kubeconfig's names, since an entry has only a short one, or none.
func nameClusters(tunnels []tunnel.Info, config *clientcmdapi.Config) {
	for _, name := range slices.Sorted(maps.Keys(config.Clusters)) {
		for i, t := range tunnels {
			if c := config.Clusters[name]; t.ProxyURL == c.ProxyURL && t.Server == "https://"+cloud.Address(c.Server) {
				tunnels[i].Cluster = name
			}
		}
	}
}

func tunnelTable(tunnels []tunnel.Info) string {
	if len(tunnels) == 0 {
		return "No tunnel is running.\n"
	}
	rows := [][]string{{"PORT", "STATE", "CLUSTER", "SERVER", "BASTION", "STREAMS", "PID", "AGE"}}
	for _, t := range tunnels {
		details := slices.Repeat([]string{"-"}, 6)
		if !t.Started.IsZero() {
			age := time.Since(t.Started).Round(time.Second)
			details = []string{cmp.Or(t.Cluster, "-"), t.Server, t.Bastion, fmt.Sprint(t.Streams), fmt.Sprint(t.PID), age.String()}
		}
		rows = append(rows, append([]string{fmt.Sprint(t.Port), t.State}, details...))
	}
	return table(rows)
}
