package awsconfig

import (
	"cmp"
	"strings"
)

func (r *resolver) resolveNetwork(p profile) error {
	var named setting
	if r.cfg.Region == "" {
		named = r.variable("AWS_REGION", "AWS_DEFAULT_REGION").or(p.get("region"))
	}
	region := cmp.Or(r.cfg.Region, named.text)
	if region == "" {
		region = RegionOfServer(r.cfg.Server)
	}
	caBundle := r.variableOrSetting(p, "ca_bundle")
	if !r.cfg.GoSDKChain {
		caBundle = caBundle.or(r.variable("REQUESTS_CA_BUNDLE"))
	}
	r.result.RegionGuessed = region == ""
	r.result.Network = Network{
		Region:    cmp.Or(region, fallbackRegion),
		FIPS:      r.variableOrSetting(p, "use_fips_endpoint").isTrue(),
		DualStack: r.variableOrSetting(p, "use_dualstack_endpoint").isTrue(),
		CABundle:  r.env.ExpandHome(caBundle.text),
	}
	return cmp.Or(checkRegion(named), r.endpoints(p, &r.result.Network))
}

// variableOrSetting returns a profile's setting, unless the variable AWS_<NAME> overrides it.
func (r *resolver) variableOrSetting(p profile, name string) setting {
	return r.variable("AWS_" + strings.ToUpper(name)).or(p.get(name))
}

func (r *resolver) endpoints(p profile, n *Network) (err error) {
	if r.variableOrSetting(p, "ignore_configured_endpoint_urls").isTrue() {
		return nil
	}
	var services section
	if name := p.get("services"); name.text != "" {
		if services, err = r.files.named("services", name); err != nil {
			return err
		}
	}
	for _, service := range []struct {
		url               *string
		variable, setting string
	}{
		{&n.Endpoints.STS, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"},
		{&n.Endpoints.SSO, "AWS_ENDPOINT_URL_SSO", "sso.endpoint_url"},
		{&n.Endpoints.SSOOIDC, "AWS_ENDPOINT_URL_SSO_OIDC", "sso_oidc.endpoint_url"},
		{&n.Endpoints.Signin, "AWS_ENDPOINT_URL_SIGNIN", "signin.endpoint_url"},
		{&n.Endpoints.EKS, "AWS_ENDPOINT_URL_EKS", "eks.endpoint_url"},
		{&n.SSMEndpoint, "AWS_ENDPOINT_URL_SSM", "ssm.endpoint_url"},
	} {
		endpoint := r.variable(service.variable, "AWS_ENDPOINT_URL").or(services.get(service.setting)).or(p.get("endpoint_url"))
		if *service.url, err = optionalURL(endpoint); err != nil {
			return err
		}
	}
	return nil
}

func checkEndpoints(e Endpoints) error {
	for _, each := range []struct{ service, url string }{{"STS", e.STS}, {"SSO", e.SSO}, {"SSO OIDC", e.SSOOIDC}, {"sign-in", e.Signin}, {"EKS", e.EKS}} {
		if _, err := optionalURL(setting{name: "the " + each.service + " endpoint", text: each.url}); err != nil {
			return err
		}
	}
	return nil
}

func checkRegion(s setting) error {
	if s.text != "" && !IsRegion(s.text) {
		return s.errorf("is not the name of a region").WithRemedy("give one such as eu-west-1")
	}
	return nil
}
