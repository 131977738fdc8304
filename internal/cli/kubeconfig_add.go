package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) addCommand(provider cloud.Provider) *cobra.Command {
	cmd := newCommand(provider, provider.Help().Add)
	q := &setup.Query{Invocation: execentry.Invocation{Program: execentry.Self, Cloud: provider.Name()}}
	q.Finder = provider.BindFinder(cmd.Flags(), &q.Invocation)
	flags, format, fs := a.addEditFlags(cmd), addOutputFlag(cmd, "terraform"), cmd.Flags()
	fs.Lookup("output").Usage += " (which prints a provider block and writes nothing)"
	fs.StringVar(&q.Name, "name", "", "the cluster's `name`, short or full")
	fs.BoolVar(&q.All, "all", false, "add every cluster that can be listed")
	fs.StringVar(&q.Alias, "alias", "", "`name` for the context")
	fs.StringVar(&q.UserAlias, "user-alias", "", "`name` for the user")
	fs.StringVar(&q.CAFile, "certificate-authority", "", "the cluster's CA `file`; with --server, there is no look-up")
	bindEntryFlags(fs, &q.Invocation.Common)

	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Use += " [NAME]"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 { // as gcloud takes it
			if q.Name != "" {
				return token.ErrConfig.Errorf("unexpected argument %q", args[0]).WithRemedy("name one cluster, or give --all")
			}
			q.Name = args[0]
		}
		q.Command = setup.Command(flags.command, a.env)
		return a.add(cmd.Context(), *q, flags.editor, *format)
	}
	return cmd
}

// bindEntryFlags adds those flags of a token request that make sense in an entry.
func bindEntryFlags(fs *pflag.FlagSet, common *execentry.Common) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	common.Bind(all)
	all.Lookup("server").Usage = "the API server's `URL`, in place of the one that the cloud gives"
	all.Lookup("proxy-url").Usage = "the cluster's proxy `URL`; with --bastion, a free local port by default"
	all.VisitAll(func(f *pflag.Flag) {
		if f.Name != "refresh" && f.Name != "token-only" {
			fs.AddFlag(f)
		}
	})
}

func (a *app) add(ctx context.Context, q setup.Query, editor kubeconfig.Editor, format string) error {
	host := a.host(q.Invocation.Common)
	found, leftOut := setup.LookUp(ctx, q, host)
	if len(found.Entries) == 0 {
		return leftOut
	}
	choosePort := func(flags execentry.Tunnel, taken []string) (string, error) {
		request := plugin.Open(q.Invocation, host).TunnelRequest()
		request.Flags = tunnel.Options(flags)
		return tunnel.ChooseProxyURL(ctx, request, taken)
	}

	if format == "terraform" {
		blocks, err := setup.Terraform(found.Entries, q.All || q.Alias != "", choosePort)
		if err == nil {
			_, err = io.WriteString(a.stdout, blocks)
		}
		return cmp.Or(err, leftOut)
	}
	added, err := setup.Add(ctx, editor, found.Entries, !q.All, choosePort)
	switch {
	case err != nil:
	case format == "json":
		err = writeJSON(a.stdout, newAdditionReport(added, found.Identity, editor.DryRun))
	case editor.DryRun:
		_, err = io.WriteString(a.stdout, setup.Preview(added))
	default:
		_, err = io.WriteString(a.stdout, describeAddition(added, found.Identity))
	}
	return cmp.Or(err, leftOut)
}

type additionReport struct {
	DryRun         bool                 `json:"dryRun"`
	Identity       string               `json:"identity,omitempty"`
	Contexts       []addedContext       `json:"contexts"`
	CurrentContext string               `json:"currentContext,omitempty"`
	Files          []kubeconfig.Written `json:"files"`
}

type addedContext struct {
	Name    string   `json:"name"`
	Cluster string   `json:"cluster"`
	User    string   `json:"user"`
	Server  string   `json:"server"`
	Tunnel  string   `json:"tunnel,omitempty"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func newAdditionReport(added setup.Addition, identity string, dryRun bool) additionReport {
	report := additionReport{DryRun: dryRun, Identity: identity, CurrentContext: added.CurrentContext, Files: added.Files}
	for _, e := range added.Entries {
		report.Contexts = append(report.Contexts, addedContext{e.Context, e.Cluster, e.User, e.Server, e.TunnelURL(), e.Command, e.Invocation.Args()})
	}
	return report
}

func describeAddition(added setup.Addition, identity string) string {
	var out strings.Builder
	for _, e := range added.Entries {
		fmt.Fprintf(&out, "Context %q: %s", e.Context, oneline.Of(e.Server))
		if e.TunnelURL() != "" {
			fmt.Fprintf(&out, ", through a tunnel at %s", oneline.Of(e.TunnelURL()))
		}
		out.WriteString("\n")
	}
	if identity != "" {
		fmt.Fprintf(&out, "Signs in with %s\n", oneline.Of(identity))
	}
	if added.CurrentContext != "" {
		fmt.Fprintf(&out, "The current context is %q\n", added.CurrentContext)
	}
	if len(added.Files) == 0 {
		out.WriteString("The kubeconfig was up to date.\n")
	}
	describeWritten(&out, added.Files)
	return out.String()
}
