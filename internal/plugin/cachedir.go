package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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

const (
	// failuresFileName is the log's name in the cache directory.
	failuresFileName = "kube-cloud-auth-failures.jsonl"
	maxFailures      = 10
	maxFailureText   = 1000
	maxFailuresFile  = 256 << 10
)

// A Failure is one run that gave no token. The last few are kept for doctor to show,
// since Terraform hides the plugin's stderr. It holds only what stderr was told.
type Failure struct {
	Time     time.Time `json:"time"`
	Target   string    `json:"target"` // such as "eks prod"
	ExitCode int       `json:"exitCode"`
	Cause    string    `json:"cause"`
	Remedy   string    `json:"remedy,omitempty"`
}

// RecordFailure records f in the private directory dir. Of two runs that fail at the same
// moment, one may go unrecorded.
func RecordFailure(dir string, f Failure) error {
	if err := safefile.MakePrivateDir(dir); err != nil {
		return err
	}
	f.Target = oneline.Clip(f.Target, maxFailureText)
	f.Cause = oneline.Clip(f.Cause, maxFailureText)
	f.Remedy = oneline.Clip(f.Remedy, maxFailureText)
	failures := append(RecentFailures(dir), f)

	var lines bytes.Buffer
	for _, failure := range failures[max(0, len(failures)-maxFailures):] {
		_ = json.NewEncoder(&lines).Encode(failure) // strings and today's date cannot fail
	}
	return safefile.Write(filepath.Join(dir, failuresFileName), lines.Bytes(), 0o600)
}

// RecentFailures returns what can be read of the log in dir, the oldest first.
func RecentFailures(dir string) []Failure {
	if safefile.CheckPrivateDir(dir) != nil {
		return nil
	}
	data, _ := safefile.Read(filepath.Join(dir, failuresFileName), maxFailuresFile)
	var failures []Failure
	for line := range bytes.Lines(data) {
		var f Failure
		if json.Unmarshal(line, &f) == nil {
			failures = append(failures, f)
		}
	}
	return failures
}
