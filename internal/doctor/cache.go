package doctor

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// checkCache never fails, since the plugin works without a cache.
func (c *checker) checkCache(ctx context.Context, s *Step) error {
	dir := c.session.Dir()
	if dir == "" {
		s.skip("there is no cache, so every command signs in again")
		return nil
	}
	if err := checkWritable(dir); err != nil {
		s.summarize("%s cannot be used, so every command signs in again", dir)
		s.warn("%v; make the directory yours, with mode 0700, or name another with --cache-dir", err)
		return nil
	}
	s.summarize("%s %s; %s", dir, c.describeCached(ctx, dir), c.describeKeyring(ctx, s))
	if c.identity.NeedsCacheOpaque() {
		s.note("these credentials are not cached; %s", cloud.CacheOpaqueAdvice)
	}
	return nil
}

func checkWritable(dir string) error {
	if err := safefile.MakePrivateDir(dir); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, "doctor-*")
	if err != nil {
		return err
	}
	_, err = probe.WriteString("\n") // a full disk still makes empty files
	return errors.Join(err, probe.Close(), os.Remove(probe.Name()))
}

func (c *checker) describeCached(ctx context.Context, dir string) string {
	key, err := c.identity.Key()
	if err != nil || key.IsZero() {
		return "keeps no token for this identity without --cache-opaque"
	}
	entry, found, _ := cache.NewDir(dir).Load(ctx, key)
	if left := time.Until(entry.Token.Expiry); found && left > 0 {
		return "has a token for another " + left.Round(time.Second).String()
	}
	return "has no token yet"
}

func (c *checker) describeKeyring(ctx context.Context, s *Step) string {
	switch wanted, err := c.session.CheckKeyring(ctx); {
	case !wanted:
		return "the keyring is not used"
	case err == nil:
		return "the keyring answers"
	case c.inv.Common.Cache == execentry.CacheKeyring:
		s.warn("%v; unlock it, or use --cache auto", err)
		return "there is no keyring, so nothing is stored"
	default:
		return "private files are used in place of the keyring: " + err.Error()
	}
}
