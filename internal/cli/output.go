package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
)

// report prints one line of cause and one of remedy, and returns the exit code.
func (a *app) report(err error) int {
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		printWithRemedy(a.stderr, err.Error(), err)
	}
	return plugin.ExitCode(err)
}

// An exitCode ends a command whose own output has explained it.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// holdMessages keeps messages back, to be shown only on failure, if stdout and stderr
// are one stream. There, as under Java's fabric8 client, they would spoil the answer.
func (a *app) holdMessages(flags execentry.Common) {
	if !flags.Verbose && isOneStream(a.stdout, a.stderr) {
		a.stderr = &a.held
	}
}

// isOneStream is false for a terminal, where a person reads both.
func isOneStream(stdout, stderr io.Writer) bool {
	out, _ := stdout.(*os.File)
	messages, _ := stderr.(*os.File)
	a, errA := out.Stat()
	b, errB := messages.Stat()
	switch {
	case errA != nil || errB != nil || a.Mode()&os.ModeCharDevice != 0:
		return false
	case runtime.GOOS == "windows": // where any two pipes are the same file
		return out.Fd() == messages.Fd()
	}
	return os.SameFile(a, b)
}

// addOutputFlag adds -o, which takes text, json, or one of more.
func addOutputFlag(cmd *cobra.Command, more ...string) *string {
	format, formats := "text", append([]string{"text", "json"}, more...)
	cmd.Flags().VarP(execentry.OneOf(&format, formats...), "output", "o", "`format`: "+strings.Join(formats, ", "))
	return &format
}

// writeReport writes report as JSON if format, the value of -o, says so, and otherwise its text.
func writeReport[T any](w io.Writer, format string, report T, text string) error {
	if format == "json" {
		return writeJSON(w, report)
	}
	_, err := io.WriteString(w, text)
	return err
}

// table aligns the cells of rows in columns.
func table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = oneline.Of(cell)
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}

func writeJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// newLogger writes to stderr, among kubectl's own output.
func newLogger(w io.Writer, flags execentry.Common) *slog.Logger {
	var mu sync.Mutex
	start, warned := time.Now(), map[string]bool{}
	return oneline.NewLogger(flags.LogLevel(), func(line oneline.Record) {
		mu.Lock()
		defer mu.Unlock()
		text, cause := oneline.Of(line.Text), line.Text
		if line.Err != nil {
			cause = line.Err.Error()
		}
		if !line.Warning {
			fmt.Fprintf(w, "%s: %7.1f ms  %s\n", execentry.Self, time.Since(start).Seconds()*1000, text)
		} else if !warned[cause] { // both caches may report the same error
			warned[cause] = true
			printWithRemedy(w, "warning: "+text, line.Err)
		}
	})
}

func printWithRemedy(w io.Writer, text string, err error) {
	fmt.Fprintf(w, "%s: %s\n", execentry.Self, oneline.Of(text))
	if hint := remedy.ForCLI(err); hint != "" {
		fmt.Fprintf(w, "hint: %s\n", oneline.Of(hint))
	}
}

// progress shows a counter on a terminal, and erases it at the end. The cursor stays at
// the start of the line, so that a warning replaces it.
func (a *app) progress(step string, done, total int) {
	text := fmt.Sprintf("%s: %d/%d", step, done, total)
	if done == total {
		text = strings.Repeat(" ", len(text))
	}
	if plugin.IsTerminal(a.stderr) {
		fmt.Fprint(a.stderr, text+"\r")
	}
}
