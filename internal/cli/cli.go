// Package cli is the command line: flags in, text out.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An app is one run of the binary.
type app struct {
	env    environ.Env
	files  safefile.Memo
	stdin  *os.File
	stdout io.Writer
	stderr io.Writer
	held   child.Buffer // takes the place of stderr after [app.holdMessages]
}

// Main is [Run] for this process.
func Main() int {
	env := os.Environ()
	_ = os.Unsetenv(environ.SSHKeyData) // libraries, such as the keyring's, start programs too
	return Run(context.Background(), os.Args, env, os.Stdin, os.Stdout, os.Stderr)
}

// Run runs the command line argv, and returns the exit code.
func Run(ctx context.Context, argv, env []string, stdin *os.File, stdout, stderr io.Writer) int {
	a := &app{env: env, stdin: stdin, stdout: stdout, stderr: stderr, held: child.Buffer{Limit: 64 << 10}}
	err := a.run(ctx, argv[0], argv[1:])
	if err != nil {
		a.stderr = stderr
		_, _ = stderr.Write(a.held.Bytes())
	}
	return a.report(err)
}

// run serves a request for a token without building the command tree, which is
// for help and for the other commands.
func (a *app) run(ctx context.Context, command string, args []string) error {
	program := execentry.ProgramOf(command)
	replaced := entry.Replacing(program)
	if replaced == nil {
		program = execentry.Self
	}
	inv, err := entry.Parse(program, args, a.env)
	switch {
	case errors.Is(err, execentry.ErrVersion):
		return a.execute(ctx, "version")
	case errors.Is(err, execentry.ErrHelp) && program == execentry.Self && args[0] == "token":
		return a.execute(ctx, "help", "token")
	case errors.Is(err, execentry.ErrHelp):
		return a.execute(ctx, "help", inv.CloudName())
	case errors.Is(err, execentry.ErrOtherCommand) && replaced != nil:
		return replaced.Emulate(args, thisBuild().Version, a.stdout)
	case errors.Is(err, execentry.ErrOtherCommand):
		return a.execute(ctx, args...)
	case err == nil:
		err = a.printToken(ctx, inv)
	}
	if err != nil {
		a.recordFailure(inv, err)
	}
	return err
}

// host describes this process to a session.
func (a *app) host(flags execentry.Common) plugin.Host {
	return plugin.Host{Env: a.env, Files: &a.files, Stdin: a.stdin, Stderr: a.stderr, Logger: newLogger(a.stderr, flags)}
}

// version is set by the linker in a release.
var version string

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version // from "go install", or from the checkout
	}
	return build{cmp.Or(version, recorded, "(devel)"), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (b build) String() string {
	return fmt.Sprintf("%s %s (%s, %s)\n", execentry.Self, b.Version, b.Go, b.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	format := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return writeReport(a.stdout, *format, thisBuild(), thisBuild().String())
	}
	return cmd
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   string(execentry.Self),
		Short: "Sign kubectl, Helm and Terraform in to EKS and GKE",
		Long: `Sign kubectl, Helm and Terraform in to EKS and GKE, with no cloud CLI.

Exit codes: 2 bad flags, input or configuration; 3 no credentials, or a login
is needed; 4 the cloud or the cluster denied access; 5 unreachable, or timed out;
6 the tunnel failed; 1 anything else.`,
		Example: `  kube-cloud-auth login --start-url https://acme.awsapps.com/start --sso-region eu-west-1
  kube-cloud-auth kubeconfig add eks --all --sso-session acme --region all
  kube-cloud-auth kubeconfig add eks --name prod --region eu-west-1
  kube-cloud-auth kubeconfig add gke --name prod --location europe-west1 --project acme
  kube-cloud-auth kubeconfig sync clusters.yaml
  kube-cloud-auth kubeconfig convert --dry-run
  kube-cloud-auth doctor`,
	}
	for _, provider := range entry.Clouds() {
		root.AddCommand(tokenCommand(provider))
	}
	root.AddCommand(
		a.loginCommand(),
		a.logoutCommand(),
		a.kubeconfigCommand(),
		a.contextTokenCommand(),
		a.doctorCommand(),
		a.inspectCommand(),
		a.cacheCommand(),
		a.tunnelCommand(),
		a.versionCommand(),
	)
	return root
}

// newCommand returns a subcommand that is named after a cloud.
func newCommand(provider *cloud.Cloud, usage cloud.Usage) *cobra.Command {
	use := strings.TrimSpace(provider.Name + " " + usage.Use)
	return &cobra.Command{Use: use, Short: usage.Short, Long: usage.Long, Example: usage.Example}
}

// execute runs a command of the tree. Whatever fails before it starts is a
// mistake in the command line.
func (a *app) execute(ctx context.Context, args ...string) error {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = thisBuild().Version
	root.Flags().Bool("version", false, "print the version") // or cobra would take -v for it
	root.InitDefaultCompletionCmd()

	started := false
	a.prepare(root, &started)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started && token.Remedy(err) == "" {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s --help", cmd.CommandPath())
	}
	return err
}

// prepare gives every command the completions and variables of its flags. It makes a
// group refuse an unknown subcommand, for which cobra would print help and succeed.
func (a *app) prepare(cmd *cobra.Command, started *bool) {
	for _, sub := range cmd.Commands() {
		a.prepare(sub, started)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { a.addCompletion(cmd, flag) })
	run := cmd.RunE
	if run == nil && cmd.HasParent() && cmd.HasSubCommands() {
		cmd.Args = cobra.NoArgs
		run = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*started = true
		if err := execentry.ApplyEnv(cmd.Flags(), a.env); err != nil {
			return err
		}
		// A command that reaches a cloud may be renewing a login, whose new refresh
		// token would be lost if a signal ended the process.
		if cmd.Flags().Lookup("timeout") != nil {
			ctx, stop := plugin.UntilSignal(cmd.Context())
			defer stop()
			cmd.SetContext(ctx)
		}
		return run(cmd, args)
	}
}

// addCompletion offers values for a flag. It goes by the flag's name, and uses no network.
func (a *app) addCompletion(cmd *cobra.Command, flag *pflag.Flag) {
	if valueName, _ := pflag.UnquoteUsage(flag); valueName == "file" || valueName == "directory" || valueName == "program" {
		return // the shell's own completion suits
	}
	// It fails only for a flag that already has a function.
	_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(a.valuesOf(cmd, flag), typed)
	})
}

func (a *app) valuesOf(cmd *cobra.Command, flag *pflag.Flag) (values []string) {
	if choices := execentry.Choices(flag.Value); choices != nil {
		return choices
	}
	switch flag.Name {
	case "context":
		return slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).Contexts))
	case "user":
		return slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).AuthInfos))
	}
	providers := entry.Clouds()
	if i := slices.IndexFunc(providers, func(p *cloud.Cloud) bool { return p.Name == cmd.Name() }); i >= 0 {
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
		value = earlier + value
		if strings.HasPrefix(value, typed) && !strings.ContainsFunc(value, unicode.IsControl) {
			matches = append(matches, value)
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}
