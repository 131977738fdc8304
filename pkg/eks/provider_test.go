package eks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const policyARN = "arn:aws:iam::aws:policy/ReadOnlyAccess"

func TestEachRoleHasItsOwnParameters(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	hub := e.role("hub", func(r *fakecloud.Role) { r.ExternalID = "hub-id" })
	tenant := e.AddRole(fakecloud.Role{ARN: roleARN("tenant"), Trust: []string{hub.ARN}, ExternalID: "tenant-id"})
	tags := map[string]string{"team": "shop", "env": "prod"}
	src := e.source(eks.Config{RoleARNs: []string{hub.ARN}, ExternalID: "hub-id", Roles: []eks.Role{{
		ARN: tenant.ARN, ExternalID: "tenant-id", SessionName: "deploy", Duration: 20 * time.Minute,
		Tags: tags, TransitiveTagKeys: []string{"team"}, SourceIdentity: "sam", Policy: "{}", PolicyARNs: []string{policyARN},
	}}})
	tags["team"] = "changed after New"
	tok, err := src.Token(t.Context())
	check.NoError(t, err)
	if got := e.verify(tok, "prod").Name; got != tenant.SessionARN("deploy") {
		t.Errorf("signed by %s", got)
	}

	calls := e.Calls(fakecloud.AssumeRole)
	for name, want := range map[string]string{
		"DurationSeconds": "1200", "SourceIdentity": "sam", "Policy": "{}", "PolicyArns.member.1.arn": policyARN,
		"Tags.member.1.Key": "env", "Tags.member.2.Value": "shop", "TransitiveTagKeys.member.1": "team",
	} {
		if first, second := calls[0].Form.Get(name), calls[1].Form.Get(name); second != want || first == want {
			t.Errorf("%s is %q and then %q, want %q in the second call only", name, first, second, want)
		}
	}
}

func TestEveryRoleParameterIsInTheKey(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	admin := roleARN("admin")
	if e.key(eks.Config{Roles: []eks.Role{{ARN: admin}}}) != e.key(eks.Config{RoleARNs: []string{admin}}) {
		t.Error("two ways to give one role have different keys")
	}
	seen := map[token.Key]bool{}
	for _, role := range []eks.Role{
		{},
		{ExternalID: "ab"},
		{SessionName: "ab"},
		{Duration: 20 * time.Minute},
		{SourceIdentity: "{}"},
		{Policy: "{}"},
		{PolicyARNs: []string{"a", "b"}},
		{TransitiveTagKeys: []string{"a", "b"}},
		{Tags: map[string]string{"a": "b"}},
		{Tags: map[string]string{"a": "c"}},
	} {
		role.ARN = admin
		key := e.key(eks.Config{Roles: []eks.Role{role}})
		if seen[key] {
			t.Errorf("%+v has the key of another role", role)
		}
		seen[key] = true
	}
}

func TestWebIdentityRoleTakesPoliciesButNoTags(t *testing.T) {
	e := newTestEnv(t)
	ci := e.AddRole(fakecloud.Role{ARN: roleARN("ci"), WebIdentityTokens: []string{"job.oidc.token"}})
	cfg := eks.Config{Identity: eks.FromWebIdentity(oidc("job.oidc.token")), Roles: []eks.Role{{ARN: ci.ARN, Policy: "{}", PolicyARNs: []string{policyARN}}}}
	e.wantSigner(cfg, ci.SessionARN(optionSession))
	if form := e.Calls(fakecloud.AssumeRoleWithWebIdentity)[0].Form; form.Get("Policy") != "{}" || form.Get("PolicyArns.member.1.arn") != policyARN {
		t.Error("the session is not limited by the policies")
	}
	cfg.Roles[0].SourceIdentity = "sam"
	_, err := eks.New(e.withDefaults(cfg))
	e.WantError(err, token.ErrConfig, "from the token")
}

func TestEachWayToSelectAnIdentityHasItsOwnKey(t *testing.T) {
	e := newTestEnv(t)
	e.ssoLogin(fakecloud.SSOLogin{Session: "corp"})
	e.Setenv(append(e.user("dev").Env(), "FIRST_JOB=a.b.c", "SECOND_JOB=d.e.f")...)
	admin := []string{roleARN("admin")}
	seen := map[token.Key]bool{{}: true}
	for i, cfg := range []eks.Config{
		{RoleARNs: admin},
		{RoleARNs: admin, Env: []string{"AWS_ENDPOINT_URL_STS=https://sts.example"}},
		{RoleARNs: admin, OIDC: "env:FIRST_JOB"},
		{RoleARNs: admin, OIDC: "env:SECOND_JOB"},
		{Roles: []eks.Role{{ARN: admin[0], Policy: "{}"}}, OIDC: "env:SECOND_JOB"},
		{SSOSession: "corp", SSOAccount: "111122223333", SSORole: "Dev"},
		{SSOSession: "corp", SSOAccount: "111122223333", SSORole: "Admin"},
		{SSOSession: "corp", SSOAccount: "444455556666", SSORole: "Admin"},
		{SSOSession: "corp", SSOAccount: "444455556666", SSORole: "Admin", Env: []string{"AWS_ENDPOINT_URL_SSO=https://sso.example"}},
	} {
		key := e.key(cfg)
		if seen[key] {
			t.Errorf("configuration %d has no key of its own", i)
		}
		seen[key] = true
	}
}

func TestClustersShareOneSession(t *testing.T) {
	e := newTestEnv(t)
	admin := e.mfaProfile(e.user("dev").INI())
	src, err := eks.New(eks.Config{Cluster: "other", Env: e.Env, MFA: e.mfa})
	check.NoError(t, err)
	for cluster, host := range map[string]string{"prod": "sts.us-east-1.amazonaws.com", clusterARN("prod"): "sts.eu-west-1.amazonaws.com"} {
		bound, err := src.WithCluster(cluster)
		check.NoError(t, err)
		tok, err := bound.Token(t.Context())
		check.NoError(t, err)
		if who := e.verify(tok, "prod"); who.Name != admin || who.Host != host {
			t.Errorf("%s: got %+v", cluster, who)
		}
	}
	e.wantPrompts(1)
}

func TestSourceListsUsableClusters(t *testing.T) {
	e := newTestEnv(t)
	dev := e.user("dev")
	e.Setenv(dev.Env()...)
	var want []string
	for i := range 9 {
		c := e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN(fmt.Sprint("team-", i))})
		want = append(want, c.ARN+" "+c.Endpoint)
	}
	e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("new"), Status: "CREATING"})
	e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("secret"), Denied: []string{dev.ARN}})
	src := e.source(eks.Config{Region: "us-west-2"})

	clusters, err := src.ListClusters(t.Context(), "eu-west-1")
	var got []string
	for _, c := range clusters {
		got = append(got, c.ID+" "+c.Server)
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) || strings.Count(e.log.String(), "leaving out") != 2 {
		t.Errorf("got %v, %v\n%s", got, err, e.log.String())
	}
	if clusters, err := src.ListClusters(t.Context(), ""); err != nil || len(clusters) != 0 {
		t.Errorf("in the source's own region: %v, %v", clusters, err)
	}
	_, err = src.ListClusters(t.Context(), "example.com/")
	e.WantError(err, token.ErrConfig, "name of a region")
	e.Break(fakecloud.EKSDescribeCluster, fakecloud.Reply(http.StatusOK, "application/json", "{}").Times(1))
	_, err = src.ListClusters(t.Context(), "eu-west-1")
	e.WantError(err, token.ErrUnreachable, "look up cluster")
}

func TestListingFailsIfNoClusterMayBeDescribed(t *testing.T) {
	e := newTestEnv(t)
	dev := e.user("dev")
	e.Setenv(dev.Env()...)
	e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("secret"), Denied: []string{dev.ARN}})
	_, err := e.source(eks.Config{}).ListClusters(t.Context(), "eu-west-1")
	e.WantError(err, token.ErrDenied, "eks:DescribeCluster")
}

func TestMissingClusterAndCancellationHaveTheirOwnKinds(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	src := e.source(eks.Config{Region: "eu-west-1"})
	if _, err := src.Cluster(t.Context()); token.KindOf(err) != token.ErrNotFound || !errors.Is(err, token.ErrDenied) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, lookUpErr := src.Cluster(ctx)
	_, listErr := src.ListClusters(ctx, "")
	for _, err := range []error{lookUpErr, listErr} {
		if !errors.Is(err, context.Canceled) || errors.Is(err, token.ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnEmptyIdentityNeverUsesTheHostsIdentity(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("host").Env()...)
	e.SetInstance(roleARN("node"), "")
	_, err := eks.New(e.withDefaults(eks.Config{Identity: eks.FromProvider(nil), RoleARNs: []string{e.role("admin").ARN}}))
	e.WantError(err, token.ErrConfig, "is empty")
	e.wantFailure(eks.Config{Identity: eks.FromProvider(static(fakecloud.Credentials{}))}, token.ErrLogin)
	tenant := e.user("tenant")
	e.wantSigner(eks.Config{Identity: eks.FromProvider(static(tenant))}, tenant.ARN)
	e.WantCalls(fakecloud.Any, 0)
}

func TestPrintingShowsNoSecret(t *testing.T) {
	e := newTestEnv(t)
	dev := e.session("dev")
	cfg := eks.Config{
		Cluster: "prod", Env: dev.Env(), Identity: eks.FromProvider(static(dev)).WithCacheKey(dev.SecretAccessKey), Store: cache.NewMemory(0),
		Roles: []eks.Role{{ARN: roleARN("admin"), ExternalID: dev.SessionToken}},
	}
	src, err := eks.New(cfg)
	check.NoError(t, err)
	for _, value := range []any{cfg, &cfg, src, *src, struct{ Config eks.Config }{cfg}} {
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			if text := fmt.Sprintf(verb, value); !strings.Contains(text, "cluster=prod") {
				t.Errorf("%s of %T does not name the cluster", verb, value)
			} else {
				out.WriteString(text)
			}
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		e.WantNoSecret(out.String())
	}

	var out strings.Builder
	fmt.Fprintf(&out, "%v %+v %#v", cfg.Roles, cfg.Roles[0], &cfg.Roles[0])
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "role", cfg.Roles[0])
	if e.WantNoSecret(out.String()); strings.Count(out.String(), roleARN("admin")) != 4 {
		t.Errorf("the role is not always named: %s", out.String())
	}
}

func TestRenewableLoginsErrorNamesSaveLogins(t *testing.T) {
	forEachLogin(t, -time.Hour, func(_ *testing.T, e *testEnv, l savedLogin) {
		e.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "SaveLogins", l.command)
	})
	e := newTestEnv(t)
	e.ssoLogin(fakecloud.SSOLogin{Lifetime: -time.Hour})
	if err := e.failure(eks.Config{Profile: "dev"}, token.ErrLogin); strings.Contains(token.Remedy(err), "SaveLogins") {
		t.Errorf("for a login with no refresh token: %s", token.Remedy(err))
	}
}
