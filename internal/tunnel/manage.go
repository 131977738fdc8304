package tunnel

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The states of a tunnel.
const (
	stateConnected    = "connected"
	stateDisconnected = "disconnected" // it connects again when it is next used
	stateNoAnswer     = "not answering"
	stateStopped      = "stopped"
)

// An Info describes a tunnel. If it does not answer, only the address is known.
type Info struct {
	Port     uint16    `json:"port"`
	ProxyURL string    `json:"proxyURL"`
	State    string    `json:"state"`
	Server   string    `json:"server,omitempty"`
	Bastion  string    `json:"bastion,omitempty"`
	Streams  int       `json:"streams"`
	PID      int       `json:"pid,omitempty"`
	Started  time.Time `json:"started,omitzero"`
}

// A probeResult is a port's reply to a status request.
type probeResult struct {
	addr    netip.AddrPort
	control controlClient
	status  reply
	err     error
}

// List returns this user's tunnels, by port. The cache directory may be "".
func List(ctx context.Context, cacheDir string, env environ.Env) []Info {
	infos := []Info{}
	for _, s := range probe(ctx, stateDirs(cacheDir, env), 0) {
		infos = append(infos, s.info())
	}
	return infos
}

// Stop stops this user's tunnel on port, or all of them if port is zero, and
// returns those that it stopped. It sends them a request, and never a signal.
func Stop(ctx context.Context, cacheDir string, env environ.Env, port uint16) ([]Info, error) {
	stopped := []Info{}
	var firstErr error
	for _, s := range probe(ctx, stateDirs(cacheDir, env), port) {
		if s.err == nil {
			_, s.err = s.control.send(ctx, query{Op: opStop, Instance: s.status.Instance})
		}
		if errors.Is(s.err, errNoAnswer) {
			firstErr = cmp.Or(firstErr, error(token.ErrTunnel.Errorf("%s is held by %w, and was left alone", s.addr, s.err).
				WithRemedy("find the process that listens there, and end it if it is a frozen tunnel")))
			continue
		}
		s.err = nil // it may have exited by itself first
		info := s.info()
		info.State = stateStopped
		stopped = append(stopped, info)
	}
	if firstErr == nil && port != 0 && len(stopped) == 0 {
		firstErr = token.ErrTunnel.Errorf("no tunnel of yours is on port %d", port).
			WithRemedy("run: %s tunnel list, with the --cache-dir of its clients if they have one", program)
	}
	return stopped, firstErr
}

// probe returns this user's tunnels on port, or on any if it is zero, including
// those that time out. It removes stale markers.
func probe(ctx context.Context, dirs []stateDir, port uint16) []probeResult {
	var found []probeResult
	for _, dir := range dirs {
		key, err := dir.key()
		if err != nil {
			continue
		}
		addrs := dir.markers()
		if port != 0 {
			addrs = slices.DeleteFunc(addrs, func(a netip.AddrPort) bool { return a.Port() != port })
		}
		if port != 0 && len(addrs) == 0 { // a full disk leaves no marker
			addrs = append(addrs, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
		}
		for _, addr := range addrs {
			if slices.ContainsFunc(found, func(s probeResult) bool { return s.addr == addr }) {
				continue
			}
			s := probeResult{addr: addr, control: controlClient{addr: addr.String(), key: key}}
			if s.status, s.err = s.control.send(ctx, query{Op: opStatus}); s.err == nil || errors.Is(s.err, errNoAnswer) {
				found = append(found, s)
			} else {
				dir.removeMarker(addr.String())
			}
		}
	}
	slices.SortFunc(found, func(a, b probeResult) int { return cmp.Compare(a.addr.Port(), b.addr.Port()) })
	return found
}

func (s probeResult) info() Info {
	info := Info{Port: s.addr.Port(), ProxyURL: "http://" + s.addr.String(), State: stateNoAnswer}
	if s.err != nil {
		return info
	}
	if info.State = stateDisconnected; s.status.Ready {
		info.State = stateConnected
	}
	info.Server, info.Bastion = "https://"+s.status.Target, s.status.Bastion
	info.Streams, info.PID, info.Started = s.status.Streams, s.status.PID, time.Unix(s.status.Started, 0)
	return info
}
