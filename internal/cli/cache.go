package cli

import (
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) cacheCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cache", Short: "Show or clear what is cached"}
	cmd.AddCommand(a.cacheListCommand(), a.cacheClearCommand())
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

func (a *app) cacheListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show what is cached, for whom and until when, with no secrets",
		Example: "  kube-cloud-auth cache list -o json",
	}
	format := addOutputFlag(cmd)
	return a.onCacheDir(cmd, func(dir string) error {
		entries, err := cache.NewDir(dir).List(cmd.Context())
		if err != nil {
			return err
		}
		listing := cacheListing{Dir: dir, Entries: []cacheItem{}}
		for _, e := range entries {
			listing.Entries = append(listing.Entries, cacheItem{
				e.Token.Subject, e.Minted.Truncate(time.Second), e.Token.Expiry.Truncate(time.Second), e.Sealed,
			})
		}
		if *format == "json" {
			return writeJSON(a.stdout, listing)
		}
		return a.printCacheListing(listing)
	})
}

func (a *app) printCacheListing(listing cacheListing) error {
	if len(listing.Entries) == 0 {
		_, err := fmt.Fprintf(a.stdout, "Nothing is cached in %s.\n", listing.Dir)
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "EXPIRES\tLEFT\tSTORED\tFOR")
	for _, item := range listing.Entries {
		left, stored := "expired", "file"
		if remaining := time.Until(item.Expires); remaining > 0 {
			left = remaining.Round(time.Second).String()
		}
		if item.Sealed {
			stored = "keyring"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", item.Expires.Format(time.RFC3339), left, stored, oneline.Of(item.Subject))
	}
	return table.Flush()
}

type cacheClearing struct {
	Dir     string `json:"dir"`
	Removed int    `json:"removed"`
}

func (a *app) cacheClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "clear",
		Short:   "Remove our cached tokens and credentials, and nothing else",
		Example: "  kube-cloud-auth cache clear",
	}
	format := addOutputFlag(cmd)
	return a.onCacheDir(cmd, func(dir string) error {
		removed, err := plugin.ClearCache(cmd.Context(), dir)
		if err != nil {
			return err
		}
		if *format == "json" {
			return writeJSON(a.stdout, cacheClearing{dir, removed})
		}
		_, err = fmt.Fprintf(a.stdout, "Entries removed from %s: %d\n", dir, removed)
		return err
	})
}

// onCacheDir makes cmd take --cache-dir, and run on the directory.
func (a *app) onCacheDir(cmd *cobra.Command, run func(dir string) error) *cobra.Command {
	var flags execentry.Common
	flags.BindCacheDir(cmd.Flags())
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, err := plugin.CacheDir(flags.CacheDir, a.env)
		if err != nil {
			return err
		}
		if err := run(dir); err != nil {
			return token.ErrConfig.Errorf("%w", err).
				WithRemedy("make the directory yours, with mode 0700, or name another with --cache-dir")
		}
		return nil
	}
	return cmd
}
