package child

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// OpenBrowser starts the program that BROWSER names, or else the system's default. It
// is detached, so that it neither holds kubectl's pipe nor gets its Ctrl-C.
func OpenBrowser(env environ.Env, url string) error {
	argv := browserCommand(env, url)
	path, err := LookPath(env, argv[0])
	if err != nil {
		return err
	}
	cmd, err := StartDetached(func() *exec.Cmd {
		cmd := Command(context.Background(), path, argv[1:]...)
		cmd.Env = env.ForChild()
		return cmd
	})
	if err != nil {
		return err
	}
	return cmd.Process.Release()
}

// browserCommand reads BROWSER as the cloud CLIs do: a list, whose entries are a
// program or a command line with %s for the URL. Only the first is used.
func browserCommand(env environ.Env, url string) []string {
	switch browsers := filepath.SplitList(env.Get("BROWSER")); {
	case len(browsers) > 0 && strings.Contains(browsers[0], "%s"):
		argv := strings.Fields(browsers[0])
		for i := 1; i < len(argv); i++ {
			argv[i] = strings.ReplaceAll(argv[i], "%s", url)
		}
		return argv
	case len(browsers) > 0:
		return []string{browsers[0], url}
	case runtime.GOOS == "darwin":
		return []string{"open", url}
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler", url}
	}
	return []string{"xdg-open", url}
}
