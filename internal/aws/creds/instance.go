package creds

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// How long to use credentials that their source serves past their expiry.
const outageExtension = 5 * time.Minute

// directClient uses no proxy, which would answer with its own machine's identity.
// A zero timeout leaves the deadline to the request's context.
func directClient(timeout time.Duration) *http.Client {
	return httpx.Limit(&http.Client{
		Timeout: timeout,
		Transport: &http.Transport{
			// The other end is link-local, so it connects at once or never.
			DialContext:       (&net.Dialer{Timeout: timeout / 2}).DialContext,
			DisableKeepAlives: true,
		},
	})
}

type instance struct {
	*Snapshot
	root awsconfig.Instance
}

func (i instance) key() (token.Key, error) { return token.NewKey("aws/instance", i.root.URL), nil }

func (i instance) get(ctx context.Context, _ fetchOptions) (Session, error) {
	service := &metadataService{root: i.root}
	call := awsapi.Call{
		Action:      "get credentials from instance metadata",
		Denied:      "check the instance's role, and that instance metadata is enabled",
		Unreachable: "check that instance metadata is enabled and not blocked, then try again",
		Retryable:   service.retryable,
	}
	asked := time.Now()
	keys, err := awsapi.Do(ctx, i.API, call, func(ctx context.Context, _ aws.Config) (aws.Credentials, error) {
		return service.credentials(ctx)
	})
	switch {
	case err == nil:
		key, _ := i.key()
		return i.extendIfExpired(ctx, Session{Keys: keys, Key: key, Subject: i.root.String()}, asked), nil
	case ctx.Err() != nil || errors.Is(err, token.ErrConfig):
		return Session{}, err
	case service.beyondHopLimit():
		return Session{}, token.ErrLogin.Errorf("no AWS credentials: instance metadata gives no IMDSv2 session, as in a container beyond its hop limit").
			WithRemedy("give the container a role of its own, or run: aws ec2 modify-instance-metadata-options --instance-id ID --http-put-response-hop-limit 2")
	case !service.hasNoRole():
		return Session{}, err
	case !i.root.LastResort:
		return Session{}, token.ErrLogin.Errorf("this EC2 instance has no role").WithRemedy("attach an instance profile to it")
	case service.status == 0:
		return Session{}, i.root.NoCredentials("instance metadata does not answer")
	default:
		return Session{}, i.root.NoCredentials("instance metadata offers no role")
	}
}

// extendIfExpired follows the AWS CLI and the SDKs: when EC2 cannot renew an
// instance's credentials, it serves the expired ones, and AWS still accepts them.
func (s *Snapshot) extendIfExpired(ctx context.Context, session Session, asked time.Time) Session {
	if session.Keys.CanExpire && session.Keys.Expires.Before(asked) {
		s.API.Logger.WarnContext(ctx, "using expired credentials, which AWS may still accept during an outage", "from", session.Subject, "expired", session.Keys.Expires)
		session.Keys.Expires = time.Now().Add(outageExtension)
	}
	return session
}

// A metadataService is the SDK's client. It records how far the last attempt
// got, which the SDK's errors do not show.
type metadataService struct {
	root     awsconfig.Instance
	client   *imds.Client
	attempts int

	status        int  // of the last request, or 0 if it had no reply
	sessionStatus int  // the same, for the request for an IMDSv2 session
	sessionLost   bool // that request was sent, and timed out
	onEC2         bool // a session was given
	namedRole     bool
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
func (m *metadataService) credentials(ctx context.Context) (aws.Credentials, error) {
	m.attempts++
	m.client = m.newClient()
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = m }).Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	return checkTemporary(keys)
}

// Do sends the SDK's requests.
func (m *metadataService) Do(req *http.Request) (*http.Response, error) {
	resp, err := directClient(m.root.Timeout).Do(req)
	if m.status = 0; err == nil {
		m.status = resp.StatusCode
		m.onEC2 = m.onEC2 || resp.Header.Get("X-Aws-Ec2-Metadata-Token-Ttl-Seconds") != ""
	}
	if req.Method == http.MethodPut {
		_, failedToDial := errors.AsType[*net.OpError](err)
		m.sessionStatus, m.sessionLost = m.status, os.IsTimeout(err) && !failedToDial
	}
	return resp, err
}

// GetMetadata is first called for the name of the role.
func (m *metadataService) GetMetadata(ctx context.Context, in *imds.GetMetadataInput, opts ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	out, err := m.client.GetMetadata(ctx, in, opts...)
	m.namedRole = m.namedRole || err == nil
	return out, err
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
