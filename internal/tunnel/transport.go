package tunnel

import (
	"context"
	"errors"
	"net"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Transport is one way to reach an API server. The plugin sends it to the new
// tunnel process as JSON on standard input, so its fields may hold secrets.
type Transport interface {
	// Describe returns what must be equal for two clients to share a tunnel.
	Describe() []string

	// Prepare runs in the one plugin process that is about to start the tunnel.
	// It returns the variables that the tunnel process needs.
	Prepare(ctx context.Context, req Request) (env []string, err error)

	// Open runs in the tunnel process, and must not wait for the network.
	Open() (Dialer, error)
}

// A Dialer is an open [Transport]. It is safe for concurrent use.
type Dialer interface {
	// DialContext fails with a [token.ErrTunnel] that has a remedy. If that wraps
	// errEnded, the tunnel exits, and the plugin prepares a new one.
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)

	// Connected reports, without waiting, whether a dial is expected to succeed.
	Connected() bool

	// Close returns once the session and any child process have ended.
	Close() error
}

// errEnded is for a [Dialer] that cannot reconnect by itself.
var errEnded = errors.New("the session has ended")

// A route holds exactly one [Transport].
type route struct{ SSH *sshTransport }

// resolveRoute picks the transport. It contacts no server.
func resolveRoute(ctx context.Context, s settings, env environ.Env) (r route, err error) {
	r.SSH, err = resolveSSH(ctx, s, env)
	return r, err
}

func (r route) transport() Transport { return r.SSH }

func (r route) digest(target string) string {
	return token.NewKey(append([]string{target}, r.transport().Describe()...)...).String()
}
