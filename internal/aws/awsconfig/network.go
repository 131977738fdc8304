package awsconfig

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/partition"
)

// GlobalRegion selects the STS host that belongs to no region.
const GlobalRegion = partition.GlobalRegion

func (r *resolver) network(region string, p profile) (Network, error) {
	if region == "" {
		named := r.variable("AWS_REGION", "AWS_DEFAULT_REGION").or(p.get("region"))
		if err := checkRegion(named); err != nil {
			return Network{}, err
		}
		region = named.text
	}
	endpoints, err := r.endpoints(p)
	return Network{
		Region:    region,
		FIPS:      r.variableOrSetting(p, "use_fips_endpoint").isTrue(),
		DualStack: r.variableOrSetting(p, "use_dualstack_endpoint").isTrue(),
		CABundle:  r.env.ExpandHome(r.variableOrSetting(p, "ca_bundle").text),
		Endpoints: endpoints,
	}, err
}

// variableOrSetting returns a profile's setting, unless the variable AWS_<NAME> overrides it.
func (r *resolver) variableOrSetting(p profile, name string) setting {
	return r.variable("AWS_" + strings.ToUpper(name)).or(p.get(name))
}

func (r *resolver) endpoints(p profile) (e Endpoints, err error) {
	if r.variableOrSetting(p, "ignore_configured_endpoint_urls").isTrue() {
		return e, nil
	}
	var services section
	if name := p.get("services"); name.text != "" {
		if services, err = r.files.named("services", name); err != nil {
			return e, err
		}
	}
	for _, service := range []struct {
		url               *string
		variable, setting string
	}{
		{&e.STS, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"},
		{&e.SSO, "AWS_ENDPOINT_URL_SSO", "sso.endpoint_url"},
		{&e.SSOOIDC, "AWS_ENDPOINT_URL_SSO_OIDC", "sso_oidc.endpoint_url"},
		{&e.Signin, "AWS_ENDPOINT_URL_SIGNIN", "signin.endpoint_url"},
		{&e.EKS, "AWS_ENDPOINT_URL_EKS", "eks.endpoint_url"},
	} {
		endpoint := r.variable(service.variable, "AWS_ENDPOINT_URL").or(services.get(service.setting)).or(p.get("endpoint_url"))
		if *service.url, err = optionalURL(endpoint); err != nil {
			return e, err
		}
	}
	return e, nil
}

func checkRegion(s setting) error {
	if s.text != "" && !partition.IsRegion(s.text) {
		return s.errorf("is not the name of a region").WithRemedy("give one such as eu-west-1")
	}
	return nil
}
