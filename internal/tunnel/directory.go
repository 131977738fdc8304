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

// A directory is a private directory whose "tunnels" subdirectory holds the key of the
// control exchange, and an empty marker for each tunnel that may be running.
//
// Both sides read the key for every exchange, so it proves only that they can
// read the same directory, and deleting the directory strands no tunnel.
type directory string

// directories returns the cache directory, if any, and its stand-in.
func directories(cacheDir string, env environ.Env) []directory {
	temp := filepath.Join(cmp.Or(env.Get("TMPDIR"), "/tmp"), "kube-cloud-auth-"+strconv.Itoa(os.Geteuid()))
	if runtime.GOOS == "windows" {
		temp = filepath.Join(cmp.Or(env.Get("TMP", "TEMP"), os.TempDir()), "kube-cloud-auth")
	}
	if cacheDir == "" {
		return []directory{directory(absolute(env, temp))}
	}
	return []directory{directory(absolute(env, cacheDir)), directory(absolute(env, temp))}
}

// openDirectory returns the first directory that has a key or can be given one.
func openDirectory(ctx context.Context, req Request) (f directory, key []byte, err error) {
	for _, f = range directories(req.Dir, req.Env) {
		if key, err = f.key(); err != nil {
			key, err = f.makeKey(ctx)
		}
		if err == nil {
			return f, key, nil
		}
		req.Logger.DebugContext(ctx, "cannot keep the tunnel's files in "+string(f), "error", err)
	}
	return "", nil, token.ErrTunnel.Errorf("no private directory for the tunnel's files: %w", err).
		WithRemedy("name one that only you can write to, with --cache-dir")
}

func (f directory) path(name string) string { return filepath.Join(string(f), "tunnels", name) }

// eachDir calls check on the directory and its subdirectory. Whoever could write to
// either could plant a key.
func (f directory) eachDir(check func(dir string) error) error {
	if err := check(string(f)); err != nil {
		return err
	}
	return check(f.path(""))
}

func (f directory) key() ([]byte, error) {
	if err := f.eachDir(safefile.CheckPrivateDir); err != nil {
		return nil, err
	}
	key, err := safefile.Read(f.path("key"), keySize)
	if err == nil && len(key) != keySize {
		err = fmt.Errorf("%s is damaged", f.path("key"))
	}
	return key, err
}

func (f directory) makeKey(ctx context.Context) ([]byte, error) {
	if err := f.eachDir(safefile.MakePrivateDir); err != nil {
		return nil, err
	}
	unlock, err := safefile.Lock(ctx, f.path("key.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if key, err := f.key(); err == nil {
		return key, nil
	}
	key := make([]byte, keySize)
	rand.Read(key)
	return key, safefile.WriteDurable(f.path("key"), key, 0o600)
}

// fileStem avoids the colon, which Windows does not allow in a name.
func fileStem(addr string) string { return strings.ReplaceAll(addr, ":", "_") }

// mark is best effort: without its marker, a tunnel is only missing from the list.
func (f directory) mark(addr string) {
	if marker, err := os.OpenFile(f.path(fileStem(addr)+markerSuffix), os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_ = marker.Close()
	}
}

func (f directory) unmark(addr string) { _ = os.Remove(f.path(fileStem(addr) + markerSuffix)) }

func (f directory) marked() []netip.AddrPort {
	files, _ := os.ReadDir(f.path(""))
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
