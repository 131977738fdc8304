package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/doctor"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/inspect"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why a sign-in fails",
		Long: `Check each step from a kubeconfig to a Kubernetes user, and stop at the first
one that fails, with a remedy and that step's exit code.

It reads this plugin's entries and those of aws, aws-iam-authenticator and
gke-gcloud-auth-plugin. It never runs an entry's command, but like kubectl it
runs the credential helpers that the entry leads to.
Its output holds no secret, and can be pasted into a bug report.`,
		Example: `  kube-cloud-auth doctor
  kube-cloud-auth doctor --context prod -o json
  kube-cloud-auth doctor eks --cluster-name prod --region eu-west-1`,
		Args: cobra.NoArgs,
	}
	opts, format := bindDoctorFlags(cmd)
	var common execentry.Common
	addCommonFlags(cmd, &common, "timeout")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts.Timeout = common.Timeout
		return a.runDoctor(cmd.Context(), *opts, *format == "json")
	}
	for _, provider := range entry.Clouds() {
		cmd.AddCommand(a.doctorCloudCommand(provider))
	}
	return cmd
}

func (a *app) doctorCloudCommand(provider *cloud.Cloud) *cobra.Command {
	name, usage := provider.Name, provider.DoctorHelp
	usage.Use = "[get-token] [flags]"
	usage.Short = fmt.Sprintf("Check the flags of %q, as in a Terraform exec block", name)
	usage.Long = fmt.Sprintf(`Check the flags of %q in place of a kubeconfig's exec entry.

The server comes from --server and --certificate-authority, or from --context.
%s`, name, usage.Long)
	cmd := newCommand(provider, usage)
	cmd.DisableFlagParsing = true // the plugin's own parser reads them, so that every spelling works here too
	opts, format := bindDoctorFlags(cmd)
	cmd.Flags().StringVar(&opts.CAFile, "certificate-authority", "", "`file` of the CA that signs the server's certificate")
	own := execentry.NewFlagSet()
	own.AddFlagSet(cmd.Flags())

	provider.BindFlags(cmd.Flags())
	new(execentry.Common).Bind(cmd.Flags())

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ownArgs, pluginArgs := splitArgs(args, own, cmd.Flags())
		if err := own.Parse(ownArgs); err != nil {
			return token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s --help", cmd.CommandPath())
		}
		inv, err := provider.Parse(execentry.Self, slices.Insert(pluginArgs, 0, name), a.env)
		if errors.Is(err, execentry.ErrHelp) {
			return cmd.Help()
		}
		if err != nil {
			return err
		}
		opts.Flags = &inv
		return a.runDoctor(cmd.Context(), *opts, *format == "json")
	}
	return cmd
}

// splitArgs separates the flags of own, with their values, from the rest.
func splitArgs(args []string, own, all *pflag.FlagSet) (ownArgs, rest []string) {
	for len(args) > 0 {
		flag, hasValue := lookUpFlag(all, args[0])
		n := 1
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			n = min(2, len(args))
		}
		if flag != nil && own.Lookup(flag.Name) != nil {
			ownArgs = append(ownArgs, args[:n]...)
		} else {
			rest = append(rest, args[:n]...)
		}
		args = args[n:]
	}
	return ownArgs, rest
}

func lookUpFlag(flags *pflag.FlagSet, arg string) (flag *pflag.Flag, hasValue bool) {
	if long, ok := strings.CutPrefix(arg, "--"); ok {
		name, _, hasValue := strings.Cut(long, "=")
		return flags.Lookup(name), hasValue
	}
	if len(arg) > 1 && arg[0] == '-' {
		return flags.ShorthandLookup(arg[1:2]), len(arg) > 2
	}
	return nil, false
}

func bindDoctorFlags(cmd *cobra.Command) (opts *doctor.Options, format *string) {
	opts = new(doctor.Options)
	cmd.Flags().StringVar(&opts.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: KUBECONFIG, else ~/.kube/config)")
	cmd.Flags().StringVar(&opts.Context, "context", "", "the context's `name` (default: the current one)")
	cmd.Flags().StringVarP(&opts.Namespace, "namespace", "n", "", "check rights in this `namespace` (default: the context's)")
	execentry.Strict(cmd.Flags(), "context")
	return opts, addOutputFlag(cmd)
}

type doctorReport struct {
	Build build `json:"build"`
	doctor.Report
}

func (a *app) runDoctor(ctx context.Context, opts doctor.Options, asJSON bool) error {
	// A helper's messages are not redacted, so they go only to a terminal.
	opts.Host = plugin.Host{Env: a.env, Files: &a.files, Stdin: a.stdin, Stderr: io.Discard}
	if plugin.IsTerminal(a.stderr) {
		opts.Host.Stderr = a.stderr
	}
	if !asJSON {
		fmt.Fprint(a.stdout, thisBuild())
		report := doctor.Run(ctx, opts, doctor.Printer{Out: a.stdout, Colour: a.wantsColour()})
		return exitCode(report.ExitCode)
	}
	report := doctor.Run(ctx, opts, doctor.Printer{Out: io.Discard})
	if err := writeJSON(a.stdout, doctorReport{thisBuild(), report}); err != nil {
		return err
	}
	return exitCode(report.ExitCode)
}

func (a *app) wantsColour() bool {
	// The old Windows console shows escape sequences as text, and sets neither.
	capable := runtime.GOOS != "windows" || a.env.Get("WT_SESSION", "TERM") != ""
	return capable && plugin.IsTerminal(a.stdout) && a.env.Get("NO_COLOR") == "" && a.env.Get("TERM") != "dumb"
}

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [FILE|-]",
		Short: "Explain a token, offline",
		Long: `Explain a token or an ExecCredential, ours or another plugin's, offline.

It reads FILE or standard input, up to 1 MiB, and prints no secret. The exit
code is 4 if the token breaks a rule, and 2 if the input is not a token.`,
		Example: `  kube-cloud-auth eks --cluster-name prod | kube-cloud-auth inspect
  aws eks get-token --cluster-name prod | kube-cloud-auth inspect -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := "-"
		if len(args) > 0 {
			path = args[0]
		} else if plugin.IsTerminal(a.stdin) {
			return token.ErrConfig.Errorf("there is no token to inspect").
				WithRemedy(`pipe one in, name a file, or give "-" to paste one`)
		}
		data, err := inspect.Read(cmd.Context(), path, a.stdin)
		if err != nil {
			return err
		}
		report, err := inspect.Explain(data, time.Now())
		if err != nil {
			return err
		}
		err = writeReport(a.stdout, *format, report, report.String())
		if err == nil && len(report.Problems) > 0 {
			return exitCode(plugin.ExitDenied)
		}
		return err
	}
	return cmd
}
