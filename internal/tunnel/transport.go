package tunnel

import (
	"context"
	"net"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Transport is one way to reach an API server. The plugin sends it to the new
// tunnel process as JSON on standard input, so its fields may hold secrets.
type Transport interface {
	// Describe returns what must be equal for two clients to share a tunnel.
	Describe() []setting

	// Prepare runs in the one plugin process that is about to start the tunnel.
	// It returns the variables that the tunnel process needs.
	Prepare(ctx context.Context, req Config) (env []string, err error)

	// Abort undoes Prepare, in the same process, if the tunnel did not start.
	Abort(req Config)

	// Open runs in the tunnel process, and must not wait for the network.
	Open() (Dialer, error)
}

// A setting is part of what a route resolves to. Errors show its name, which
// several may share, and never its value.
type setting struct{ name, value string }

// A Dialer is an open [Transport]. It is safe for concurrent use.
type Dialer interface {
	// DialContext fails with a [token.ErrTunnel] that has a remedy. If that wraps
	// ssm.ErrEnded, the tunnel exits, and the plugin prepares a new one.
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)

	// Connected reports, without waiting, whether a dial is expected to succeed.
	Connected() bool

	// Close returns once the session and any child process have ended.
	Close() error
}

// A route holds exactly one [Transport].
type route struct {
	SSH *sshTransport
	SSM *ssmTransport
}

// resolveRoute picks the transport. It contacts no server.
func resolveRoute(ctx context.Context, s settings, env environ.Env) (r route, err error) {
	if IsSSM(s.Bastion) {
		return route{SSM: resolveSSM(s)}, nil
	}
	r.SSH, err = resolveSSH(ctx, s, env)
	return r, err
}

func (r route) transport() Transport {
	if r.SSM != nil {
		return r.SSM
	}
	return r.SSH
}

// digests returns a digest for each name of a setting.
func (r route) digests(target string) map[string]string {
	byName := map[string]string{}
	for _, s := range append([]setting{{"API server", target}}, r.transport().Describe()...) {
		byName[s.name] = token.NewKey(byName[s.name], s.value).String()
	}
	return byName
}
