package tunnel

import (
	"context"
	"encoding/binary"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// These ports are below those that any supported system gives to outgoing
// connections, and below Kubernetes' node ports.
const (
	firstPort = 20000
	portCount = 10000
)

// ChooseProxyURL returns a proxy URL for req, whose own ProxyURL is ignored. Its
// port is in none of the taken URLs, and is free or held by this same tunnel. The
// search starts from the server's name, so it gives the same answer each time.
//
// It writes nothing, and checks req's flags as [Validate] does.
func ChooseProxyURL(ctx context.Context, req Config, taken []string) (string, error) {
	req.Flags.ProxyURL = "http://127.0.0.1:" + strconv.Itoa(firstPort)
	s, err := parseSettings(req.Flags, req.Env)
	if err != nil {
		return "", err
	}
	seed := token.NewKey("port", s.target)
	start := int(binary.BigEndian.Uint32(seed[:]) % portCount)
	for i := range portCount {
		port := strconv.Itoa(firstPort + (start+i)%portCount)
		hasPort := func(proxyURL string) bool {
			u, err := url.Parse(proxyURL)
			return err == nil && u.Port() == port
		}
		if addr := "127.0.0.1:" + port; !slices.ContainsFunc(taken, hasPort) && (isFree(addr) || isOwnTunnel(ctx, req, s, addr)) {
			return "http://" + addr, nil
		}
	}
	return "", token.ErrTunnel.Errorf("found no free port on 127.0.0.1").WithRemedy("name one with --proxy-url")
}

func isFree(addr string) bool {
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}

// isOwnTunnel only talks to a port where this user has started a tunnel.
func isOwnTunnel(ctx context.Context, req Config, s settings, addr string) bool {
	return slices.ContainsFunc(probe(ctx, stateDirs(req.Dir, req.Env), 0), func(found probeResult) bool {
		return found.control.addr == addr && found.status.Settings == s.digest()
	})
}
