package gke

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// otherLoginTimeout bounds a check that the sign-in does not depend on.
const otherLoginTimeout = 10 * time.Second

type diagnosis struct {
	*gke.Source
	req    cloud.Request
	cfg    gke.Config
	origin gke.Origin
}

// Diagnose implements [cloud.Provider].
func (Provider) Diagnose(req cloud.Request) (cloud.Diagnosis, error) {
	cfg := Config(req)
	src, err := gke.New(cfg)
	return &diagnosis{Source: src, req: req, cfg: cfg}, err
}

func (d *diagnosis) Describe() (description cloud.Description, err error) {
	d.origin, err = d.Origin()
	description.Summary, description.Notes = d.origin.Source+", because "+d.origin.Reason, d.origin.Notes
	for _, account := range d.origin.Impersonate {
		description.Notes = append(description.Notes, "it then impersonates "+account)
	}
	for i, name := range gcpconfig.TerraformVariables(d.cfg.Env) {
		note := name + " is set but not used; to sign in as Terraform's Google provider does, pass --source terraform"
		if d.cfg.Login == gke.LoginTerraform {
			if i == 0 {
				continue
			}
			note = name + " is set but not used, by Terraform's Google provider either"
		}
		description.Notes, description.Warning = append(description.Notes, note), true
	}
	return description, err
}

// WrongIdentity compares gcloud's login with Application Default Credentials. It
// has to ask Google, since a user's ADC file does not name the account.
func (d *diagnosis) WrongIdentity(ctx context.Context, principal string) *cloud.Finding {
	if principal == "" || len(d.origin.Impersonate) > 0 || (d.origin.Login != gke.LoginGcloud && d.origin.Login != gke.LoginADC) {
		return nil
	}
	other := gke.LoginADC
	if d.origin.Login == gke.LoginADC {
		other = gke.LoginGcloud
	}
	src, err := gke.New(gke.Config{Login: other, Env: d.cfg.Env})
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(otherLoginTimeout, cmp.Or(d.cfg.Timeout, otherLoginTimeout)))
	defer cancel()
	unused, err := src.Principal(ctx)
	if err != nil || unused.Name == principal {
		return nil
	}
	gcloud, adc := principal, unused.Name
	if other == gke.LoginGcloud {
		gcloud, adc = adc, gcloud
	}
	return &cloud.Finding{
		Cause:  fmt.Sprintf("gcloud and Application Default Credentials are different people (gcloud is %s, and ADC is %s)", gcloud, adc),
		Remedy: fmt.Sprintf("to sign in as %s, give the plugin --source %s", unused.Name, other),
	}
}

// Locate has nothing to ask for, since the flags of gke name no cluster.
func (d *diagnosis) Locate(context.Context) (token.Cluster, error) { return token.Cluster{}, nil }

// NeedsClock is true for a service account, whose key signs a dated JWT.
func (d *diagnosis) NeedsClock(principal string) bool {
	return principal == "" || strings.HasSuffix(principal, ".gserviceaccount.com")
}

func (d *diagnosis) GrantRemedy(principal string) string {
	return "have an administrator give " + principal + " an IAM role such as roles/container.developer, or bind a role to it in the cluster"
}

func (d *diagnosis) ExplainUnauthorized(_ context.Context, principal string, _ token.Cluster) cloud.Finding {
	return cloud.Finding{
		Cause:  "Google issued the token, so either the cluster does not know " + principal + ", or it does not take Google's tokens",
		Remedy: "check that the server is the GKE cluster that you mean; if it is, " + d.GrantRemedy(principal),
	}
}
