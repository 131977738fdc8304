package eks_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// mfaProfile makes the default profile an MFA role, and returns its session's ARN.
func (e *testEnv) mfaProfile(base string) string {
	role := e.role("admin", withMFA)
	e.config("[default]", "role_arn = "+role.ARN, "source_profile = base", "mfa_serial = "+mfaSerial, "[profile base]", base)
	return role.SessionARN(profileSession)
}

func TestKeyFollowsWhatSelectsTheIdentityAndNothingElse(t *testing.T) {
	e := newTestEnv(t)
	dev, store := e.user("dev"), cache.NewMemory(0)
	profile := "[default]\nsource_profile = base\nrole_arn = " + roleARN("a")
	e.credentials("[base]", dev.INI())
	e.config(profile)
	first := e.key(eks.Config{})

	e.config("# edited", "[profile other]", "role_arn = broken", profile, "output = text")
	e.credentials("[other]", e.user("other").INI(), "[base]", dev.INI())
	e.Setenv("AWS_PAGER=less", "AWS_PROFILE=default")
	if e.key(eks.Config{MFA: e.mfa, Helpers: &token.Helpers{}, Store: store, Timeout: time.Second, SaveLogins: true}) != first {
		t.Error("an unrelated edit changed the key")
	}

	seen := map[token.Key]string{first: "the first", {}: "the zero key"}
	wantNew := func(change string, cfg eks.Config) {
		t.Helper()
		key := e.key(cfg)
		if earlier, ok := seen[key]; ok {
			t.Errorf("after a change of %s the key is that of %s", change, earlier)
		}
		seen[key] = change
	}
	roles := []string{roleARN("b"), roleARN("c")}
	wantNew("cluster", eks.Config{Cluster: "staging"})
	wantNew("region", eks.Config{Region: "eu-west-1"})
	wantNew("profile", eks.Config{Profile: "base"})
	wantNew("roles", eks.Config{RoleARNs: roles})
	wantNew("their order", eks.Config{RoleARNs: []string{roles[1], roles[0]}})
	wantNew("external ID", eks.Config{RoleARNs: roles, ExternalID: "xx"})
	wantNew("session name", eks.Config{RoleARNs: roles, SessionName: "xx"})
	wantNew("duration", eks.Config{RoleARNs: roles, Duration: 20 * time.Minute})
	wantNew("forwarding", eks.Config{RoleARNs: roles, ForwardSessionName: true})
	for _, line := range []string{"b", "\nmfa_serial = xx", "\nexternal_id = xx", "\nrole_session_name = xx", "\nuse_fips_endpoint = true", "\nuse_dualstack_endpoint = true"} {
		e.config(profile + line)
		wantNew(line, eks.Config{})
	}
	e.credentials("[base]", "aws_access_key_id = "+dev.AccessKeyID, "aws_secret_access_key = corrected")
	wantNew("the source's secret", eks.Config{})
	e.Setenv("AWS_ENDPOINT_URL_STS=" + e.TLSURL)
	wantNew("STS endpoint", eks.Config{})
	e.WantCalls(fakecloud.Any, 0)
}

func TestOneSourceFollowsAnEdit(t *testing.T) {
	e := newTestEnv(t)
	src := e.source(eks.Config{})
	for _, user := range []fakecloud.Credentials{e.user("a"), e.user("b")} {
		e.credentials("[default]", user.INI())
		tok, err := src.Token(t.Context())
		check.NoError(t, err)
		if got := e.verify(tok, "prod").Name; got != user.ARN {
			t.Errorf("signed by %s, want %s", got, user.ARN)
		}
	}
}

func TestOneMFACodeServesEveryClusterAndRegion(t *testing.T) {
	e := newTestEnv(t)
	admin := e.mfaProfile(e.user("dev").INI())
	store := cache.NewMemory(0)
	e.mintInParallel(16, eks.Config{Store: store, MFA: e.mfa, Region: "aws-global"}, admin)
	e.wantSigner(eks.Config{Store: store, Region: "ap-east-1"}, admin)
	e.Setenv("AWS_USE_FIPS_ENDPOINT=true")
	e.wantSigner(eks.Config{Store: store, Region: "us-west-2"}, admin)
	e.WantCalls(fakecloud.AssumeRole, 1)

	further := e.role("further")
	e.wantSigner(eks.Config{Store: store, RoleARNs: []string{further.ARN}}, further.SessionARN(optionSession))
	e.wantPrompts(1)
}

func TestWithoutAStoreASourceStillKeepsItsSession(t *testing.T) {
	e := newTestEnv(t)
	e.mfaProfile(e.user("dev").INI())
	src := e.source(eks.Config{MFA: e.mfa})
	for range 3 {
		_, err := src.Token(t.Context())
		check.NoError(t, err)
	}
	e.wantPrompts(1)
}

func TestCachedRoleNeedsNoParent(t *testing.T) {
	e := newTestEnv(t)
	first, second := e.role("first"), e.role("second")
	e.Setenv(e.user("dev").Env()...)
	cfg := eks.Config{Store: cache.NewMemory(0), RoleARNs: []string{first.ARN, second.ARN}}
	e.wantSigner(cfg, second.SessionARN(optionSession))
	e.Setenv("AWS_CREDENTIAL_EXPIRATION=2001-01-01T00:00:00Z")
	e.wantSigner(cfg, second.SessionARN(optionSession))
	e.WantCalls(fakecloud.AssumeRole, 2)
}

func TestMFAFailures(t *testing.T) {
	e := newTestEnv(t)
	admin := e.mfaProfile(e.user("dev").INI())
	typing := func(code string) eks.Config {
		return eks.Config{MFA: func(context.Context, string) (string, error) { return code, nil }}
	}
	if err := e.failure(eks.Config{}, token.ErrLogin, roleARN("admin")); !errors.Is(err, eks.ErrMFANeeded) {
		t.Errorf("%v does not wrap ErrMFANeeded", err)
	}
	e.wantFailure(typing("hunter2"), token.ErrLogin, "six digits")
	e.WantCalls(fakecloud.AssumeRole, 0)
	e.wantFailure(typing("000001"), token.ErrDenied, "next MFA code")
	e.WantCalls(fakecloud.AssumeRole, 1)
	e.wantSigner(typing(mfaCode[:3]+" "+mfaCode[3:]+"\r\n"), admin)
}

func TestRenewReplacesRevokedSessionsOnce(t *testing.T) {
	e := newTestEnv(t)
	first, second := e.role("first"), e.role("second")
	e.Setenv(e.user("dev").Env()...)
	src := e.source(eks.Config{RoleARNs: []string{first.ARN, second.ARN}})
	rejected, err := src.Token(t.Context())
	check.NoError(t, err)
	e.Revoke(e.verify(rejected, "prod").AccessKeyID)

	renewed, err := src.Renew(t.Context(), rejected)
	check.NoError(t, err)
	e.verify(renewed, "prod")
	e.WantCalls(fakecloud.AssumeRole, 4)

	// Neither a late report nor a cluster that rejects everything costs a call.
	for _, again := range []token.Token{rejected, renewed} {
		_, err = src.Renew(t.Context(), again)
		check.NoError(t, err)
	}
	e.WantCalls(fakecloud.AssumeRole, 4)
}

func TestRenewNeverPrompts(t *testing.T) {
	e := newTestEnv(t)
	e.mfaProfile(e.user("dev").INI())
	cfg := eks.Config{MFA: e.mfa, RoleARNs: []string{e.role("further").ARN}}
	src := e.source(cfg)
	rejected, err := src.Token(t.Context())
	check.NoError(t, err)
	e.Revoke(e.verify(rejected, "prod").AccessKeyID)

	renewed, err := src.Renew(t.Context(), rejected)
	check.NoError(t, err)
	e.verify(renewed, "prod")
	if _, err := e.source(cfg).Renew(t.Context(), rejected); !errors.Is(err, eks.ErrMFANeeded) {
		t.Errorf("with no stored session: %v", err)
	}
	e.wantPrompts(1)

	// With no live token to replace, it is a first sign-in.
	_, err = e.source(cfg).Renew(t.Context(), token.Token{})
	check.NoError(t, err)
	e.wantPrompts(2)
}
