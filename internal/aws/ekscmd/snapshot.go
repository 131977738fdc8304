package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// snapshot implements [cloud.Snapshot].
type snapshot struct {
	*creds.Snapshot
	flags config
	opts  cloud.Options
}

// at returns the same identity, with the credentials that it has, for another
// cluster or region. Either may be empty.
func (s *snapshot) at(cluster, region string) (*creds.Snapshot, error) {
	src, err := s.Source.For(cluster, region)
	if err != nil {
		return nil, err
	}
	return src.Snapshot(s.opts.Files)
}

func (s *snapshot) NeedsPrompt() bool {
	return slices.ContainsFunc(s.Roles, func(r awsconfig.Role) bool { return r.MFASerial != "" })
}

// NeedsCacheOpaque leaves out instance metadata, which is quick, and is also what
// a machine with no credentials at all falls back to.
func (s *snapshot) NeedsCacheOpaque() bool {
	switch s.Root.(type) {
	case awsconfig.Process, awsconfig.Container:
		return !s.opts.CacheOpaque && s.opts.Cache != execentry.CacheNone
	}
	return false
}

// StartSSM starts a Systems Manager session as the identity.
func (s *snapshot) StartSSM(ctx context.Context, target ssm.Target) (ssm.Session, error) {
	identity := s.Snapshot
	if region := awsconfig.RegionOfServer("https://" + target.Address); s.RegionGuessed && region != "" {
		var err error
		if identity, err = s.at("", region); err != nil {
			return ssm.Session{}, err
		}
	}
	api, keys, err := identity.Credentials(ctx)
	if err != nil {
		return ssm.Session{}, err
	}
	return ssm.Start(ctx, api, keys, target)
}

func (s *snapshot) Token(ctx context.Context) (token.Token, error) {
	t, err := s.Snapshot.Token(ctx)
	return t, s.explainPrompt(err)
}

func (s *snapshot) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	t, err := s.Snapshot.Renew(ctx, rejected)
	return t, s.explainPrompt(err)
}

// explainPrompt gives the command that caches the MFA session which this run
// could not prompt for.
func (s *snapshot) explainPrompt(err error) error {
	if !errors.Is(err, creds.ErrMFANeeded) {
		return err
	}
	if s.opts.Store == nil {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("run this from a terminal, or turn the cache on so that one code lasts the session")
	}
	key, _ := s.Key()
	// Only a profile's role asks for a code, so --role-arn and its external ID can stay out.
	// The profile and the files may come from the kubeconfig's env, which the user's shell lacks.
	flags, opaque := s.flags.withoutRoles(), key.IsZero()
	flags.Profile = cmp.Or(flags.Profile, s.opts.Env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE"))
	inv := cloud.Invocation{Config: flags, Common: execentry.Common{Cache: s.opts.Cache, CacheDir: s.opts.CacheDir, CacheOpaque: s.opts.CacheOpaque || opaque}}
	command := shellword.Command{Env: Cloud{}.Variables().Pin(s.opts.Env), Args: append([]string{string(execentry.Self)}, inv.Args()...), DiscardOutput: true}
	remedy := "run this once in a terminal: "
	if opaque {
		remedy = "add --cache-opaque to the exec entry, and " + remedy
	}
	return token.ErrLogin.Errorf("%w", err).WithRemedy("%s%s", remedy, command)
}
