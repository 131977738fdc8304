package plugin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache/keyring"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// stores are where a session keeps things. With no cache, all are zero.
type stores struct {
	dir         string
	tokens      cache.Store
	credentials cache.Store
	sealed      *keyring.Store
}

func openStores(flags execentry.Common, host Host) stores {
	if flags.Cache == execentry.CacheNone {
		return stores{}
	}
	dir, err := CacheDir(flags.CacheDir, host.Env)
	if err != nil {
		host.Logger.Warn("continuing without the cache", "error", err)
		return stores{}
	}
	files := cache.NewDir(dir)
	if flags.Cache == execentry.CacheFile {
		return stores{dir: dir, tokens: files, credentials: files}
	}
	required := flags.Cache == execentry.CacheKeyring
	sealed := keyring.New(files, keyring.Options{Account: dir, AllowPlain: !required})
	if required {
		return stores{dir: dir, tokens: sealed, credentials: sealed, sealed: sealed}
	}
	// A token is short-lived, and is read on the path that has to be fastest.
	return stores{dir: dir, tokens: files, credentials: sealed, sealed: sealed}
}

// Dir returns the cache's directory, which may not exist yet, or "" if there is no cache.
func (s stores) Dir() string { return s.dir }

// CheckKeyring reports whether the cache mode uses the keyring and, if it does,
// why the keyring cannot be used.
func (s stores) CheckKeyring(ctx context.Context) (wanted bool, err error) {
	if s.sealed == nil {
		return false, nil
	}
	return true, s.sealed.Check(ctx)
}

// CacheDir returns the absolute path of the cache's directory, given --cache-dir.
func CacheDir(flag string, env environ.Env) (string, error) {
	if flag != "" {
		return filepath.Abs(env.ExpandHome(flag))
	}
	// This is os.UserCacheDir for env, but it will not have a home directory created.
	base, below := env.Home(), ".cache"
	switch xdg := env.Get("XDG_CACHE_HOME"); {
	case runtime.GOOS == "windows":
		base, below = env.Get("LocalAppData"), ""
	case runtime.GOOS == "darwin":
		below = "Library/Caches"
	case filepath.IsAbs(xdg):
		return filepath.Join(xdg, string(execentry.Self)), nil
	}
	if info, err := os.Stat(base); err != nil || !info.IsDir() || !filepath.IsAbs(base) {
		return "", token.ErrConfig.Errorf("there is no home directory, and no --cache-dir").
			WithRemedy("name a directory with --cache-dir")
	}
	if env.Get("SUDO_UID") != "" && os.Geteuid() == 0 && safefile.CheckPrivateDir(base) != nil {
		// What root created there would lock the user out of their own cache.
		return "", token.ErrConfig.Errorf("under sudo, the home directory %s is another user's", base).
			WithRemedy("use sudo -H, or name a directory with --cache-dir")
	}
	return filepath.Join(base, below, string(execentry.Self)), nil
}

// ClearCache removes what sessions have left in dir, and returns the number of
// entries. Running tunnels keep their files.
func ClearCache(ctx context.Context, dir string) (int, error) {
	removed, err := cache.NewDir(dir).Clear(ctx)
	if err != nil {
		return removed, err
	}
	return removed, errors.Join(os.RemoveAll(filepath.Join(dir, issuedFileName)), os.RemoveAll(filepath.Join(dir, failuresFileName)))
}
