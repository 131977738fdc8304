package inspect

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// isPublicSTS reports whether the verifier of some partition accepts host. Like
// the verifier, it asks the SDK which hosts the region in the name has.
func isPublicSTS(host string) bool {
	if host == "sts.amazonaws.com" {
		return true
	}
	parts := strings.SplitN(host, ".", 3)
	if len(parts) < 3 || !isPartitionDomain(parts[2]) || !isRegion(parts[1]) {
		return false
	}
	resolver := sts.NewDefaultEndpointResolverV2()
	for _, fips := range []bool{false, true} {
		for _, dualStack := range []bool{false, true} {
			endpoint, err := resolver.ResolveEndpoint(context.Background(),
				sts.EndpointParameters{Region: &parts[1], UseFIPS: &fips, UseDualStack: &dualStack})
			if err == nil && endpoint.URI.Host == host {
				return true
			}
		}
	}
	return false
}

func isRegion(name string) bool {
	return label(name, maxHost) == name && strings.Trim(name, "-") == name && !strings.ContainsAny(name, "_:")
}

func isPartitionDomain(domain string) bool {
	switch domain {
	case "amazonaws.com", "api.aws",
		"amazonaws.com.cn", "api.amazonwebservices.com.cn",
		"amazonaws.eu", "api.amazonwebservices.eu",
		"c2s.ic.gov", "sc2s.sgov.gov", "cloud.adc-e.uk", "csp.hci.ic.gov":
		return true
	}
	return false
}
