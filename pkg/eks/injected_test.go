package eks_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"go.uber.org/goleak"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func static(c fakecloud.Credentials) aws.CredentialsProvider {
	return credentials.NewStaticCredentialsProvider(c.AccessKeyID, c.SecretAccessKey, c.SessionToken)
}

// dynamic hides that the keys are static.
func dynamic(c *fakecloud.Credentials) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) { return static(*c).Retrieve(ctx) })
}

func oidc(value string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return value, nil }
}

func TestInjectedIdentityIgnoresTheProcessAndItsFiles(t *testing.T) {
	e := newTestEnv(t)
	e.config("not a config file")
	for name, value := range map[string]string{
		"HOME": e.Home, "AWS_PROFILE": "gone", "AWS_REGION": "eu-west-3", "AWS_USE_FIPS_ENDPOINT": "true",
		"AWS_ACCESS_KEY_ID": "AKIAOTHER", "AWS_SECRET_ACCESS_KEY": "other", "AWS_ENDPOINT_URL_STS": e.URL,
	} {
		t.Setenv(name, value)
	}
	role := e.role("admin")
	src, err := eks.New(eks.Config{Cluster: "prod", Identity: eks.FromProvider(static(e.user("dev"))), RoleARNs: []string{role.ARN}, HTTPClient: e.Client()})
	check.NoError(t, err)
	tok, err := src.Token(t.Context())
	check.NoError(t, err)
	const host = "sts.us-east-1.amazonaws.com"
	if who := e.verify(tok, "prod"); who.Name != role.SessionARN(optionSession) || who.Host != host {
		t.Errorf("got %+v", who)
	}
	if got := e.Calls(fakecloud.AssumeRole)[0].Host; got != host {
		t.Errorf("asked %s", got)
	}
}

type countingClient struct {
	*http.Client
	requests atomic.Int32
}

func (c *countingClient) Do(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.Client.Do(r)
}

type fipsSource struct{}

func (fipsSource) GetUseFIPSEndpoint(context.Context) (aws.FIPSEndpointState, bool, error) {
	return aws.FIPSEndpointStateEnabled, true, nil
}

func TestAWSConfigIsFollowedAndLeftUnchanged(t *testing.T) {
	e := newTestEnv(t)
	role, client := e.role("admin"), &countingClient{Client: e.Client()}
	cfg := aws.Config{Region: "us-west-2", Credentials: aws.NewCredentialsCache(static(e.user("dev"))), HTTPClient: client, ConfigSources: []any{fipsSource{}}}
	before := fmt.Sprintf("%#v %#v", cfg, *client.Client)

	src, err := eks.New(eks.Config{Cluster: "prod", Identity: eks.FromAWSConfig(cfg), RoleARNs: []string{role.ARN}})
	check.NoError(t, err)
	tok, err := src.Token(t.Context())
	check.NoError(t, err)
	const host = "sts-fips.us-west-2.amazonaws.com"
	if e.verify(tok, "prod").Host != host || e.Calls(fakecloud.AssumeRole)[0].Host != host || client.requests.Load() != 1 {
		t.Error("the region, the FIPS setting or the client was not used")
	}
	if tok.Key.IsZero() {
		t.Error("static credentials behind the SDK's cache have no key")
	}
	if fmt.Sprintf("%#v %#v", cfg, *client.Client) != before {
		t.Error("the caller's configuration changed")
	}
}

func TestTenantsNeverShareASession(t *testing.T) {
	e := newTestEnv(t)
	role, store := e.role("admin"), cache.NewMemory(0)
	a, b := e.user("a"), e.user("b")
	for _, tc := range []struct {
		cfg     eks.Config
		caller  string // "" if the session is reused
		keyless bool
	}{
		{cfg: eks.Config{Identity: eks.FromProvider(static(a))}, caller: a.ARN},
		{cfg: eks.Config{Identity: eks.FromProvider(static(b))}, caller: b.ARN},
		{cfg: eks.Config{Identity: eks.FromProvider(static(a)).WithCacheKey("b")}},
		{cfg: eks.Config{Identity: eks.FromProvider(dynamic(&a))}, caller: a.ARN, keyless: true},
		{cfg: eks.Config{Identity: eks.FromProvider(dynamic(&b)), CacheOpaque: true}, caller: b.ARN, keyless: true},
		{cfg: eks.Config{Identity: eks.FromProvider(dynamic(&a)).WithCacheKey("a")}, caller: a.ARN},
		{cfg: eks.Config{Identity: eks.FromProvider(dynamic(&b)).WithCacheKey("b")}, caller: b.ARN},
		{cfg: eks.Config{Identity: eks.FromProvider(dynamic(&b)).WithCacheKey("b")}},
	} {
		e.ResetCalls()
		tc.cfg.Store, tc.cfg.RoleARNs = store, []string{role.ARN}
		tok := e.wantSigner(tc.cfg, role.SessionARN(optionSession))
		var caller string
		for _, call := range e.Calls(fakecloud.AssumeRole) {
			caller += call.Caller
		}
		if caller != tc.caller || tok.Key.IsZero() != tc.keyless {
			t.Errorf("assumed by %q with key %v, want %q and keyless %v", caller, tok.Key, tc.caller, tc.keyless)
		}
	}
}

func TestRoleFollowsAProviderThatChangesIdentity(t *testing.T) {
	e := newTestEnv(t)
	current := e.user("a")
	src := e.source(eks.Config{Identity: eks.FromProvider(dynamic(&current)), RoleARNs: []string{e.role("admin").ARN}})
	for _, current = range []fakecloud.Credentials{current, current, e.user("b")} {
		_, err := src.Token(t.Context())
		check.NoError(t, err)
	}
	e.WantCalls(fakecloud.AssumeRole, 2)
}

func TestRenewInvalidatesTheSDKsCache(t *testing.T) {
	for name, tc := range map[string]struct {
		roles    []string
		cacheKey string
	}{
		"alone":             {},
		"beneath a role":    {roles: []string{roleARN("admin")}},
		"under a cache key": {roles: []string{roleARN("admin")}, cacheKey: "tenant"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.role("admin")
			current := e.session("dev")
			src := e.source(eks.Config{Identity: eks.FromProvider(aws.NewCredentialsCache(dynamic(&current))).WithCacheKey(tc.cacheKey), RoleARNs: tc.roles})
			rejected, err := src.Token(t.Context())
			check.NoError(t, err)
			e.Revoke(e.verify(rejected, "prod").AccessKeyID)
			e.Revoke(current.AccessKeyID)
			current = e.session("dev")

			renewed, err := src.Renew(t.Context(), rejected)
			check.NoError(t, err)
			e.verify(renewed, "prod")
		})
	}
}

func TestLateRejectionLeavesTheSDKsCacheAlone(t *testing.T) {
	e := newTestEnv(t)
	var retrievals int
	src := e.source(eks.Config{Identity: eks.FromProvider(aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		retrievals++
		return static(e.session("dev")).Retrieve(ctx)
	})))})
	rejected, err := src.Token(t.Context())
	check.NoError(t, err)
	for range 3 {
		_, err = src.Renew(t.Context(), rejected)
		check.NoError(t, err)
	}
	if retrievals != 2 {
		t.Errorf("%d retrievals, want 2", retrievals)
	}
}

func TestWebIdentityCallback(t *testing.T) {
	e := newTestEnv(t)
	ci := e.AddRole(fakecloud.Role{ARN: roleARN("ci"), WebIdentityTokens: []string{"job.oidc.token"}})
	deploy := e.AddRole(fakecloud.Role{ARN: roleARN("deploy"), Trust: []string{ci.ARN}})
	cfg := eks.Config{Identity: eks.FromWebIdentity(oidc("job.oidc.token")), RoleARNs: []string{ci.ARN, deploy.ARN}, SessionName: "job-7", Store: cache.NewMemory(0)}
	e.mintInParallel(2, cfg, deploy.SessionARN("job-7"))
	e.WantCalls(fakecloud.AssumeRoleWithWebIdentity, 2)
	cfg.Identity = cfg.Identity.WithCacheKey("job-7")
	e.mintInParallel(2, cfg, deploy.SessionARN("job-7"))
	e.WantCalls(fakecloud.AssumeRoleWithWebIdentity, 3)
}

func TestCallbackErrorsAreWrapped(t *testing.T) {
	e := newTestEnv(t)
	failing := func(err error) eks.Config {
		return eks.Config{Identity: eks.FromProvider(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, err }))}
	}
	sealed := errors.New("the vault\nis sealed")
	if err := e.failure(failing(sealed), token.ErrLogin, "the vault is sealed"); !errors.Is(err, sealed) {
		t.Errorf("%v does not wrap the provider's error", err)
	}
	e.wantFailure(failing(token.ErrDenied.Errorf("suspended").WithRemedy("pay")), token.ErrDenied, "pay")
	silent := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		<-ctx.Done()
		return aws.Credentials{}, ctx.Err()
	})
	e.wantFailure(eks.Config{Identity: eks.FromProvider(silent), Timeout: time.Millisecond}, token.ErrUnreachable, "no answer in time")
	e.wantFailure(failing(nil), token.ErrLogin, "no keys")
	e.wantFailure(eks.Config{Identity: eks.FromWebIdentity(oidc(" ")), RoleARNs: []string{roleARN("ci")}}, token.ErrLogin, "empty token")
}

func TestSourceLeavesNoGoroutine(t *testing.T) {
	e := newTestEnv(t)
	role := e.role("admin")
	before := goleak.IgnoreCurrent()
	e.mintInParallel(20, eks.Config{Identity: eks.FromProvider(static(e.user("dev"))), RoleARNs: []string{role.ARN}}, role.SessionARN(optionSession))
	for deadline := time.Now().Add(30 * time.Second); ; {
		if err := goleak.Find(before); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
