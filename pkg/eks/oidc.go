package eks

import (
	"cmp"
	"context"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (c *Config) checkOIDC(roles []awsconfig.Role) error {
	switch {
	case c.OIDC == "" && c.OIDCAudience == "":
		return nil
	case c.OIDC == "":
		return token.ErrConfig.Errorf("an OIDC audience is given, but no OIDC source").
			WithRemedy("give Config.OIDC too")
	case c.Profile != "" || c.injected():
		return token.ErrConfig.Errorf("both an OIDC source and another identity are given").
			WithRemedy("give only one of Config.OIDC and Config.Profile")
	case len(roles) == 0:
		return token.ErrConfig.Errorf("the OIDC token has no role to be exchanged for").
			WithRemedy("give Config.RoleARNs")
	}
	return oidc.Check(c.OIDC)
}

func (s *Source) oidcSetup(opts awsconfig.Options, env environ.Env) (awsconfig.Setup, error) {
	audience := "sts.amazonaws.com"
	if strings.HasPrefix(s.roles[0].ARN, "arn:aws-cn:") {
		audience += ".cn"
	}
	job, err := oidc.Load(s.cfg.OIDC, cmp.Or(s.cfg.OIDCAudience, audience), env)
	if err != nil {
		return awsconfig.Setup{}, err
	}
	setup, err := awsconfig.ResolveNetwork(opts, env)
	setup.Root = awsconfig.WebIdentity{
		Role:     s.roles[0],
		Callback: func(ctx context.Context) (string, error) { return job.Token(ctx, s.cfg.HTTPClient) },
		CacheKey: job.Key().String(),
	}
	setup.Reason, setup.Roles = job.String()+" is given explicitly", s.roles[1:]
	return setup, err
}
