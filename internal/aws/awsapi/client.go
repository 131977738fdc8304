// Package awsapi calls AWS through the SDK's clients, with one policy for
// deadlines and retries, and turns what goes wrong into errors that a person
// can act on.
package awsapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithymiddleware "github.com/aws/smithy-go/middleware"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
)

// A Client holds what the calls for one identity share. The SDK's clients and the
// connections last for one call, so that an idle tenant costs nothing.
type Client struct {
	Network awsconfig.Network
	Env     environ.Env
	Base    *aws.Config  // the caller's settings, or nil
	HTTP    *http.Client // the caller's client, or nil
	Timeout time.Duration
	Logger  *slog.Logger
}

// New returns the client for an identity's calls.
func New(r awsconfig.Resolved) *Client {
	return &Client{Network: r.Network, Env: r.Env, Base: r.Config.SDKConfig(), HTTP: r.Config.HTTPClient, Timeout: r.Config.Timeout, Logger: r.Config.Logger}
}

// A Call describes one request, for logs and errors.
type Call struct {
	// Action completes "cannot ...".
	Action string

	// Keys sign the request, unless they are empty.
	Keys aws.Credentials

	// Region replaces the client's, unless it is empty.
	Region string

	// Denied is the remedy when access is denied.
	Denied string

	// Login is the remedy for a login or token that has expired.
	Login string

	// Secrets are in the request beside Keys, and so may come back in an error's text.
	Secrets []string

	// Unreachable is the remedy when nothing answers, if the usual one does not fit.
	Unreachable string

	// Retryable overrules the SDK's view of which failures to retry. It may be nil.
	Retryable retry.IsErrorRetryableFunc

	// SingleUse is as in [httpx.Call].
	SingleUse bool
}

// Do runs try, with retries, within the client's timeout. Its errors are classified.
// The configuration that try gets is for making a client of the SDK.
func Do[T any](ctx context.Context, c *Client, call Call, try func(context.Context, aws.Config) (T, error)) (T, error) {
	cfg, err := c.config(call)
	if err != nil {
		var none T
		return none, err
	}
	policy := httpx.Call{Name: "AWS to " + call.Action, Logger: c.Logger, Timeout: c.Timeout, Transient: call.transient, Throttled: isThrottled, SingleUse: call.SingleUse}
	return httpx.Do(ctx, policy, func(ctx context.Context) (T, error) {
		start := time.Now()
		result, err := try(ctx, cfg)
		if err != nil {
			err = call.wrap(ctx, err)
		}
		c.Logger.DebugContext(ctx, "asked AWS", "to", call.Action, "took", time.Since(start), "ok", err == nil)
		return result, err
	})
}

// List runs get, as [Do] would, for each page of a list. AWS writes an empty list as [],
// so a reply that has none, such as {}, is an error.
func List[T any](ctx context.Context, c *Client, what string, call Call, get func(_ context.Context, _ aws.Config, page *string) (_ []T, next *string, _ error)) ([]T, error) {
	return httpx.Pages(what, func(page string) ([]T, string, error) {
		var next *string
		items, err := Do(ctx, c, call, func(ctx context.Context, cfg aws.Config) (items []T, err error) {
			if items, next, err = get(ctx, cfg, Optional(page)); err == nil && items == nil {
				err = ErrBadReply
			}
			return items, err
		})
		return items, aws.ToString(next), err
	})
}

func (c Call) transient(err error) bool {
	if c.Retryable != nil {
		if verdict := c.Retryable(err); verdict != aws.UnknownTernary {
			return verdict.Bool()
		}
	}
	return isRetryable(err)
}

// isRetryable is the SDK's standard policy, with the cases that single services add.
func isRetryable(err error) bool {
	switch code := Code(err); {
	case code == "ExpiredToken", code == "InvalidToken":
		return false // the SDK would get new credentials first; these are fixed
	case code == "IDPCommunicationError", isThrottled(err):
		return true
	}
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

func isThrottled(err error) bool {
	_, known := retry.DefaultThrottleErrorCodes[Code(err)]
	return known || Status(err) == http.StatusTooManyRequests
}

func (c *Client) config(call Call) (cfg aws.Config, err error) {
	if c.Base != nil {
		cfg = c.Base.Copy()
	}
	cfg.Region = RegionalName(cmp.Or(call.Region, c.Network.Region))
	cfg.Credentials = nil
	if call.Keys.HasKeys() {
		cfg.Credentials = credentials.StaticCredentialsProvider{Value: call.Keys}
	}
	cfg.ServiceOptions = append(slices.Clip(cfg.ServiceOptions), c.configureService)
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	cfg.RetryMaxAttempts = 0
	// A token is signed by the local clock, so hiding its error would only move
	// the failure to where nothing explains it.
	cfg.DisableClockSkewCorrection = true

	switch {
	case c.HTTP != nil:
		cfg.HTTPClient = httpx.Limit(c.HTTP)
	case cfg.HTTPClient != nil:
		cfg.HTTPClient = httpx.Limit(&http.Client{Transport: doer{cfg.HTTPClient}})
	default:
		cfg.HTTPClient, err = httpx.NewClient(c.Env, c.Network.CABundle)
	}
	return cfg, err
}

type doer struct{ aws.HTTPClient }

func (d doer) RoundTrip(req *http.Request) (*http.Response, error) { return d.Do(req) }

// RegionalName returns the region in which the global STS host really is. Calls
// go there, because a session from the global host is invalid in newer regions.
func RegionalName(region string) string {
	if region == awsconfig.GlobalRegion {
		return "us-east-1"
	}
	return region
}

// STSHost returns the public host of STS, whatever endpoint is configured.
func STSHost(n awsconfig.Network) (string, error) {
	parameters := sts.EndpointParameters{Region: &n.Region, UseFIPS: &n.FIPS, UseDualStack: &n.DualStack}
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(context.Background(), parameters)
	return endpoint.URI.Host, err
}

// configureService gets the options of each client that the SDK makes.
func (c *Client) configureService(_ string, options any) {
	switch o := options.(type) {
	case *sts.Options:
		c.setEndpoint("sts", &o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	case *eks.Options:
		c.setEndpoint("eks", &o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	case *sso.Options:
		c.setEndpoint("sso", &o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	case *ssooidc.Options:
		c.setEndpoint("sso_oidc", &o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	case *signin.Options:
		c.setEndpoint("signin", &o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	}
}

// setEndpoint points a client at its endpoint. A configured URL wins over the FIPS
// and dual-stack settings, which the SDK would refuse beside it.
func (c *Client) setEndpoint(service string, endpoint **string, fips *aws.FIPSEndpointState, dualStack *aws.DualStackEndpointState) {
	// The SDK has already applied the caller's BaseEndpoint, or a more specific URL of the caller's.
	if configured := c.Network.Endpoints[service]; configured != "" && (c.Base == nil || configured != aws.ToString(c.Base.BaseEndpoint)) {
		*endpoint = &configured
	}
	*fips, *dualStack = aws.FIPSEndpointStateDisabled, aws.DualStackEndpointStateDisabled
	if *endpoint == nil && c.Network.FIPS {
		*fips = aws.FIPSEndpointStateEnabled
	}
	if *endpoint == nil && c.Network.DualStack {
		*dualStack = aws.DualStackEndpointStateEnabled
	}
}

// Optional returns nil for an empty parameter, which AWS would refuse.
func Optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// CallerIdentity asks STS who the owner of keys is.
func (c *Client) CallerIdentity(ctx context.Context, keys aws.Credentials) (httpx.Principal, error) {
	call := Call{Action: "confirm the identity with STS", Keys: keys, Denied: "check that the credentials are still valid"}
	return Do(ctx, c, call, func(ctx context.Context, cfg aws.Config) (who httpx.Principal, _ error) {
		out, err := sts.NewFromConfig(cfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil || aws.ToString(out.Arn) == "" {
			return who, cmp.Or(err, ErrBadReply)
		}
		if date := Date(out.ResultMetadata); !date.IsZero() {
			who.ClockSkew = time.Since(date).Truncate(time.Second)
		}
		who.Name, who.ID = *out.Arn, aws.ToString(out.UserId)
		return who, nil
	})
}

// Date returns the server's time in a reply, or zero.
func Date(reply smithymiddleware.Metadata) time.Time {
	date, _ := middleware.GetServerTime(reply)
	return date
}
