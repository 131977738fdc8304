package awsconfig

import (
	"cmp"
	"net/url"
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
		Endpoints: map[string]string{},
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
	for _, service := range []string{"sts", "sso", "sso_oidc", "signin", "eks", "ssm"} {
		variable := r.variable("AWS_ENDPOINT_URL_"+strings.ToUpper(service), "AWS_ENDPOINT_URL")
		endpoint := variable.or(services.get(service + ".endpoint_url")).or(p.get("endpoint_url"))
		if n.Endpoints[service], err = optionalURL(endpoint); err != nil {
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

// GlobalRegion selects the STS host that belongs to no region.
const GlobalRegion = "aws-global"

// IsRegion reports whether name has the form of a region, which makes it safe in
// a host name. Regions are added too often for a list.
func IsRegion(name string) bool {
	const letters, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	prefix := strings.TrimRight(name, digits)
	return name == GlobalRegion || len(name) < 64 && prefix != name && strings.Trim(prefix, letters+"-") == "" &&
		strings.Count(prefix, "-") >= 2 && prefix[0] != '-' && strings.HasSuffix(prefix, "-")
}

// IsDomain reports whether domain is a partition's, and whether clusters accept
// tokens for the STS hosts under it.
func IsDomain(domain string) (known, inTokens bool) {
	switch domain {
	case "amazonaws.com", "api.aws", "amazonaws.com.cn", "api.amazonwebservices.com.cn", "amazonaws.eu", "api.amazonwebservices.eu",
		"c2s.ic.gov", "sc2s.sgov.gov", "cloud.adc-e.uk", "csp.hci.ic.gov":
		return true, true
	case "api.aws.ic.gov", "api.aws.scloud", "api.cloud-aws.adc-e.uk", "api.aws.hci.ic.gov":
		return true, false
	}
	return false, false
}

// RegionOfServer returns the region in the URL of an EKS API server, such as
// https://ID.gr7.REGION.eks.amazonaws.com or https://ID.gr7.REGION.api.aws, or "".
func RegionOfServer(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	for label, rest := "", strings.ToLower(strings.TrimSuffix(u.Hostname(), ".")); rest != ""; {
		label, rest, _ = strings.Cut(rest, ".")
		domain, isEKS := strings.CutPrefix(rest, "eks.")
		if known, _ := IsDomain(domain); known && IsRegion(label) && (isEKS || strings.HasPrefix(domain, "api.")) {
			return label
		}
	}
	return ""
}

// PartitionOf returns the name of region's partition and its regions, or "" for one of the
// isolated partitions. To ask AWS for them would need EC2's client and a permission.
func PartitionOf(region string) (name string, regions []string) {
	switch {
	case strings.Contains(region, "-iso"):
		return "", nil
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn", []string{"cn-north-1", "cn-northwest-1"}
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov", []string{"us-gov-east-1", "us-gov-west-1"}
	case strings.HasPrefix(region, "eusc-"):
		return "aws-eusc", []string{"eusc-de-east-1"}
	}
	return "aws", strings.Fields(`af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3
		ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5
		ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1
		eu-south-2 eu-west-1 eu-west-2 eu-west-3 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1
		sa-west-1 us-east-1 us-east-2 us-west-1 us-west-2`)
}
