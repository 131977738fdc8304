package restconfig

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An origin is a scheme, host and port, normalized so that == compares them.
type origin struct {
	scheme, host, port string
}

func originOf(u *url.URL) origin {
	o := origin{u.Scheme, strings.ToLower(u.Hostname()), u.Port()}
	if o.scheme == "https" {
		o.port = cmp.Or(o.port, "443")
	}
	return o
}

func (o origin) String() string {
	return o.scheme + "://" + strings.TrimSuffix(net.JoinHostPort(o.host, o.port), ":")
}

// serverOrigin parses cfg.Host as client-go does.
func serverOrigin(cfg *rest.Config) (origin, error) {
	const remedy = "give the API server's URL, starting with https://"
	u, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil || cfg.Host == "" {
		// The parser's error is left out: it quotes the URL, password and all.
		return origin{}, token.ErrConfig.Errorf("the cluster has no valid server address").WithRemedy(remedy)
	}
	server := originOf(u)
	if server.scheme != "https" {
		return origin{}, token.ErrConfig.Errorf("a token cannot be sent to %s, which is not encrypted", server).WithRemedy(remedy)
	}
	return server, nil
}

// matchesAllHops reports whether req and every redirect that led to it are for o.
// The token is not sent after a redirect through another host, which could
// otherwise choose the URL of an authenticated request.
func (o origin) matchesAllHops(req *http.Request) bool {
	for req != nil && originOf(req.URL) == o {
		if req.Response == nil {
			return true
		}
		req = req.Response.Request
	}
	return false
}
