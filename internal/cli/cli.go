// Package cli is the command line: flags in, text out.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

// An app is one run of the binary.
type app struct {
	env    environ.Env
	files  safefile.Memo
	stdin  *os.File
	stdout io.Writer
	stderr io.Writer
	held   heldText // takes the place of stderr after [app.holdMessages]
}

// Main is [Run] for this process.
func Main() int {
	env := os.Environ()
	_ = os.Unsetenv(environ.SSHKeyData) // libraries, such as the keyring's, start programs too
	return Run(context.Background(), os.Args, env, os.Stdin, os.Stdout, os.Stderr)
}

// Run runs the command line argv, and returns the exit code.
func Run(ctx context.Context, argv, env []string, stdin *os.File, stdout, stderr io.Writer) int {
	a := &app{env: env, stdin: stdin, stdout: stdout, stderr: stderr}
	err := a.run(ctx, argv[0], argv[1:])
	if err != nil {
		a.stderr = stderr
		fmt.Fprint(stderr, a.held.String())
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
