package gke

import (
	"cmp"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (c *Config) injections() int {
	n := 0
	for _, set := range [...]bool{c.TokenSource != nil, c.CredentialsJSON != nil, c.Federation != nil} {
		if set {
			n++
		}
	}
	return n
}

func (c *Config) validate() error {
	switch {
	case c.Login != LoginAuto && c.Login != LoginGcloud && c.Login != LoginADC && c.Login != LoginTerraform:
		return token.ErrConfig.Errorf("unknown source of Google credentials %q", c.Login).
			WithRemedy("use auto, gcloud, adc or terraform")
	case c.Account != "" && (c.Login == LoginADC || c.Login == LoginTerraform):
		return token.ErrConfig.Errorf("an account was given, but the source %s has no choice of account", c.Login).
			WithRemedy("remove Config.Account, or set Config.Login to gcloud")
	case c.Account != "" && !gcloud.IsAccount(c.Account):
		return token.ErrConfig.Errorf("%q is not the name of an account", c.Account).
			WithRemedy("use a name from: gcloud auth list")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a positive one, or zero for the default")
	}
	for _, url := range []string{c.Endpoints.Token, c.Endpoints.STS, c.Endpoints.IAMCredentials, c.Endpoints.Container} {
		if url != "" && !gcpapi.IsURL(url) {
			return token.ErrConfig.Errorf("one of the endpoints is not an http or https URL").WithRemedy("write it as https://HOST")
		}
	}
	for _, name := range c.Impersonate {
		if !credfile.IsServiceAccount(name) {
			return token.ErrConfig.Errorf("cannot impersonate %q, which is not the name of a service account", name).
				WithRemedy("give its email address, such as deploy@PROJECT.iam.gserviceaccount.com")
		}
	}
	return cmp.Or(c.validateInjection(), c.validateOIDC())
}

func (c *Config) validateOIDC() error {
	const form = "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID, with the project's number and not its ID"
	switch {
	case c.OIDC == "" && c.OIDCAudience == "" && c.WorkloadIdentityProvider == "":
		return nil
	case c.OIDC == "":
		return token.ErrConfig.Errorf("a provider or an audience was given, but no OIDC source").
			WithRemedy("set Config.OIDC to github, env:NAME or file:PATH")
	case c.injections() > 0 || c.Login != LoginAuto || c.Account != "":
		return token.ErrConfig.Errorf("an OIDC source was given, and another identity too").
			WithRemedy("remove Config.Login and Config.Account")
	case gcpconfig.ProviderAudience(c.WorkloadIdentityProvider) == "":
		return token.ErrConfig.Errorf("the name of the workload identity provider is missing or malformed").
			WithRemedy("set Config.WorkloadIdentityProvider to %s", form)
	}
	return oidc.Check(c.OIDC)
}

func (c *Config) validateInjection() error {
	switch {
	case c.InjectedOnly && c.TokenSource == nil && c.Federation == nil && len(c.CredentialsJSON) == 0:
		return token.ErrConfig.Errorf("only an injected identity is allowed, and none was given").
			WithRemedy("set TokenSource, CredentialsJSON or Federation, and check that it is not empty")
	case c.injections() > 1:
		return token.ErrConfig.Errorf("more than one identity was injected").
			WithRemedy("set only one of TokenSource, CredentialsJSON and Federation")
	case c.injections() == 1 && (c.Login != LoginAuto || c.Account != ""):
		return token.ErrConfig.Errorf("an identity was injected, and a login was chosen too").
			WithRemedy("leave Login and Account empty")
	case c.Federation != nil && (!gcpapi.IsWord(c.Federation.Audience) || c.Federation.Token == nil):
		return token.ErrConfig.Errorf("the federation is incomplete").WithRemedy("set its Audience and its Token")
	case len(c.CredentialsJSON) > credfile.MaxSize:
		return token.ErrConfig.Errorf("CredentialsJSON is larger than the limit of %s", safefile.FormatSize(credfile.MaxSize)).
			WithRemedy("check that it is the input you meant")
	}
	return nil
}
