package eks

import (
	"fmt"
	"log/slog"
)

// LogValue returns the settings that are never secret. It leaves out Env,
// injected credentials and external IDs.
func (c Config) LogValue() slog.Value {
	var attrs []slog.Attr
	add := func(name, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(name, value))
		}
	}
	add("cluster", c.Cluster)
	add("region", c.Region)
	add("profile", c.Profile)
	add("ssoSession", c.SSOSession)
	add("ssoAccount", c.SSOAccount)
	add("ssoRole", c.SSORole)
	for i, role := range c.roles() {
		add(fmt.Sprint("role", i+1), role.ARN)
	}
	return slog.GroupValue(append(attrs, slog.Bool("injected", c.injected()))...)
}

// Format prints [Config.LogValue] for every verb, so that no secret is printed.
func (c Config) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Config", c.LogValue()) }

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Source", s.cfg.LogValue()) }
