package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// otherLoginTimeout bounds a check that the sign-in does not depend on.
const otherLoginTimeout = 10 * time.Second

type gkeCloud struct {
	*gke.Source
	cfg    gke.Config
	origin gke.Origin
}

func newGKE(cfg gke.Config) (cloud, error) {
	src, err := gke.New(cfg)
	return &gkeCloud{Source: src, cfg: cfg}, err
}

func (c *gkeCloud) describe(s *Step) (err error) {
	if c.origin, err = c.Origin(); err != nil {
		return err
	}
	s.say("%s, because %s", c.origin.Source, c.origin.Reason)
	s.Notes = c.origin.Notes
	for _, account := range c.origin.Impersonate {
		s.note("it then impersonates %s", account)
	}
	return nil
}

// findMixUp asks Google whose the login that is not in use is, since a person's
// Application Default Credentials do not say.
func (c *gkeCloud) findMixUp(ctx context.Context, principal string) *mixUp {
	if principal == "" || len(c.origin.Impersonate) > 0 {
		return nil
	}
	other := gke.LoginADC
	if c.origin.Login == gke.LoginADC {
		other = gke.LoginGcloud
	}
	src, err := gke.New(gke.Config{Login: other, Env: c.cfg.Env})
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(otherLoginTimeout, cmp.Or(c.cfg.Timeout, otherLoginTimeout)))
	defer cancel()
	unused, err := src.Principal(ctx)
	if err != nil || unused.Name == principal {
		return nil
	}
	gcloud, adc := principal, unused.Name
	if other == gke.LoginGcloud {
		gcloud, adc = adc, gcloud
	}
	return &mixUp{
		cause:  fmt.Sprintf("gcloud and Application Default Credentials are different people (gcloud is %s, and ADC is %s)", gcloud, adc),
		remedy: fmt.Sprintf("to sign in as %s, give the plugin --source %s", unused.Name, other),
	}
}

// locate has nothing to ask for, since the flags of gke name no cluster.
func (c *gkeCloud) locate(context.Context) (token.Cluster, error) { return token.Cluster{}, nil }

// A service account may sign in with a key. A person's login signs nothing.
func (c *gkeCloud) needsClock(principal string) bool {
	return principal == "" || strings.HasSuffix(principal, ".gserviceaccount.com")
}

func (c *gkeCloud) grant(principal string) string {
	return "have an administrator give " + principal + " an IAM role such as roles/container.developer, or bind a role to it in the cluster"
}

func (c *gkeCloud) explainRejection(_ context.Context, principal string, _ *target) rejection {
	return rejection{
		cause:  "Google issued the token, so either the cluster does not know " + principal + ", or it does not take Google's tokens",
		remedy: "check that the server is the GKE cluster that you mean; if it is, " + c.grant(principal),
	}
}
