package creds

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An awsSubject holds what x/oauth2 signs an AWS subject token with.
type awsSubject struct {
	Region string
	Keys   externalaccount.AwsSecurityCredentials
}

func (a *awsSubject) AwsRegion(context.Context, externalaccount.SupplierOptions) (string, error) {
	return a.Region, nil
}

func (a *awsSubject) AwsSecurityCredentials(context.Context, externalaccount.SupplierOptions) (*externalaccount.AwsSecurityCredentials, error) {
	return &a.Keys, nil
}

// subjectFromAWS reads the variables, and asks instance metadata for the rest.
func (c *chain) subjectFromAWS(ctx context.Context, s gcpconfig.Subject) (*awsSubject, error) {
	a := &awsSubject{Region: c.Env.Get("AWS_REGION", "AWS_DEFAULT_REGION"), Keys: externalaccount.AwsSecurityCredentials{
		AccessKeyID:     c.Env.Get("AWS_ACCESS_KEY_ID"),
		SecretAccessKey: c.Env.Get("AWS_SECRET_ACCESS_KEY"),
		SessionToken:    c.Env.Get("AWS_SESSION_TOKEN"),
	}}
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
	err := a.complete(ctx, imdsClient{client: c.API.Local(), header: http.Header{}}, s)
	if denial := gcpapi.AsDenied(err); denial != nil {
		return nil, token.ErrLogin.Errorf("the AWS instance gave no credentials: %w", denial).
			WithRemedy("attach a role to the instance, or create the credentials again with --enable-imdsv2")
	}
	return a, err
}

func (a *awsSubject) complete(ctx context.Context, imds imdsClient, s gcpconfig.Subject) (err error) {
	if s.SessionTokenURL != "" {
		if err := imds.openSession(ctx, s.SessionTokenURL); err != nil {
			return err
		}
	}
	if a.Region == "" {
		zone, err := imds.value(ctx, gcpapi.Request{URL: s.RegionURL, Header: imds.header})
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

type imdsClient struct {
	client *gcpapi.Client
	header http.Header
}

func (i imdsClient) openSession(ctx context.Context, sessionURL string) error {
	session, err := i.value(ctx, gcpapi.Request{
		Method: http.MethodPut,
		URL:    sessionURL,
		Header: http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"300"}},
	})
	i.header.Set("X-Aws-Ec2-Metadata-Token", session)
	return err
}

func (i imdsClient) keys(ctx context.Context, rolesURL string) (keys externalaccount.AwsSecurityCredentials, err error) {
	role, err := i.value(ctx, gcpapi.Request{URL: rolesURL, Header: i.header})
	if err != nil {
		return keys, err
	}
	roleURL := strings.TrimSuffix(rolesURL, "/") + "/" + url.PathEscape(role)
	keys, err = gcpapi.JSON[externalaccount.AwsSecurityCredentials](ctx, i.client, gcpapi.Request{URL: roleURL, Header: i.header})
	if err == nil && (keys.AccessKeyID == "" || keys.SecretAccessKey == "") {
		err = gcpapi.BadResponse(httpx.Host(rolesURL))
	}
	return keys, err
}

func (i imdsClient) value(ctx context.Context, r gcpapi.Request) (string, error) {
	response, err := i.client.Do(ctx, r)
	if err != nil {
		return "", err
	}
	word := strings.TrimSpace(string(response.Body))
	if !gcpapi.IsWord(word) {
		return "", gcpapi.BadResponse(httpx.Host(r.URL))
	}
	return word, nil
}
