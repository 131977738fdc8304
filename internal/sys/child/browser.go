package child

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

// OpenBrowser starts the first program in BROWSER that exists, or else the system's
// default. It is detached, so that it neither holds kubectl's pipe nor gets its Ctrl-C.
func OpenBrowser(env environ.Env, url string) error {
	for _, argv := range browserCommands(env, url) {
		cmd, err := StartDetached(func() *exec.Cmd { return Command(context.Background(), env, argv...) })
		if err == nil {
			return cmd.Process.Release()
		}
	}
	return exec.ErrNotFound
}

// browserCommands reads BROWSER as Python's webbrowser does, and so the cloud CLIs: a
// list, whose entries are a program or a command line with %s for the URL.
func browserCommands(env environ.Env, url string) (commands [][]string) {
	for browser := range strings.SplitSeq(env.Get("BROWSER"), string(filepath.ListSeparator)) {
		argv, _, err := shellword.Split(strings.TrimSuffix(browser, " &"))
		if err != nil || !strings.Contains(browser, "%s") {
			argv = []string{browser, "%s"}
		}
		for i := 1; i < len(argv); i++ {
			argv[i] = strings.ReplaceAll(argv[i], "%s", url)
		}
		commands = append(commands, argv)
	}
	switch {
	case runtime.GOOS == "darwin":
		return append(commands, []string{"open", url})
	case runtime.GOOS == "windows":
		return append(commands, []string{"rundll32", "url.dll,FileProtocolHandler", url})
	case env.Get("WSL_DISTRO_NAME") != "": // where xdg-open often finds no browser
		commands = append(commands, []string{"wslview", url})
	}
	return append(commands, []string{"xdg-open", url})
}
