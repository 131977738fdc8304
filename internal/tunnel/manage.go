package tunnel

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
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
}

// A found tunnel has answered a status request, or has let it time out.
type found struct {
	controlClient
	Info
	status reply
	err    error
}

// List returns this user's tunnels, by port. The cache directory may be "".
func List(ctx context.Context, cacheDir string, env environ.Env) []Info {
	infos := []Info{}
	for _, t := range probe(ctx, cacheDir, env, 0) {
		infos = append(infos, t.Info)
	}
	return infos
}

// Stop stops this user's tunnel on port, or all of them if port is zero, and
// returns those that it stopped. It sends them a request, and never a signal.
func Stop(ctx context.Context, cacheDir string, env environ.Env, port uint16) (stopped []Info, err error) {
	stopped = []Info{}
	for _, t := range probe(ctx, cacheDir, env, port) {
		if t.err == nil {
			_, t.err = t.send(ctx, query{Op: opStop, Instance: t.status.Instance})
		}
		if !errors.Is(t.err, errNoAnswer) { // with any other error, it exited by itself first
			t.State = "stopped"
			stopped = append(stopped, t.Info)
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

// probe returns this user's tunnels on port, or on any if it is zero. It removes stale markers.
func probe(ctx context.Context, cacheDir string, env environ.Env, port uint16) (all []found) {
	for _, dir := range stateDirs(cacheDir, env) {
		key, err := dir.key()
		if err != nil {
			continue
		}
		addrs := dir.markers()
		if port != 0 { // a full disk leaves no marker
			addrs = append(addrs, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
		}
		for _, addr := range addrs {
			t := found{controlClient: controlClient{addr.String(), key}}
			if port != 0 && addr.Port() != port || slices.ContainsFunc(all, func(other found) bool { return other.addr == t.addr }) {
				continue
			}
			if t.status, t.err = t.send(ctx, query{Op: opStatus}); t.err != nil && !errors.Is(t.err, errNoAnswer) {
				_ = os.Remove(dir.marker(t.addr))
				continue
			}
			t.Info = Info{Port: addr.Port(), ProxyURL: "http://" + t.addr, State: "not answering", PlainSSH: t.status.PlainSSH}
			if s := t.status; t.err == nil {
				t.Cluster, t.Server, t.Bastion = s.Cluster, "https://"+s.Target, s.Bastion
				t.State, t.Streams, t.PID, t.Started = "disconnected", s.Streams, s.PID, time.Unix(s.Started, 0)
			}
			if t.status.Ready {
				t.State = "connected"
			}
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b found) int { return cmp.Compare(a.Port, b.Port) })
	return all
}
