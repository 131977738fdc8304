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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/internal/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/internal/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// directClient uses no proxy, which would answer with its own machine's identity.
// A zero timeout leaves the bound to the request's context.
func directClient(timeout time.Duration) *http.Client {
	return httpx.Limit(&http.Client{
		Timeout: timeout,
		Transport: &http.Transport{
			// The other end is on this machine's link, or nowhere.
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

func (i instance) get(ctx context.Context, _ Demand) (Session, error) {
	call := awsapi.Call{
		Action: "get credentials from instance metadata",
		Denied: "check that instance metadata is enabled for this instance",
		Final:  i.absent,
	}
	keys, err := awsapi.Do(ctx, i.API, call, func(ctx context.Context, _ aws.Config) (aws.Credentials, error) {
		keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = i.client() }).Retrieve(ctx)
		if err != nil {
			return keys, err
		}
		return temporary(keys)
	})
	switch {
	case err == nil:
		key, _ := i.key()
		return alive(Session{Keys: keys, Key: key, Subject: i.root.String()}, "check the instance's role")
	case ctx.Err() != nil || errors.Is(err, token.ErrConfig) || !i.absent(err):
		return Session{}, err
	case !i.root.LastResort:
		return Session{}, token.ErrLogin.Errorf("this EC2 instance has no role").WithRemedy("attach an instance profile to it")
	case awsapi.Status(err) == 0:
		return Session{}, awsconfig.NoCredentials(i.root.Profile, "instance metadata does not answer")
	default:
		return Session{}, awsconfig.NoCredentials(i.root.Profile, "instance metadata offers no role")
	}
}

// absent reports whether err means that there is no role to be had. Off EC2 that
// is nearly any failure, and must not cost a second attempt.
func (i instance) absent(err error) bool {
	status := awsapi.Status(err)
	if !i.root.LastResort {
		return status == http.StatusNotFound
	}
	return status != http.StatusTooManyRequests && status < http.StatusInternalServerError
}

func (i instance) client() *imds.Client {
	return imds.New(imds.Options{
		Endpoint:              i.root.URL,
		ClientEnableState:     imds.ClientEnabled, // or it asks the process's environment
		EnableFallback:        aws.BoolTernary(!i.root.V2Only),
		HTTPClient:            directClient(i.root.Timeout),
		Retryer:               aws.NopRetryer{},
		DisableDefaultTimeout: true,
	})
}
