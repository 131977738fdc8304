package creds

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	*Chain
	root awsconfig.Instance
}

func (i instance) key() (token.Key, error) { return token.NewKey("aws/instance", i.root.URL), nil }

func (i instance) get(ctx context.Context, _ FetchOptions) (Session, error) {
	service := &metadataService{root: i.root}
	call := awsapi.Call{
		Action: "get credentials from instance metadata",
		Denied: "check that instance metadata is enabled, with a hop limit of 2 for containers",
		Final:  func(err error) bool { return !i.root.Patient && service.hasNoRole(err) },
	}
	keys, err := awsapi.Do(ctx, i.API, call, func(ctx context.Context, _ aws.Config) (aws.Credentials, error) {
		return service.credentials(ctx)
	})
	switch status := awsapi.Status(err); {
	case err == nil:
		key, _ := i.key()
		return checkExpiry(Session{Keys: keys, Key: key, Subject: i.root.String()}, "check the instance's role")
	case ctx.Err() != nil || errors.Is(err, token.ErrConfig) || !service.hasNoRole(err):
		return Session{}, err
	case !i.root.LastResort:
		return Session{}, token.ErrLogin.Errorf("this EC2 instance has no role").WithRemedy("attach an instance profile to it")
	case status == 0:
		return Session{}, awsconfig.NoCredentials(i.root.Profile, "instance metadata does not answer")
	case status == http.StatusUnauthorized:
		return Session{}, awsconfig.NoCredentials(i.root.Profile, "instance metadata gives no session, as in a container beyond its hop limit")
	default:
		return Session{}, awsconfig.NoCredentials(i.root.Profile, "instance metadata offers no role")
	}
}

// A metadataService is the SDK's client, and records whether a role was named.
type metadataService struct {
	root      awsconfig.Instance
	client    *imds.Client
	namedRole bool
}

// credentials makes a new client, since a client that once got no session stops asking for one.
func (m *metadataService) credentials(ctx context.Context) (aws.Credentials, error) {
	m.client = imds.New(imds.Options{
		Endpoint:              m.root.URL,
		ClientEnableState:     imds.ClientEnabled, // or it asks the process's environment
		EnableFallback:        aws.BoolTernary(!m.root.V2Only),
		HTTPClient:            directClient(m.root.Timeout),
		Retryer:               aws.NopRetryer{},
		DisableDefaultTimeout: true,
	})
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = m }).Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	return checkTemporary(keys)
}

// GetMetadata is first called for the name of the role.
func (m *metadataService) GetMetadata(ctx context.Context, in *imds.GetMetadataInput, opts ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	out, err := m.client.GetMetadata(ctx, in, opts...)
	m.namedRole = m.namedRole || err == nil
	return out, err
}

// hasNoRole reports whether err means that there is no role to be had. Off EC2
// that is nearly any failure, and must not cost a second attempt.
func (m *metadataService) hasNoRole(err error) bool {
	switch status := awsapi.Status(err); {
	case m.namedRole:
		return false
	case m.root.LastResort:
		return status != http.StatusTooManyRequests && status < http.StatusInternalServerError
	default:
		return status == http.StatusNotFound
	}
}
