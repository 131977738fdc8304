package doctor

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// checkCache never fails, since the plugin works without a cache.
func (e *exam) checkCache(ctx context.Context, s *Step) error {
	dir := e.session.Dir()
	if dir == "" {
		s.skip("there is no cache, so every command signs in anew")
		return nil
	}
	if err := checkWritable(dir); err != nil {
		s.say("%s cannot be used, so every command signs in anew", dir)
		s.warn("%v; make the directory yours, with mode 0700, or name another with --cache-dir", err)
		return nil
	}
	s.say("%s %s; %s", dir, e.describeCached(ctx, dir), e.describeKeyring(ctx, s))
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

func (e *exam) describeCached(ctx context.Context, dir string) string {
	key, err := e.cloud.Key()
	if err != nil || key.IsZero() {
		return "keeps no token for this identity without --cache-opaque"
	}
	entry, found, _ := cache.NewDir(dir).Load(ctx, key)
	if left := time.Until(entry.Token.Expiry); found && left > 0 {
		return "has a token for another " + left.Round(time.Second).String()
	}
	return "has no token yet"
}

func (e *exam) describeKeyring(ctx context.Context, s *Step) string {
	switch wanted, err := e.session.CheckKeyring(ctx); {
	case !wanted:
		return "the keyring is not used"
	case err == nil:
		return "the keyring answers"
	case e.inv.Common.Cache == execentry.CacheKeyring:
		s.warn("%v; unlock it, or use --cache auto", err)
		return "there is no keyring, so nothing is stored"
	default:
		return "private files stand in for the keyring: " + err.Error()
	}
}
