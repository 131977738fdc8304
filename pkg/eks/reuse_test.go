package eks_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// mfaProfile makes the default profile an MFA role, and returns its session's ARN.
func (w *world) mfaProfile(base string) string {
	role := w.role("admin", withMFA)
	w.config("[default]", "role_arn = "+role.ARN, "source_profile = base", "mfa_serial = "+mfaSerial, "[profile base]", base)
	return role.SessionARN(profileSession)
}

func TestKeyFollowsWhatSelectsTheIdentityAndNothingElse(t *testing.T) {
	w := newWorld(t)
	dev, store := w.user("dev"), cache.NewMemory(0)
	profile := "[default]\nsource_profile = base\nrole_arn = " + roleARN("a")
	w.credentials("[base]", dev.INI())
	w.config(profile)
	first := w.key(eks.Config{})

	w.config("# edited", "[profile other]", "role_arn = broken", profile, "output = text")
	w.credentials("[other]", w.user("other").INI(), "[base]", dev.INI())
	w.setenv("AWS_PAGER=less", "AWS_PROFILE=default")
	if w.key(eks.Config{MFA: w.mfa, Helpers: &token.Helpers{}, Store: store, Timeout: time.Second, SaveLogins: true}) != first {
		t.Error("an unrelated edit changed the key")
	}

	seen := map[token.Key]string{first: "the first", {}: "the zero key"}
	wantNew := func(change string, cfg eks.Config) {
		t.Helper()
		key := w.key(cfg)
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
		w.config(profile + line)
		wantNew(line, eks.Config{})
	}
	w.credentials("[base]", "aws_access_key_id = "+dev.AccessKeyID, "aws_secret_access_key = corrected")
	wantNew("the source's secret", eks.Config{})
	w.setenv("AWS_ENDPOINT_URL_STS=" + w.TLSURL)
	wantNew("STS endpoint", eks.Config{})
	w.wantCalls(fakecloud.Any, 0)
}

func TestOneSourceFollowsAnEdit(t *testing.T) {
	w := newWorld(t)
	src := w.source(eks.Config{})
	for _, user := range []fakecloud.Credentials{w.user("a"), w.user("b")} {
		w.credentials("[default]", user.INI())
		tok, err := src.Token(t.Context())
		check(t, err)
		if got := w.verify(tok, "prod").Name; got != user.ARN {
			t.Errorf("signed by %s, want %s", got, user.ARN)
		}
	}
}

func TestOneMFACodeServesEveryClusterAndRegion(t *testing.T) {
	w := newWorld(t)
	admin := w.mfaProfile(w.user("dev").INI())
	store := cache.NewMemory(0)
	w.together(16, eks.Config{Store: store, MFA: w.mfa, Region: "aws-global"}, admin)
	w.wantSigner(eks.Config{Store: store, Region: "ap-east-1"}, admin)
	w.setenv("AWS_USE_FIPS_ENDPOINT=true")
	w.wantSigner(eks.Config{Store: store, Region: "us-west-2"}, admin)
	w.wantCalls(fakecloud.AssumeRole, 1)

	further := w.role("further")
	w.wantSigner(eks.Config{Store: store, RoleARNs: []string{further.ARN}}, further.SessionARN(optionSession))
	w.wantPrompts(1)
}

func TestWithoutAStoreASourceStillKeepsItsSession(t *testing.T) {
	w := newWorld(t)
	w.mfaProfile(w.user("dev").INI())
	src := w.source(eks.Config{MFA: w.mfa})
	for range 3 {
		_, err := src.Token(t.Context())
		check(t, err)
	}
	w.wantPrompts(1)
}

func TestCachedRoleNeedsNoParent(t *testing.T) {
	w := newWorld(t)
	first, second := w.role("first"), w.role("second")
	w.setenv(w.user("dev").Env()...)
	cfg := eks.Config{Store: cache.NewMemory(0), RoleARNs: []string{first.ARN, second.ARN}}
	w.wantSigner(cfg, second.SessionARN(optionSession))
	w.setenv("AWS_CREDENTIAL_EXPIRATION=2001-01-01T00:00:00Z")
	w.wantSigner(cfg, second.SessionARN(optionSession))
	w.wantCalls(fakecloud.AssumeRole, 2)
}

func TestMFAFailures(t *testing.T) {
	w := newWorld(t)
	admin := w.mfaProfile(w.user("dev").INI())
	typing := func(code string) eks.Config {
		return eks.Config{MFA: func(context.Context, string) (string, error) { return code, nil }}
	}
	if err := w.failure(eks.Config{}, token.ErrLogin, roleARN("admin")); !errors.Is(err, eks.ErrMFANeeded) {
		t.Errorf("%v does not wrap ErrMFANeeded", err)
	}
	w.wantFailure(typing("hunter2"), token.ErrLogin, "six digits")
	w.wantCalls(fakecloud.AssumeRole, 0)
	w.wantFailure(typing("000001"), token.ErrDenied, "next MFA code")
	w.wantCalls(fakecloud.AssumeRole, 1)
	w.wantSigner(typing(mfaCode[:3]+" "+mfaCode[3:]+"\r\n"), admin)
}

func TestRenewReplacesRevokedSessionsOnce(t *testing.T) {
	w := newWorld(t)
	first, second := w.role("first"), w.role("second")
	w.setenv(w.user("dev").Env()...)
	src := w.source(eks.Config{RoleARNs: []string{first.ARN, second.ARN}})
	rejected, err := src.Token(t.Context())
	check(t, err)
	w.Revoke(w.verify(rejected, "prod").AccessKeyID)

	renewed, err := src.Renew(t.Context(), rejected)
	check(t, err)
	w.verify(renewed, "prod")
	w.wantCalls(fakecloud.AssumeRole, 4)

	// Neither a late report nor a cluster that rejects everything costs a call.
	for _, again := range []token.Token{rejected, renewed} {
		_, err = src.Renew(t.Context(), again)
		check(t, err)
	}
	w.wantCalls(fakecloud.AssumeRole, 4)
}

func TestRenewNeverPrompts(t *testing.T) {
	w := newWorld(t)
	w.mfaProfile(w.user("dev").INI())
	cfg := eks.Config{MFA: w.mfa, RoleARNs: []string{w.role("further").ARN}}
	src := w.source(cfg)
	rejected, err := src.Token(t.Context())
	check(t, err)
	w.Revoke(w.verify(rejected, "prod").AccessKeyID)

	renewed, err := src.Renew(t.Context(), rejected)
	check(t, err)
	w.verify(renewed, "prod")
	if _, err := w.source(cfg).Renew(t.Context(), rejected); !errors.Is(err, eks.ErrMFANeeded) {
		t.Errorf("with no stored session: %v", err)
	}
	w.wantPrompts(1)

	// With no live token to replace, it is a first sign-in.
	_, err = w.source(cfg).Renew(t.Context(), token.Token{})
	check(t, err)
	w.wantPrompts(2)
}
