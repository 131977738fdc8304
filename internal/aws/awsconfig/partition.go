package awsconfig

import (
	"net/url"
	"strings"
)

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
