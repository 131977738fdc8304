package gcpconfig

import (
	"cmp"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
)

// ProviderAudience returns the name by which Google's Security Token Service knows
// a workload identity provider, or "" if provider is not the name of one.
func ProviderAudience(provider string) string {
	const host = "//iam.googleapis.com/"
	name := strings.TrimPrefix(strings.TrimPrefix(provider, "https:"), host)
	p := strings.Split(name, "/")
	if len(p) != 8 || p[0] != "projects" || p[2] != "locations" || p[4] != "workloadIdentityPools" || p[6] != "providers" ||
		strings.Trim(p[1], "0123456789") != "" || strings.Contains(name+"/", "//") || !gcpapi.IsWord(name) {
		return ""
	}
	return host + name
}

func (s *Resolved) useOIDC() error {
	audience := ProviderAudience(s.Config.WorkloadIdentityProvider)
	// Unless a provider lists audiences of its own, it accepts its URL.
	job, err := oidc.Load(s.Config.OIDC, cmp.Or(s.Config.OIDCAudience, "https:"+audience), s.Env)
	if err != nil {
		return err
	}
	s.Root, s.Description, s.Reason = Exchange{Audience: audience, Job: job}, "the federation from "+job.String(), "that OIDC source was asked for"
	return nil
}
