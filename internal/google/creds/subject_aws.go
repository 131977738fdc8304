package subject

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// AWS holds what x/oauth2 signs an AWS subject token with.
type AWS struct {
	Region string
	Keys   externalaccount.AwsSecurityCredentials
}

// AwsRegion implements [externalaccount.AwsSecurityCredentialsSupplier].
func (a *AWS) AwsRegion(context.Context, externalaccount.SupplierOptions) (string, error) {
	return a.Region, nil
}

// AwsSecurityCredentials implements [externalaccount.AwsSecurityCredentialsSupplier].
func (a *AWS) AwsSecurityCredentials(context.Context, externalaccount.SupplierOptions) (*externalaccount.AwsSecurityCredentials, error) {
	return &a.Keys, nil
}

// AWSFromEnv returns as much as the variables say.
func AWSFromEnv(env environ.Env) *AWS {
	return &AWS{
		Region: env.Get("AWS_REGION", "AWS_DEFAULT_REGION"),
		Keys: externalaccount.AwsSecurityCredentials{
			AccessKeyID:     env.Get("AWS_ACCESS_KEY_ID"),
			SecretAccessKey: env.Get("AWS_SECRET_ACCESS_KEY"),
			SessionToken:    env.Get("AWS_SESSION_TOKEN"),
		},
	}
}

// FromAWS asks the instance's metadata service for what the variables leave out.
func FromAWS(ctx context.Context, c *api.Client, env environ.Env, s credfile.Subject) (*AWS, error) {
	a := AWSFromEnv(env)
	hasKeys := a.Keys.AccessKeyID != ""
	switch {
	case hasKeys != (a.Keys.SecretAccessKey != ""):
		return nil, token.ErrConfig.Errorf("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set").
			WithRemedy("set both, or neither")
	case hasKeys && a.Region != "":
		return a, nil
	case !hasKeys && s.URL == "", a.Region == "" && s.RegionURL == "":
		return nil, token.ErrLogin.Errorf("the credentials federate from AWS, but there are no AWS keys or no region").
			WithRemedy("set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION")
	}
	err := a.complete(ctx, instance{client: c.Local(), header: http.Header{}}, s)
	if refusal := api.Denial(err); refusal != nil {
		return nil, token.ErrLogin.Errorf("the AWS instance gave no credentials: %w", refusal).
			WithRemedy("attach a role to the instance, or create the credentials again with --enable-imdsv2")
	}
	return a, err
}

func (a *AWS) complete(ctx context.Context, imds instance, s credfile.Subject) (err error) {
	if s.SessionTokenURL != "" {
		if err := imds.openSession(ctx, s.SessionTokenURL); err != nil {
			return err
		}
	}
	if a.Region == "" {
		zone, err := imds.word(ctx, api.Request{URL: s.RegionURL, Header: imds.header})
		if err != nil {
			return err
		}
		a.Region = zone[:len(zone)-1] // us-east-1a is in us-east-1
	}
	if a.Keys.AccessKeyID == "" {
		a.Keys, err = imds.keys(ctx, s.URL)
	}
	return err
}

type instance struct {
	client *api.Client
	header http.Header
}

func (i instance) openSession(ctx context.Context, sessionURL string) error {
	session, err := i.word(ctx, api.Request{
		Method: http.MethodPut,
		URL:    sessionURL,
		Header: http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"300"}},
	})
	i.header.Set("X-Aws-Ec2-Metadata-Token", session)
	return err
}

func (i instance) keys(ctx context.Context, rolesURL string) (keys externalaccount.AwsSecurityCredentials, err error) {
	role, err := i.word(ctx, api.Request{URL: rolesURL, Header: i.header})
	if err != nil {
		return keys, err
	}
	roleURL := strings.TrimSuffix(rolesURL, "/") + "/" + url.PathEscape(role)
	keys, err = api.JSON[externalaccount.AwsSecurityCredentials](ctx, i.client, api.Request{URL: roleURL, Header: i.header})
	if err == nil && (keys.AccessKeyID == "" || keys.SecretAccessKey == "") {
		err = api.Garbled(api.Host(rolesURL))
	}
	return keys, err
}

func (i instance) word(ctx context.Context, r api.Request) (string, error) {
	reply, err := i.client.Do(ctx, r)
	if err != nil {
		return "", err
	}
	word := strings.TrimSpace(string(reply.Body))
	if !api.IsWord(word) {
		return "", api.Garbled(api.Host(r.URL))
	}
	return word, nil
}
