package eks

import (
	"fmt"
	"log/slog"
)

// LogValue returns the settings that are never secret. It leaves out Env,
// injected credentials and external IDs. The attributes are for people to read,
// and may change.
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

// LogValue returns the role's ARN and session name. It leaves out the external
// ID, which encoding/json does not.
func (r Role) LogValue() slog.Value {
	return slog.GroupValue(slog.String("arn", r.ARN), slog.String("sessionName", r.SessionName))
}

// Format prints [Role.LogValue] for every verb.
func (r Role) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Role", r.LogValue()) }

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Source", s.cfg.LogValue()) }
