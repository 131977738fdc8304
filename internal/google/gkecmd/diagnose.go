package gkecmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// otherLoginTimeout bounds a check that the sign-in does not depend on.
const otherLoginTimeout = 10 * time.Second

func (s snapshot) Describe() (description cloud.Description) {
	description.Summary, description.Notes = s.Description+", because "+s.Reason, s.Notes()
	for _, account := range s.Impersonate {
		description.Notes = append(description.Notes, "it then impersonates "+account)
	}
	for i, name := range gcpconfig.TerraformVariables(s.Env) {
		note := name + " is set but not used; to sign in as Terraform's Google provider does, pass --source terraform"
		if s.Login == gcpconfig.LoginTerraform {
			if i == 0 {
				continue
			}
			note = name + " is set but not used, by Terraform's Google provider either"
		}
		description.Notes, description.Warning = append(description.Notes, note), true
	}
	return description
}

// WrongIdentity compares gcloud's login with Application Default Credentials. It
// has to ask Google, since a user's ADC file does not name the account.
func (s snapshot) WrongIdentity(ctx context.Context, principal string) *cloud.Finding {
	if principal == "" || len(s.Impersonate) > 0 || (s.Login != gcpconfig.LoginGcloud && s.Login != gcpconfig.LoginADC) {
		return nil
	}
	other := gcpconfig.LoginADC
	if s.Login == gcpconfig.LoginADC {
		other = gcpconfig.LoginGcloud
	}
	src, err := config{gcpconfig.Config{Login: other}}.snapshot(cloud.Options{Env: s.Env, Files: s.opts.Files})
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(otherLoginTimeout, cmp.Or(s.opts.Timeout, otherLoginTimeout)))
	defer cancel()
	unused, err := src.Principal(ctx)
	if err != nil || unused.Name == principal {
		return nil
	}
	gcloud, adc := principal, unused.Name
	if other == gcpconfig.LoginGcloud {
		gcloud, adc = adc, gcloud
	}
	return &cloud.Finding{
		Cause:  fmt.Sprintf("gcloud and Application Default Credentials are different people (gcloud is %s, and ADC is %s)", gcloud, adc),
		Remedy: fmt.Sprintf("to sign in as %s, give the plugin --source %s", unused.Name, other),
	}
}

// Locate has nothing to ask for, since the flags of gke name no cluster.
func (s snapshot) Locate(context.Context) (token.Cluster, error) { return token.Cluster{}, nil }

// NeedsClock is true for a service account, whose key signs a dated JWT.
func (s snapshot) NeedsClock(principal string) bool {
	return principal == "" || strings.HasSuffix(principal, ".gserviceaccount.com")
}

func (s snapshot) GrantRemedy(principal string) string {
	return "have an administrator give " + principal + " an IAM role such as roles/container.developer, or bind a role to it in the cluster"
}

func (s snapshot) ExplainUnauthorized(_ context.Context, principal string, _ token.Cluster) cloud.Finding {
	return cloud.Finding{
		Cause:  "Google issued the token, so either the cluster does not know " + principal + ", or it does not take Google's tokens",
		Remedy: "check that the server is the GKE cluster that you mean; if it is, " + s.GrantRemedy(principal),
	}
}
