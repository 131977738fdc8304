package inspect

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
)

// isPublicSTS reports whether the verifier of some partition accepts host. Like
// the verifier, it asks the SDK which hosts the region in the name has.
func isPublicSTS(host string) bool {
	if host == "sts.amazonaws.com" {
		return true
	}
	parts := strings.SplitN(host, ".", 3)
	if len(parts) < 3 || !awsconfig.IsRegion(parts[1]) {
		return false
	}
	if _, inTokens := awsconfig.IsDomain(parts[2]); !inTokens {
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
