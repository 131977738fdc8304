package ssm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// post makes one call of the API, and fails with the error types of the SDK's
// clients. The SDK's own ssm client would add 0.7 MB to the binary for two calls.
func post[Input any](ctx context.Context, cfg aws.Config, s Session, operation string, input Input) ([]byte, error) {
	body, _ := json.Marshal(input) // plain fields cannot fail
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonSSM."+operation)
	digest := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(ctx, s.Keys, req, hex.EncodeToString(digest[:]), "ssm", s.Region, time.Now()); err != nil {
		return nil, err
	}
	resp, err := cfg.HTTPClient.Do(req)
	if err != nil {
		return nil, &smithyhttp.RequestSendError{Err: err}
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return io.ReadAll(resp.Body)
	}
	var failure struct {
		Type    string `json:"__type"` // [NAMESPACE#]CODE[:URL]
		Message string
	}
	_ = json.NewDecoder(resp.Body).Decode(&failure) // without a code, the status is reported
	code, _, _ := strings.Cut(cmp.Or(resp.Header.Get("X-Amzn-Errortype"), failure.Type), ":")
	return nil, &smithyhttp.ResponseError{
		Response: &smithyhttp.Response{Response: resp},
		Err:      &smithy.GenericAPIError{Code: code[strings.IndexByte(code, '#')+1:], Message: failure.Message},
	}
}

// endpoint takes the partition's domain from STS's resolver. The two services
// name their hosts alike, FIPS and dual-stack ones included.
func endpoint(ctx context.Context, n awsconfig.Network) (string, error) {
	if n.SSMEndpoint != "" {
		return n.SSMEndpoint, nil
	}
	resolved, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx,
		sts.EndpointParameters{Region: new(awsapi.RegionalName(n.Region)), UseFIPS: &n.FIPS, UseDualStack: &n.DualStack})
	if err != nil {
		return "", token.ErrConfig.Errorf("region %s has no such endpoint: %w", n.Region, err).WithRemedy("set AWS_ENDPOINT_URL_SSM")
	}
	return "https://ssm" + strings.TrimPrefix(resolved.URI.Host, "sts"), nil
}
