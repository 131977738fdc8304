package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// An EKS token is reused until a minute before it expires.
	warnSkew = time.Minute

	// From here on, clouds may refuse what was signed a moment ago.
	failSkew = 5 * time.Minute
)

func (c *checker) checkSource(_ context.Context, s *Step) (err error) {
	if c.identity, err = c.session.Snapshot(); err != nil {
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
	if c.wrongIdentity = c.identity.WrongIdentity(ctx, c.principal.Name); c.wrongIdentity != nil {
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
		return token.ErrConfig.Errorf("this machine's clock is %s %s the cloud's, so what it signs is refused, at once or early",
			minutes(skew), direction).WithRemedy(remedy)
	case skew <= 2*time.Second: // a Date header is no finer
		s.summarize("no skew was seen")
		return nil
	case skew >= warnSkew:
		s.warn("tokens may be refused near their end; %s", remedy)
	}
	s.summarize("%s %s the cloud's", skew.Round(time.Second), direction)
	return nil
}

func minutes(d time.Duration) string { return fmt.Sprintf("%.0f minutes", d.Minutes()) }
