package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
)

// progress returns a function that shows a counter on a terminal. Elsewhere it
// only names a step that takes long.
func (a *app) progress(ctx context.Context, logger *slog.Logger) func(step string, done, total int) {
	onTerminal, finish := showsOnTerminal(a.stderr), func() {}
	return func(step string, done, total int) {
		switch {
		case total == 0:
		case onTerminal:
			if fmt.Fprintf(a.stderr, "\r%s: %d/%d", step, done, total); done == total {
				fmt.Fprintln(a.stderr)
			}
		case done == 0:
			finish = wait.Announce(ctx, logger, fmt.Sprintf("the cloud (%s, %d in all)", strings.ToLower(step), total))
		case done == total:
			finish()
		}
	}
}
