package bastion

import (
	"fmt"
	"log/slog"
)

// Format prints the user and the address, and never a key.
func (h Host) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%s@%s", h.User, h.Addr) }

// Format hides the method of the embedded Host.
func (h *hop) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, h.String()) }

// Format prints the servers. It leaves out Env and ProxyCommand, which may hold secrets.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "bastion.Config{Bastion: %v, Jumps: %v}", c.Bastion, c.Jumps)
}

// LogValue logs what [Config.Format] prints.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Format prints the servers, as [Config.Format] does.
func (d *Dialer) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "bastion.Dialer%v", d.route.hops) }

// Format prints the proxy's address, without its password.
func (p *Proxy) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "bastion.Proxy{%s}", p.addr) }
