package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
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

type tunnelListing struct {
	Tunnels []tunnel.Info `json:"tunnels"`
}

func (a *app) tunnelListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show your tunnels",
		Example: "  kube-cloud-auth tunnel list -o json",
		Args:    cobra.NoArgs,
	}
	format, dir := addOutputFlag(cmd), a.addTunnelDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.printTunnels(tunnel.List(cmd.Context(), dir(), a.env), *format == "json")
	}
	return cmd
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
	format, dir := addOutputFlag(cmd), a.addTunnelDirFlag(cmd)
	all := cmd.Flags().Bool("all", false, "stop all of your tunnels")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		port, err := portToStop(args, *all)
		if err != nil {
			return err
		}
		stopped, err := tunnel.Stop(cmd.Context(), dir(), a.env, port)
		if err != nil && len(stopped) == 0 {
			return err
		}
		if err := a.printTunnels(stopped, *format == "json"); err != nil {
			return err
		}
		return err
	}
	return cmd
}

func portToStop(args []string, all bool) (uint16, error) {
	const remedy = "run: " + string(execentry.Self) + " tunnel list"
	if all == (len(args) == 1) {
		return 0, token.ErrConfig.Errorf("give either a port or --all").WithRemedy(remedy)
	}
	if all {
		return 0, nil
	}
	port, err := strconv.ParseUint(args[0], 10, 16)
	if err != nil || port == 0 {
		return 0, token.ErrConfig.Errorf("%q is not a port", args[0]).WithRemedy(remedy)
	}
	return uint16(port), nil
}

func (a *app) tunnelServeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    tunnel.ServeCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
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

// addTunnelDirFlag adds --cache-dir. With no cache directory the result is "", since
// tunnels do without one.
func (a *app) addTunnelDirFlag(cmd *cobra.Command) (dir func() string) {
	var flags execentry.Common
	flags.BindCacheDir(cmd.Flags())
	return func() string {
		dir, _ := plugin.CacheDir(flags.CacheDir, a.env)
		return dir
	}
}

func (a *app) printTunnels(tunnels []tunnel.Info, asJSON bool) error {
	// A GKE entry does not name its cluster, but the kubeconfig may.
	if config, err := kubeconfig.Load("", a.env); err == nil {
		for _, name := range slices.Sorted(maps.Keys(config.Clusters)) {
			for i, t := range tunnels {
				if t.Cluster == "" && t.Server == "https://"+cloud.Address(config.Clusters[name].Server) && t.ProxyURL == config.Clusters[name].ProxyURL {
					tunnels[i].Cluster = name
				}
			}
		}
	}
	if asJSON {
		return writeJSON(a.stdout, tunnelListing{tunnels})
	}
	if len(tunnels) == 0 {
		_, err := fmt.Fprintln(a.stdout, "No tunnel is running.")
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PORT\tSTATE\tCLUSTER\tSERVER\tBASTION\tSTREAMS\tPID\tAGE")
	for _, t := range tunnels {
		if t.Started.IsZero() {
			fmt.Fprintf(table, "%d\t%s\t-\t-\t-\t-\t-\t-\n", t.Port, t.State)
			continue
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%d\t%d\t%s\n",
			t.Port, t.State, cmp.Or(oneline.Of(t.Cluster), "-"), t.Server, t.Bastion, t.Streams, t.PID, time.Since(t.Started).Round(time.Second))
	}
	return table.Flush()
}
