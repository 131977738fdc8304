package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// An EKS token is reused until a minute before it expires.
	warnSkew = time.Minute

	// From here on, clouds may refuse what was signed a moment ago.
	failSkew = 5 * time.Minute
)

var errNoSuchCluster = errors.New("the cloud has no cluster")

// A cloud is a source, and what doctor knows about its kind of cluster.
type cloud interface {
	token.Source
	Principal(ctx context.Context) (token.Principal, error)

	// describe says, offline, which credentials won and why.
	describe(s *Step) error

	// findMixUp returns nil unless the user may well have meant another identity.
	// The principal is empty if the cloud refused to name one.
	findMixUp(ctx context.Context, principal string) *mixUp

	// locate asks the cloud where the cluster is. Its error may be errNoSuchCluster.
	locate(ctx context.Context) (token.Cluster, error)

	// explainRejection says why the cluster answered 401.
	explainRejection(ctx context.Context, principal string, at *target) rejection

	// needsClock reports whether signing in may depend on this machine's time.
	needsClock(principal string) bool

	// grant says how to give principal rights in a cluster.
	grant(principal string) string
}

// A mixUp is a reason to think that the wrong identity is signing in. It is only
// a warning until the cluster refuses that identity.
type mixUp struct{ cause, remedy string }

// A rejection is a reason for a 401.
type rejection struct {
	cause, remedy string
	anyIdentity   bool // it would have happened whoever had signed in
}

func (e *exam) checkSource(_ context.Context, s *Step) (err error) {
	if e.inv.Cloud == execentry.CloudEKS {
		cfg := e.session.EKSConfig()
		cfg.Helpers = e.trust.helpers(cfg.Helpers)
		e.cloud, err = newEKS(cfg)
	} else {
		cfg := e.session.GKEConfig()
		cfg.Helpers = e.trust.helpers(cfg.Helpers)
		e.cloud, err = newGKE(cfg)
	}
	if err != nil {
		return err
	}
	return e.cloud.describe(s)
}

func (e *exam) checkPrincipal(ctx context.Context, s *Step) (err error) {
	e.principal, err = e.cloud.Principal(ctx)
	switch {
	case err != nil && e.principal.ClockSkew.Abs() >= failSkew:
		// The next step fails, with the remedy that has to come first.
		s.Status = StatusWarning
		s.say("unknown, most likely because of the clock: %v", err)
		return nil
	case errors.Is(err, errors.ErrUnsupported) && len(e.trust.steering) > 0:
		return e.trust.errHelperWithheld(err)
	case errors.Is(err, token.ErrLogin), errors.Is(err, token.ErrDenied):
		return e.cloud.findMixUp(ctx, "").addTo(err)
	case err != nil:
		return err
	}
	s.say("%s", e.principal.Name)
	if e.mixUp = e.cloud.findMixUp(ctx, e.principal.Name); e.mixUp != nil {
		s.warn("%s", e.mixUp.cause)
	}
	return nil
}

// addTo puts the mix-up, if there is one, into a refusal.
func (m *mixUp) addTo(err error) error {
	refusal, ok := errors.AsType[*token.Error](err)
	if m == nil || !ok {
		return err
	}
	return refusal.Kind.Errorf("%s, so this may be the wrong identity: %w", m.cause, err).
		WithRemedy("%s; otherwise, %s", m.remedy, token.Remedy(err))
}

func (e *exam) checkClock(_ context.Context, s *Step) error {
	const remedy = "set the clock, and turn on time synchronisation; a VM or WSL may have drifted while its host slept"
	skew, direction := e.principal.ClockSkew, "ahead of"
	if skew < 0 {
		skew, direction = -skew, "behind"
	}
	switch {
	case skew >= warnSkew && !e.cloud.needsClock(e.principal.Name):
		s.warn("this sign-in works in spite of it, but others may not; %s", remedy)
	case skew >= failSkew:
		return token.ErrConfig.Errorf("this machine's clock is %s %s the cloud's, so what it signs is refused, at once or early",
			minutes(skew), direction).WithRemedy(remedy)
	case skew <= 2*time.Second: // a Date header is no finer
		s.say("no skew was seen")
		return nil
	case skew >= warnSkew:
		s.warn("tokens may be refused near their end; %s", remedy)
	}
	s.say("%s %s the cloud's", skew.Round(time.Second), direction)
	return nil
}

func minutes(d time.Duration) string { return fmt.Sprintf("%.0f minutes", d.Minutes()) }
