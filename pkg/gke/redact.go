package gke

import (
	"fmt"
	"log/slog"
)

// Format prints, under every verb, only the fields that are never secret.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{Login:%s Account:%s Project:%s Impersonate:%s injected:%t}", c.Login, c.Account, c.Project, c.Impersonate, c.injections() > 0)
}

// LogValue logs what [Config.Format] prints.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Format prints the source's Config, as [Config.Format] does.
func (s Source) Format(f fmt.State, verb rune) { s.cfg.Format(f, verb) }

// LogValue logs what [Source.Format] prints.
func (s Source) LogValue() slog.Value { return s.cfg.LogValue() }
