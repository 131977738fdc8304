package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func newLogger(w io.Writer, flags execentry.Common) *slog.Logger {
	level := slog.LevelWarn
	switch {
	case flags.Verbose:
		level = slog.LevelDebug
	case flags.Quiet:
		level = slog.LevelError
	}
	return slog.New(lineHandler{log: &log{w: w, level: level, start: time.Now()}})
}

type log struct {
	w     io.Writer
	level slog.Level
	start time.Time

	mu     sync.Mutex
	warned []string // both caches may report the same error
}

// A lineHandler writes records for people, since they appear in kubectl's output.
type lineHandler struct {
	*log
	attrs []slog.Attr
}

func (h lineHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h lineHandler) WithGroup(string) slog.Handler                    { return h }

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return lineHandler{h.log, slices.Concat(h.attrs, attrs)}
}

func (h lineHandler) Handle(_ context.Context, r slog.Record) error {
	r.AddAttrs(h.attrs...)
	text, cause := describe(r)

	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Level < slog.LevelWarn {
		_, err := fmt.Fprintf(h.w, "%s: %7.1f ms  %s\n", execentry.Self, r.Time.Sub(h.start).Seconds()*1000, text)
		return err
	}
	fault := text
	if cause != nil {
		fault = cause.Error()
	}
	if slices.Contains(h.warned, fault) {
		return nil
	}
	h.warned = append(h.warned, fault)
	if remedy := token.Remedy(cause); remedy != "" {
		text += "\nhint: " + oneline.Of(remedy)
	}
	_, err := fmt.Fprintf(h.w, "%s: warning: %s\n", execentry.Self, text)
	return err
}

// describe writes "message (key value, key value): error".
func describe(r slog.Record) (text string, cause error) {
	var details []string
	r.Attrs(func(attr slog.Attr) bool {
		switch value := attr.Value.Resolve().Any().(type) {
		case error:
			cause = value
		case time.Time:
			details = append(details, attr.Key+" "+value.UTC().Format(time.RFC3339))
		default:
			details = append(details, fmt.Sprintf("%s %v", attr.Key, value))
		}
		return true
	})
	text = r.Message
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	if cause != nil {
		text += ": " + cause.Error()
	}
	return oneline.Of(text), cause
}
