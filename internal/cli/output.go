package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli/exitcode"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// report prints one line of cause and one of remedy, and returns the exit code.
func (a *app) report(err error) int {
	if _, shown := errors.AsType[alreadyShown](err); err != nil && !shown {
		fmt.Fprintf(a.stderr, "%s: %s\n", execentry.Self, oneline.Of(err.Error()))
		if remedy := token.Remedy(err); remedy != "" {
			fmt.Fprintf(a.stderr, "hint: %s\n", oneline.Of(remedy))
		}
	}
	return exitcode.Of(err)
}

// alreadyShown marks an error that is part of a command's report, and so only
// sets the exit code.
type alreadyShown struct{ error }

func (e alreadyShown) Unwrap() error { return e.error }

// jsonFlag is the -o flag of a command that reports: true for "json".
type jsonFlag bool

func addJSONFlag(cmd *cobra.Command) *bool {
	asJSON := new(bool)
	cmd.Flags().VarP((*jsonFlag)(asJSON), "output", "o", "text or json")
	return asJSON
}

func (f *jsonFlag) Type() string { return "format" }

func (f *jsonFlag) String() string {
	if *f {
		return "json"
	}
	return "text"
}

func (f *jsonFlag) Set(format string) error {
	if format != "text" && format != "json" {
		return errors.New("want text or json")
	}
	*f = format == "json"
	return nil
}

func writeJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
