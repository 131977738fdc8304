package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) cacheCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cache", Short: "Show or clear what is cached"}
	cmd.AddCommand(a.onCacheDir(a.listCache, &cobra.Command{
		Use:     "list",
		Short:   "Show what is cached, for whom and until when, with no secrets",
		Example: "  kube-cloud-auth cache list -o json",
	}))
	cmd.AddCommand(a.onCacheDir(a.clearCache, &cobra.Command{
		Use:     "clear",
		Short:   "Remove our cached tokens and credentials, and nothing else",
		Example: "  kube-cloud-auth cache clear",
	}))
	return cmd
}

// onCacheDir makes cmd take --cache-dir and -o, and run on the directory.
func (a *app) onCacheDir(run func(ctx context.Context, dir, format string) error, cmd *cobra.Command) *cobra.Command {
	var flags execentry.Common
	addCommonFlags(cmd, &flags, "cache-dir")
	format := addOutputFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, err := plugin.CacheDir(flags.CacheDir, a.env)
		if err != nil {
			return err
		}
		if err := run(cmd.Context(), dir, *format); err != nil {
			return token.ErrConfig.Errorf("%w", err).
				WithRemedy("make the directory yours, with mode 0700, or name another with --cache-dir")
		}
		return nil
	}
	return cmd
}

type cacheListing struct {
	Dir     string      `json:"dir"`
	Entries []cacheItem `json:"entries"`
}

type cacheItem struct {
	Subject string    `json:"subject"`
	Minted  time.Time `json:"minted"`
	Expires time.Time `json:"expires"`
	Sealed  bool      `json:"sealed"`
}

func (a *app) listCache(ctx context.Context, dir, format string) error {
	entries, err := cache.NewDir(dir).List(ctx)
	if err != nil {
		return err
	}
	items := []cacheItem{}
	rows := [][]string{{"EXPIRES", "LEFT", "STORED", "FOR"}}
	for _, e := range entries {
		expires := e.Token.Expiry.Truncate(time.Second)
		items = append(items, cacheItem{e.Token.Subject, e.Minted.Truncate(time.Second), expires, e.Sealed})

		left, stored := "expired", "file"
		if remaining := time.Until(expires); remaining > 0 {
			left = remaining.Round(time.Second).String()
		}
		if e.Sealed {
			stored = "keyring"
		}
		rows = append(rows, []string{expires.Format(time.RFC3339), left, stored, e.Token.Subject})
	}
	text := table(rows)
	if len(items) == 0 {
		text = "Nothing is cached in " + dir + ".\n"
	}
	return writeReport(a.stdout, format, cacheListing{dir, items}, text)
}

type cacheClearing struct {
	Dir     string `json:"dir"`
	Removed int    `json:"removed"`
}

func (a *app) clearCache(ctx context.Context, dir, format string) error {
	removed, err := plugin.ClearCache(ctx, dir)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Entries removed from %s: %d\n", dir, removed)
	return writeReport(a.stdout, format, cacheClearing{dir, removed}, text)
}
