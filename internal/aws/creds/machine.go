package creds

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (s *Snapshot) fromContainer(ctx context.Context, root awsconfig.Container, authorization string) (aws.Credentials, error) {
	if strings.ContainsAny(authorization, "\r\n") {
		return aws.Credentials{}, token.ErrConfig.Errorf("the container's authorization token has more than one line").
			WithRemedy("check AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE and AWS_CONTAINER_AUTHORIZATION_TOKEN")
	}
	call := awsapi.Call{
		Action:      "get credentials from " + root.String(),
		Denied:      "check that the task has a role, or the pod's service account a Pod Identity association, and that the authorization token is current",
		Unreachable: "check that the ECS or EKS Pod Identity agent is running, then try again",
		Secrets:     []string{authorization},
	}
	keys, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		return askAgent(ctx, cfg.HTTPClient, root.URL, authorization)
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	return s.checkExpiry(keys, "check the agent that serves them")
}

// askAgent avoids the SDK's endpointcreds, which panics on a reply of "null"
// and hides the HTTP response behind its errors.
func askAgent(ctx context.Context, client aws.HTTPClient, url, authorization string) (aws.Credentials, error) {
	request := httpx.Request{URL: url}
	if authorization != "" {
		request.Header = http.Header{"Authorization": {authorization}}
	}
	if !strings.HasPrefix(strings.ToLower(url), "https:") {
		client = httpx.Direct(0)
	}
	resp, err := httpx.Send(ctx, client.Do, request)
	if err != nil {
		return aws.Credentials{}, &smithyhttp.RequestSendError{Err: err}
	}
	if resp.StatusCode != http.StatusOK {
		head := &smithyhttp.Response{Response: &http.Response{StatusCode: resp.StatusCode, Header: resp.Header}}
		return aws.Credentials{}, &smithyhttp.ResponseError{Response: head, Err: parseContainerError(resp.StatusCode, resp.Body)}
	}
	return parseContainerReply(resp.Body)
}

// parseContainerError reads the ECS agent's JSON, or the Pod Identity agent's one line of text.
func parseContainerError(status int, body []byte) error {
	reason := &smithy.GenericAPIError{}
	if json.Unmarshal(body, reason) != nil && !bytes.ContainsAny(body, "<{") {
		reason.Message = string(body)
	}
	reason.Code = cmp.Or(reason.Code, fmt.Sprintf("HTTP %d", status))
	return reason
}

func parseContainerReply(body []byte) (aws.Credentials, error) {
	var reply struct{ AccessKeyID, SecretAccessKey, Token, Expiration string }
	if json.Unmarshal(body, &reply) != nil {
		return aws.Credentials{}, awsapi.ErrBadReply
	}
	expiry, _ := awsconfig.ParseTime(reply.Expiration)
	return temporaryKeys(&reply.AccessKeyID, &reply.SecretAccessKey, &reply.Token, expiry)
}

func (s *Snapshot) fromInstance(ctx context.Context, root awsconfig.Instance) (aws.Credentials, error) {
	service := &metadataService{root: root}
	call := awsapi.Call{
		Action:      "get credentials from instance metadata",
		Denied:      "check the instance's role, and that instance metadata is enabled",
		Unreachable: "check that instance metadata is enabled and not blocked, then try again",
		Retryable:   service.retryable,
	}
	asked := time.Now()
	keys, err := awsapi.Do(ctx, s.API, call, service.credentials)
	switch {
	case err == nil:
		return s.extendIfExpired(ctx, keys, asked), nil
	case ctx.Err() != nil || errors.Is(err, token.ErrConfig):
		return aws.Credentials{}, err
	case service.beyondHopLimit():
		return aws.Credentials{}, token.ErrLogin.Errorf("no AWS credentials: instance metadata gives no IMDSv2 session, as in a container beyond its hop limit").
			WithRemedy("give the container a role of its own, or run: aws ec2 modify-instance-metadata-options --instance-id ID --http-put-response-hop-limit 2")
	case !service.hasNoRole():
		return aws.Credentials{}, err
	case !root.LastResort:
		return aws.Credentials{}, token.ErrLogin.Errorf("this EC2 instance has no role").WithRemedy("attach an instance profile to it")
	case service.status == 0:
		return aws.Credentials{}, root.NoCredentials("instance metadata does not answer")
	default:
		return aws.Credentials{}, root.NoCredentials("instance metadata offers no role")
	}
}

// extendIfExpired follows the AWS CLI and the SDKs: when EC2 cannot renew an
// instance's credentials, it serves the expired ones, and AWS still accepts them.
func (s *Snapshot) extendIfExpired(ctx context.Context, keys aws.Credentials, asked time.Time) aws.Credentials {
	const extension = 5 * time.Minute
	if keys.Expires.Before(asked) {
		s.API.Logger.WarnContext(ctx, "using expired credentials, which AWS may still accept during an outage", "from", s.Root.String(), "expired", keys.Expires)
		keys.Expires = time.Now().Add(extension)
	}
	return keys
}

// A metadataService is the SDK's client. It records how far the last attempt
// got, which the SDK's errors do not show.
type metadataService struct {
	root     awsconfig.Instance
	attempts int

	status        int  // of the last request, or 0 if it had no reply
	sessionStatus int  // the same, for the request for an IMDSv2 session
	sessionLost   bool // that request was sent, and timed out
	onEC2         bool // a session was given
	namedRole     bool // the first GET, which asks for the name of the role, has succeeded
}

func (m *metadataService) newClient() *imds.Client {
	return imds.New(imds.Options{
		Endpoint:              m.root.URL,
		ClientEnableState:     imds.ClientEnabled, // or it asks the process's environment
		EnableFallback:        aws.BoolTernary(!m.root.V2Only),
		HTTPClient:            m,
		Retryer:               aws.NopRetryer{},
		DisableDefaultTimeout: true,
	})
}

// credentials makes a new client, since a client that once got no session stops asking for one.
func (m *metadataService) credentials(ctx context.Context, _ aws.Config) (aws.Credentials, error) {
	m.attempts++
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = m.newClient() }).Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	return temporaryKeys(&keys.AccessKeyID, &keys.SecretAccessKey, &keys.SessionToken, keys.Expires)
}

// Do sends the SDK's requests.
func (m *metadataService) Do(req *http.Request) (*http.Response, error) {
	client := httpx.Direct(m.root.Timeout / 2) // it is link-local, so it connects at once or never
	client.Timeout = m.root.Timeout
	resp, err := client.Do(req)
	m.status = 0
	if err == nil {
		m.status = resp.StatusCode
		m.onEC2 = m.onEC2 || resp.Header.Get("X-Aws-Ec2-Metadata-Token-Ttl-Seconds") != ""
		m.namedRole = m.namedRole || req.Method == http.MethodGet && m.status == http.StatusOK
	}
	if req.Method == http.MethodPut {
		_, failedToDial := errors.AsType[*net.OpError](err)
		m.sessionStatus, m.sessionLost = m.status, os.IsTimeout(err) && !failedToDial
	}
	return resp, err
}

// beyondHopLimit recognises a container: only the reply that holds a session has
// a hop limit, so it alone gets lost.
func (m *metadataService) beyondHopLimit() bool {
	if m.root.V2Only {
		return m.sessionLost
	}
	return m.sessionStatus == 0 && m.status == http.StatusUnauthorized
}

// hasNoRole reports whether the failure means that there is no role. Off EC2 that
// is nearly any failure.
func (m *metadataService) hasNoRole() bool {
	switch {
	case m.namedRole:
		return false
	case m.root.LastResort && !m.onEC2:
		status := max(m.status, m.sessionStatus)
		return status != http.StatusTooManyRequests && status < http.StatusInternalServerError
	default:
		return m.status == http.StatusNotFound
	}
}

// retryable makes a machine that is not on EC2 fail after one attempt.
func (m *metadataService) retryable(error) aws.Ternary {
	switch {
	case m.root.Retry && (m.hasNoRole() || m.beyondHopLimit()):
		return aws.TrueTernary
	case m.beyondHopLimit():
		return aws.BoolTernary(m.attempts == 1) // one lost reply could be chance
	case m.hasNoRole():
		return aws.FalseTernary
	case m.root.V2Only && !m.namedRole:
		return aws.TrueTernary // the SDK marks any failure to get a session as final
	}
	return aws.UnknownTernary
}

// withInstanceRegion replaces a guessed region if the identity is the EC2 instance's
// role, whose partition may not be that of the guess. Only the calls and the token
// change: keys must come from local inputs alone. Behind kube2iam there is no region.
func (s *Snapshot) withInstanceRegion(ctx context.Context) (*Snapshot, error) {
	root, ok := s.Root.(awsconfig.Instance)
	if !ok || !s.RegionGuessed {
		return s, nil
	}
	// The credentials come first and are cached, so that off EC2 only one request fails.
	other := *s
	other.Roles = nil
	if _, err := other.chain(ctx, fetchOptions{}); err != nil {
		return nil, err
	}
	call := awsapi.Call{Action: "get the region from instance metadata"}
	ctx = httpx.WithGate(ctx, nil) // its failure says nothing about the service that is being searched
	region, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, _ aws.Config) ([]byte, error) {
		service := &metadataService{root: root}
		out, err := service.newClient().GetMetadata(ctx, &imds.GetMetadataInput{Path: "placement/region"})
		if err != nil {
			return nil, err
		}
		defer out.Content.Close()
		return io.ReadAll(out.Content)
	})
	if !awsconfig.IsRegion(string(region)) {
		s.API.Logger.DebugContext(ctx, "instance metadata has no region", "error", err)
		return s, ctx.Err()
	}
	other.Roles, other.API, other.RegionGuessed = s.Roles, new(*s.API), false
	other.API.Network.Region = string(region)
	return &other, nil
}
