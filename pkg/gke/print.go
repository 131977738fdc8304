package gke

import (
	"fmt"
	"log/slog"
)

// LogValue returns the settings that are never secret. It leaves out Env and
// injected credentials.
func (c Config) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("login", string(c.Login)), slog.String("account", c.Account), slog.String("project", c.Project),
		slog.Any("impersonate", c.Impersonate), slog.Bool("injected", c.injections() > 0),
	)
}

// Format prints [Config.LogValue] for every verb, so that no secret is printed.
func (c Config) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Config", c.LogValue()) }

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Source", s.cfg.LogValue()) }
