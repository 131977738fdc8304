package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	keySize      = 32
	markerSuffix = ".tunnel"
)

// A stateDir is a private directory. Its "tunnels" subdirectory holds the key that
// signs control requests, and an empty marker file for each tunnel. Both sides
// read the key for every request, so deleting it does not orphan a tunnel.
type stateDir string

// stateDirs returns the cache directory, if any, and a fallback in the temporary directory.
func stateDirs(cacheDir string, env environ.Env) []stateDir {
	temp := filepath.Join(cmp.Or(env.Get("TMPDIR"), "/tmp"), "kube-cloud-auth-"+strconv.Itoa(os.Geteuid()))
	if runtime.GOOS == "windows" {
		temp = filepath.Join(cmp.Or(env.Get("TMP", "TEMP"), os.TempDir()), "kube-cloud-auth")
	}
	return slices.Compact([]stateDir{stateDir(env.Abs(cmp.Or(cacheDir, temp))), stateDir(env.Abs(temp))})
}

// openStateDir returns the first directory that has a key or can be given one.
func openStateDir(ctx context.Context, req Config) (d stateDir, key []byte, err error) {
	for _, d = range stateDirs(req.Dir, req.Env) {
		if key, err = d.key(); err != nil {
			key, err = d.makeKey(ctx)
		}
		if err == nil {
			return d, key, nil
		}
		req.Logger.DebugContext(ctx, "cannot keep the tunnel's files in "+string(d), "error", err)
	}
	return "", nil, token.ErrTunnel.Errorf("no private directory for the tunnel's files: %w", err).
		WithRemedy("name one that only you can write to, with --cache-dir")
}

// path replaces an address's colons, which Windows does not allow in a name.
func (d stateDir) path(name string) string {
	return filepath.Join(string(d), "tunnels", strings.ReplaceAll(name, ":", "_"))
}

func (d stateDir) marker(addr string) string { return d.path(addr + markerSuffix) }

// key checks both directories, since anyone who could write to either could replace it.
func (d stateDir) key() ([]byte, error) {
	if err := cmp.Or(safefile.CheckPrivateDir(string(d)), safefile.CheckPrivateDir(d.path(""))); err != nil {
		return nil, err
	}
	key, err := safefile.Read(d.path("key"), keySize)
	if err == nil && len(key) != keySize {
		err = fmt.Errorf("%s is damaged", d.path("key"))
	}
	return key, err
}

func (d stateDir) makeKey(ctx context.Context) ([]byte, error) {
	for _, dir := range []string{string(d), d.path("")} {
		if err := safefile.MakePrivateDir(dir); err != nil {
			return nil, err
		}
	}
	unlock, err := safefile.Lock(ctx, d.path("key.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if key, err := d.key(); err == nil {
		return key, nil
	}
	key := make([]byte, keySize)
	rand.Read(key)
	return key, safefile.WriteDurable(d.path("key"), key, 0o600)
}

func (d stateDir) markers() []netip.AddrPort {
	files, _ := os.ReadDir(d.path(""))
	var addrs []netip.AddrPort
	for _, file := range files {
		stem, isMarker := strings.CutSuffix(file.Name(), markerSuffix)
		addr, err := netip.ParseAddrPort(strings.ReplaceAll(stem, "_", ":"))
		if isMarker && err == nil && addr.Addr().IsLoopback() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
