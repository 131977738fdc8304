// Package oneline makes text from elsewhere safe to show on a terminal.
package oneline

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Of joins the lines of text, and replaces control characters.
func Of(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(text))
}

// Clip shortens text to about limit bytes.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}

// List joins up to limit names, and counts the rest.
func List(names []string, limit int) string {
	if len(names) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
	}
	return strings.Join(names, ", ")
}

// A Record is "message (key value, key value): error".
type Record struct {
	Text    string
	Err     error
	Warning bool
}

// NewLogger returns a logger that calls write, from any goroutine, for each record of
// at least the given level.
func NewLogger(level slog.Level, write func(Record)) *slog.Logger {
	return slog.New(handler{level: level, write: write})
}

type handler struct {
	level slog.Level
	write func(Record)
	attrs []slog.Attr
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h handler) WithGroup(string) slog.Handler                    { return h }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.level, h.write, slices.Concat(h.attrs, attrs)}
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	line := Record{Text: r.Message, Warning: r.Level >= slog.LevelWarn}
	var details []string
	r.AddAttrs(h.attrs...)
	for attr := range r.Attrs {
		switch value := attr.Value.Resolve().Any().(type) {
		case error:
			line.Err = value
		case time.Time:
			details = append(details, attr.Key+" "+value.UTC().Format(time.RFC3339))
		default:
			details = append(details, fmt.Sprintf("%s %v", attr.Key, value))
		}
	}
	if len(details) > 0 {
		line.Text += " (" + strings.Join(details, ", ") + ")"
	}
	if line.Err != nil {
		line.Text += ": " + line.Err.Error()
	}
	h.write(line)
	return nil
}
