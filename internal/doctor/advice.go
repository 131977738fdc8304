package doctor

import (
	"cmp"
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// withOtherEndpoint adds the cloud's advice to the remedy for a server that
// cannot be reached.
func (c *checker) withOtherEndpoint(ctx context.Context, err error) error {
	advisor, ok := c.cloud.(cloud.EndpointAdvisor)
	if !ok || !errors.Is(err, token.ErrUnreachable) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	advice := advisor.OtherEndpoint(ctx, token.Cluster{Name: c.target.entryName, Server: c.target.Host})
	if advice == "" {
		return err
	}
	return token.ErrUnreachable.Errorf("%w", err).WithRemedy("%s; or %s", token.Remedy(err), advice)
}

func (c *checker) forbiddenRemedy() (remedy string) {
	if advisor, ok := c.cloud.(cloud.EndpointAdvisor); ok {
		remedy = advisor.ForbiddenRemedy(c.principal.Name, c.target.Host)
	}
	return cmp.Or(remedy, c.cloud.GrantRemedy(c.principal.Name))
}
