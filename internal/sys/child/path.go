package child

import (
	"os/exec"
	"path/filepath"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// LookPath is [exec.LookPath] with the PATH of env. Like it, it never finds a
// program through a relative entry, which would depend on the working directory.
func LookPath(env environ.Env, name string) (string, error) {
	if filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}
