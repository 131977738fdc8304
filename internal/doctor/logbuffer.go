package doctor

import (
	"context"
	"log/slog"
	"sync"
)

// A logBuffer keeps what the sources and the tunnel log, so that it is redacted
// and shown under the step that logged it.
type logBuffer struct {
	verbose bool

	mu      sync.Mutex
	records []slog.Record
}

func (l *logBuffer) Enabled(_ context.Context, level slog.Level) bool {
	return l.verbose || level >= slog.LevelWarn
}

func (l *logBuffer) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l *logBuffer) WithGroup(string) slog.Handler      { return l }

func (l *logBuffer) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, r.Clone())
	return nil
}

func (l *logBuffer) moveTo(s *Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.records {
		text := r.Message
		for attr := range r.Attrs {
			text += "; " + attr.Key + ": " + attr.Value.Resolve().String()
		}
		if r.Level >= slog.LevelWarn {
			s.warn("%s", text)
		} else {
			s.note("%s", text)
		}
	}
	l.records = nil
}
