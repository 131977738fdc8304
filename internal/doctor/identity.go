package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// An EKS token is reused until a minute before it expires.
	warnSkew = time.Minute

	// From here on, clouds may refuse what was signed a moment ago.
	failSkew = 5 * time.Minute
)

func (c *checker) checkSource(_ context.Context, s *Step) (err error) {
	c.identity, err = c.session.Snapshot()
	if err != nil {
		return err
	}
	description := c.identity.Describe()
	s.Summary, s.Notes = description.Summary, description.Notes
	if description.Warning {
		s.Status = StatusWarning
	}
	return nil
}

func (c *checker) checkPrincipal(ctx context.Context, s *Step) (err error) {
	c.principal, err = c.identity.Principal(ctx)
	switch {
	case err != nil && c.principal.ClockSkew.Abs() >= failSkew:
		// The next step fails, with the remedy that has to come first.
		s.Status = StatusWarning
		s.summarize("unknown, most likely because of the clock: %v", err)
		return nil
	case errors.Is(err, token.ErrLogin), errors.Is(err, token.ErrDenied):
		c.wrongIdentity = c.identity.WrongIdentity(ctx, "")
		return c.withWrongIdentity(err)
	case err != nil:
		return err
	}
	s.summarize("%s", c.principal.Name)
	c.wrongIdentity = c.identity.WrongIdentity(ctx, c.principal.Name)
	if c.wrongIdentity != nil {
		s.warn("%s", c.wrongIdentity.Cause)
	}
	return nil
}

// withWrongIdentity adds a sign of the wrong identity, if there is one, to a
// denial. Until something is denied, such a sign is only a warning.
func (c *checker) withWrongIdentity(err error) error {
	denial, ok := errors.AsType[*token.Error](err)
	if c.wrongIdentity == nil || !ok {
		return err
	}
	return denial.Kind.Errorf("%s, so this may be the wrong identity: %w", c.wrongIdentity.Cause, err).
		WithRemedy("%s; otherwise, %s", c.wrongIdentity.Remedy, remedy.ForCLI(err))
}

func (c *checker) checkClock(_ context.Context, s *Step) error {
	const remedy = "set the clock, and turn on time synchronisation; a VM or WSL may have drifted while its host slept"
	skew, direction := c.principal.ClockSkew, "ahead of"
	if skew < 0 {
		skew, direction = -skew, "behind"
	}
	switch {
	case skew >= warnSkew && !c.identity.NeedsClock(c.principal.Name):
		s.warn("this sign-in works in spite of it, but others may not; %s", remedy)
	case skew >= failSkew:
		return token.ErrConfig.Errorf("this machine's clock is %.0f minutes %s the cloud's, so what it signs is refused, at once or early",
			skew.Minutes(), direction).WithRemedy(remedy)
	case skew <= 2*time.Second: // a Date header is no finer
		s.summarize("no skew was seen")
		return nil
	case skew >= warnSkew:
		s.warn("tokens may be refused near their end; %s", remedy)
	}
	s.summarize("%s %s the cloud's", skew.Round(time.Second), direction)
	return nil
}

// checkCache never fails, since the plugin works without a cache.
func (c *checker) checkCache(ctx context.Context, s *Step) error {
	dir := c.session.Dir
	if dir == "" {
		s.skip("there is no cache, so every command signs in again")
		return nil
	}
	if err := checkWritable(dir); err != nil {
		s.summarize("%s cannot be used, so every command signs in again", dir)
		s.warn("%v; make the directory yours, with mode 0700, or name another with --cache-dir", err)
		return nil
	}
	s.summarize("%s can be used; %s", dir, c.describeKeyring(ctx, s))
	if key, err := c.identity.Key(); err == nil && key.IsZero() {
		s.note("these credentials are not cached; %s", cloud.CacheOpaqueAdvice)
	}
	return nil
}

func checkWritable(dir string) error {
	if err := safefile.MakePrivateDir(dir); err != nil {
		return err
	}
	probe := filepath.Join(dir, "kube-cloud-auth-probe")
	defer os.Remove(probe)
	return os.WriteFile(probe, []byte("\n"), 0o600) // a full disk still makes empty files
}

func (c *checker) describeKeyring(ctx context.Context, s *Step) string {
	if c.session.Keyring == nil {
		return "the keyring is not used"
	}
	switch err := c.session.Keyring.Check(ctx); {
	case err == nil:
		return "the keyring answers"
	case c.inv.Common.Cache == execentry.CacheKeyring:
		s.warn("%v; unlock it, or use --cache auto", err)
		return "there is no keyring, so nothing is stored"
	default:
		return "private files are used in place of the keyring: " + err.Error()
	}
}
