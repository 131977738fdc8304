package awsconfig

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
)

// Clusters accept a token from any region of their partition.
const fallbackRegion = "us-east-1"

func (r *resolver) resolveNetwork(p profile) {
	region := r.Config.region(r.Cluster)
	if region == "" {
		named := r.variable("AWS_REGION", "AWS_DEFAULT_REGION").Or(p.get("region"))
		region = cmp.Or(r.asRegion(named), RegionOfServer(r.Config.Server))
	}
	caBundle := r.variableOrSetting(p, "ca_bundle")
	if !r.Config.GoSDKChain {
		caBundle = caBundle.Or(r.variable("REQUESTS_CA_BUNDLE"))
	}
	r.RegionGuessed = region == ""
	r.Network = Network{
		Region:    cmp.Or(region, fallbackRegion),
		FIPS:      isTrue(r.variableOrSetting(p, "use_fips_endpoint")),
		DualStack: isTrue(r.variableOrSetting(p, "use_dualstack_endpoint")),
		CABundle:  r.Env.ExpandHome(caBundle.Text),
		Endpoints: map[string]string{},
	}
	if isTrue(r.variableOrSetting(p, "ignore_configured_endpoint_urls")) {
		return
	}
	var services ini.Settings
	if name := p.get("services"); name.Text != "" {
		services = r.namedSection("services", name)
	}
	for _, service := range []string{"sts", "sso", "sso_oidc", "signin", "eks", "ssm"} {
		variable := r.variable("AWS_ENDPOINT_URL_"+strings.ToUpper(service), "AWS_ENDPOINT_URL")
		r.Network.Endpoints[service] = r.asURL(variable.Or(services.Get(service + ".endpoint_url")).Or(p.get("endpoint_url")))
	}
}

func (r *resolver) asURL(s ini.Setting) string {
	if s.Text != "" && !httpx.IsURL(s.Text) {
		r.fail(s.Errorf("is not an http or https URL").WithRemedy("write it as https://HOST"))
	}
	return s.Text
}

func (r *resolver) asRegion(s ini.Setting) string {
	if s.Text != "" && !IsRegion(s.Text) {
		r.fail(s.Errorf("is not the name of a region").WithRemedy("give one such as eu-west-1"))
	}
	return s.Text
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
