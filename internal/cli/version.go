package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
)

// version is set by the linker in a release.
var version string

func currentVersion() string {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version // from "go install", or from the checkout
	}
	return cmp.Or(version, recorded, "(devel)")
}

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() versionReport {
	return versionReport{currentVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	format := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if *format == "json" {
			return writeJSON(a.stdout, thisBuild())
		}
		return a.printVersion()
	}
	return cmd
}

func (a *app) printVersion() error {
	build := thisBuild()
	_, err := fmt.Fprintf(a.stdout, "%s %s (%s, %s)\n", execentry.Self, build.Version, build.Go, build.Platform)
	return err
}
