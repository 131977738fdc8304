package tunnel

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// shareOrReplace handles a tunnel that was started with other flags. It is shared
// if they resolve to the same route. Only such a client pays for resolving it.
func (c *client) shareOrReplace(ctx context.Context, status reply) error {
	r, err := resolveRoute(ctx, c.settings, c.Env)
	if err != nil {
		return err
	}
	differing := differingKeys(r.digests(c.settings.target), status.Route)
	if len(differing) == 0 {
		c.digest = status.Settings
		return c.ensureOnce(ctx)
	}
	return c.replace(ctx, status, "with other settings ("+strings.Join(differing, ", ")+"), to "+status.Target+" through "+status.Bastion)
}

func differingKeys(a, b map[string]string) []string {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return a[key] == b[key] })
}

// replace stops a tunnel that this client cannot use, unless another is using it.
func (c *client) replace(ctx context.Context, status reply, which string) error {
	if status.Streams == 0 {
		c.Logger.DebugContext(ctx, "replacing an unused tunnel "+which, "pid", status.PID)
		result, err := c.control.send(ctx, query{Op: opStop, Instance: status.Instance, IfUnused: true})
		if !errors.Is(err, errNoAnswer) && (err != nil || result.Closing || result.Instance != status.Instance) {
			return errRetry
		}
	}
	_, port, _ := net.SplitHostPort(c.control.addr)
	return token.ErrTunnel.Errorf("%s is held by a tunnel %s, which is in use", c.control.addr, which).
		WithRemedy("give each cluster its own port and each client the same settings; or let its clients finish, or run: %s tunnel stop %s", program, port)
}
