package creds

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// TokenLifetime is the longest that a token lasts from its signing.
const TokenLifetime = 15 * time.Minute

const (
	tokenPrefix = "k8s-aws-v1."

	// The cluster adds this header with its own name, so the signature fits no other.
	clusterHeader = "x-k8s-aws-id"

	// The cluster requires X-Amz-Expires, but neither it nor STS enforces it: both
	// accept a token for TokenLifetime from its signing.
	tokenQuery = "Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60"

	// The cluster refuses a longer token.
	maxTokenSize = 4096

	emptyBodySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// presign ignores configured endpoints: the cluster calls only public STS hosts.
func presign(ctx context.Context, keys aws.Credentials, cluster string, n awsconfig.Network, at time.Time) (string, error) {
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{
		Region:       &n.Region,
		UseFIPS:      &n.FIPS,
		UseDualStack: &n.DualStack,
	})
	if err != nil {
		return "", token.ErrConfig.Errorf("region %s has no such STS endpoint: %w", n.Region, err).
			WithRemedy("check the region, and the FIPS and dual-stack settings")
	}
	req := &http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: "https", Host: endpoint.URI.Host, Path: "/", RawQuery: tokenQuery},
		Header: http.Header{},
	}
	req.Header.Set(clusterHeader, cluster)
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, keys, req, emptyBodySHA256, "sts", awsapi.RegionalName(n.Region), at)
	if err != nil {
		return "", token.ErrConfig.Errorf("cannot sign the token: %w", err).WithRemedy("check the credentials")
	}

	value := tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(signed))
	if len(value) > maxTokenSize {
		return "", token.ErrConfig.Errorf("the token would be %d bytes, and EKS accepts at most %d: the session token alone has %d", len(value), maxTokenSize, len(keys.SessionToken)).
			WithRemedy("use a session with fewer tags or a smaller policy, or assume another role on top of it")
	}
	return value, nil
}

// accessKeyIDOf returns the access key ID in a token, or "".
func accessKeyIDOf(value string) string {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(value, tokenPrefix))
	if err != nil {
		return ""
	}
	u, err := url.Parse(string(decoded))
	if err != nil {
		return ""
	}
	id, _, _ := strings.Cut(u.Query().Get("X-Amz-Credential"), "/")
	return id
}
