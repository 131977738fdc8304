package tunnel

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Info describes a tunnel. If it does not answer, only the address is known.
type Info struct {
	Port     uint16 `json:"port"`
	ProxyURL string `json:"proxyURL"`
	// State is "connected", "disconnected" until its next use, "not answering" or "stopped".
	State   string    `json:"state"`
	Cluster string    `json:"cluster,omitempty"`
	Server  string    `json:"server,omitempty"`
	Bastion string    `json:"bastion,omitempty"`
	Streams int       `json:"streams"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`

	// PlainSSH says that it owes nothing to a cloud's login, as one through Systems
	// Manager or a ProxyCommand may.
	PlainSSH bool `json:"-"`

	controlClient
	status reply
	err    error // of the last request
}

// List returns this user's tunnels, by port. The cache directory may be "".
func List(ctx context.Context, cacheDir string, env environ.Env) []Info {
	return find(ctx, cacheDir, env, 0)
}

// Stop stops this user's tunnel on port, or all of them if port is zero, and
// returns those that it stopped. It sends them a request, and never a signal.
func Stop(ctx context.Context, cacheDir string, env environ.Env, port uint16) (stopped []Info, err error) {
	stopped = []Info{}
	for _, t := range find(ctx, cacheDir, env, port) {
		if t.err == nil {
			_, t.err = t.send(ctx, query{Op: opStop, Instance: t.status.Instance})
		}
		if !errors.Is(t.err, errNoAnswer) { // with any other error, it exited by itself first
			t.State = "stopped"
			stopped = append(stopped, t)
		} else if err == nil {
			err = token.ErrTunnel.Errorf("%s is held by %w, and was left alone", t.addr, t.err).
				WithRemedy("find the process that listens there, and end it if it is a frozen tunnel")
		}
	}
	if err == nil && port != 0 && len(stopped) == 0 {
		err = token.ErrTunnel.Errorf("no tunnel of yours is on port %d", port).
			WithRemedy("run: %s tunnel list, with the --cache-dir of its clients if they have one", program)
	}
	return stopped, err
}

// find returns this user's tunnels on port, or on any if it is zero. It removes stale markers.
func find(ctx context.Context, cacheDir string, env environ.Env, port uint16) []Info {
	all := []Info{}
	for _, dir := range stateDirs(cacheDir, env) {
		key, err := dir.key()
		if err != nil {
			continue
		}
		addrs := dir.markers()
		if port != 0 { // a full disk leaves no marker
			addrs = append(addrs, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port))
		}
		for _, addr := range addrs {
			seen := slices.ContainsFunc(all, func(t Info) bool { return t.addr == addr.String() })
			if seen || port != 0 && addr.Port() != port {
				continue
			}
			if t := describe(ctx, addr, key); t.err == nil || errors.Is(t.err, errNoAnswer) {
				all = append(all, t)
			} else {
				_ = os.Remove(dir.marker(addr.String()))
			}
		}
	}
	slices.SortFunc(all, func(a, b Info) int { return cmp.Compare(a.Port, b.Port) })
	return all
}

func describe(ctx context.Context, addr netip.AddrPort, key []byte) Info {
	t := Info{Port: addr.Port(), ProxyURL: "http://" + addr.String(), State: "not answering", controlClient: controlClient{addr.String(), key}}
	t.status, t.err = t.send(ctx, query{Op: opStatus})
	if t.err != nil {
		return t
	}
	t.State = "disconnected"
	t.Cluster = t.status.Cluster
	t.Server = "https://" + t.status.Target
	t.Bastion = t.status.Bastion
	t.Streams = t.status.Streams
	t.PID = t.status.PID
	t.Started = time.Unix(t.status.Started, 0)
	t.PlainSSH = t.status.PlainSSH
	if t.status.Ready {
		t.State = "connected"
	}
	return t
}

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
	own := func(addr string) bool { // this talks only to ports where this user has started a tunnel
		return slices.ContainsFunc(List(ctx, req.Dir, req.Env), func(t Info) bool { return t.addr == addr && t.status.Settings == s.digest() })
	}
	seed := token.NewKey("port", s.target)
	start := int(binary.BigEndian.Uint32(seed[:]) % portCount)
	for i := range portCount {
		port := ":" + strconv.Itoa(firstPort+(start+i)%portCount)
		hasPort := func(proxyURL string) bool { return strings.HasSuffix(strings.TrimRight(proxyURL, "/"), port) }
		if addr := "127.0.0.1" + port; !slices.ContainsFunc(taken, hasPort) && (isFree(addr) || own(addr)) {
			return "http://" + addr, nil
		}
	}
	return "", token.ErrTunnel.Errorf("found no free port on 127.0.0.1").WithRemedy("name one with --proxy-url")
}

func isFree(addr string) bool {
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}
