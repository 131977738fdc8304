// Package ssm forwards connections through an instance with AWS Systems Manager.
// It starts and ends the session, and AWS's session-manager-plugin carries the data.
package ssm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// DefaultDocument is AWS's document for forwarding to another host.
const DefaultDocument = "AWS-StartPortForwardingSessionToRemoteHost"

// A Target says what a session leads to.
type Target struct {
	Instance string
	Document string
	Address  string // host and port, as the instance sees them
}

// A Session has been started, and has no data channel yet. It holds secrets.
type Session struct {
	Target
	Region, Endpoint string
	CABundle         string
	Keys             aws.Credentials
	Request          startRequest
	Response         startResponse
}

type startRequest struct {
	Target       string
	DocumentName string
	Parameters   map[string][]string `json:",omitempty"`
}

type startResponse struct {
	ID         string `json:"SessionId"`
	StreamURL  string `json:"StreamUrl"`
	TokenValue string
}

// Start calls StartSession with keys. Its errors are of kind [token.ErrTunnel],
// except that expired keys stay a [token.ErrLogin].
func Start(ctx context.Context, api *awsapi.Client, keys aws.Credentials, target Target) (Session, error) {
	host, port, _ := net.SplitHostPort(target.Address)
	s := Session{
		Target: target, Region: awsapi.RegionalName(api.Network.Region), Keys: keys,
		CABundle: api.Env.Abs(api.Network.CABundle), // the tunnel runs in another directory
		Request:  startRequest{target.Instance, target.Document, map[string][]string{"host": {host}, "portNumber": {port}}},
	}
	var err error
	if s.Endpoint, err = endpoint(ctx, api.Network); err != nil {
		return Session{}, err
	}
	call := awsapi.Call{
		Action:    "start a session on " + target.Instance,
		Denied:    "allow this identity ssm:StartSession on the instance and on the document " + target.Document,
		Secrets:   awsapi.Secrets(keys),
		SingleUse: true, // an abandoned attempt leaves a session open
	}
	start := func(ctx context.Context, cfg aws.Config) (startResponse, error) {
		body, err := post(ctx, cfg, s, "StartSession", s.Request)
		var r startResponse
		if err == nil && (json.Unmarshal(body, &r) != nil || r.ID == "" || r.StreamURL == "" || r.TokenValue == "") {
			err = awsapi.ErrBadReply
		}
		return r, err
	}
	s.Response, err = awsapi.Do(ctx, api, call, start)
	if code := awsapi.Code(err); target.Document != DefaultDocument && (code == "InvalidParameters" || code == "ValidationException") {
		// A team's own document may fix the host and port, and then takes no parameters.
		s.Request.Parameters = nil
		s.Response, err = awsapi.Do(ctx, api, call, start)
	}
	if err != nil {
		return Session{}, s.explain(err)
	}
	return s, nil
}

func (s Session) explain(err error) error {
	failed := token.ErrTunnel.Errorf("%w", err)
	switch code := awsapi.Code(err); {
	case errors.Is(err, token.ErrLogin), errors.Is(err, context.Canceled):
		return err
	case code == "TargetNotConnected":
		return failed.WithRemedy("check that %s is running in %s, in this identity's account, and that Systems Manager lists its agent as online", s.Instance, s.Region)
	case code == "InvalidDocument", code == "InvalidParameters":
		return failed.WithRemedy("check --ssm-document: it must exist in %s, and take either host and portNumber or no parameters", s.Region)
	case code == "ValidationException", code == "InvalidTarget":
		return failed.WithRemedy("check that %s is an instance's ID, and any --ssm-document", s.Instance)
	}
	return failed
}

// Terminate ends the session. If that fails, AWS ends it at its idle timeout.
func (s Session) Terminate(env environ.Env) {
	api := &awsapi.Client{
		Network: awsconfig.Network{Region: s.Region, CABundle: s.CABundle},
		Env:     env, Timeout: shutdownGrace, Logger: slog.New(slog.DiscardHandler),
	}
	_, _ = awsapi.Do(context.Background(), api, awsapi.Call{}, func(ctx context.Context, cfg aws.Config) ([]byte, error) {
		return post(ctx, cfg, s, "TerminateSession", map[string]string{"SessionId": s.Response.ID})
	})
}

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
