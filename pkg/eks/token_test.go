package eks_test

import (
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func decodeToken(t *testing.T, tok token.Token) *url.URL {
	t.Helper()
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(tok.Value, "k8s-aws-v1."))
	check.NoError(t, err)
	u, err := url.Parse(string(text))
	check.NoError(t, err)
	return u
}

func TestTokenHoldsOnlyWhatTheVerifierAllows(t *testing.T) {
	e := newTestEnv(t)
	session := e.AddSession("arn:aws:iam::"+account+":user/dev", time.Hour)
	e.Setenv(session.Env()...)
	tok := e.wantSigner(eks.Config{}, session.ARN)

	query := decodeToken(t, tok).Query()
	want := []string{"Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders"}
	if got := slices.Sorted(maps.Keys(query)); !slices.Equal(got, want) {
		t.Errorf("parameters %v, want %v", got, want)
	}
	if query.Get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id" || query.Get("X-Amz-Expires") != "60" {
		t.Errorf("signed headers %q, expires %q", query.Get("X-Amz-SignedHeaders"), query.Get("X-Amz-Expires"))
	}
	signed, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	check.NoError(t, err)
	if life := tok.Expiry.Sub(signed); life != 15*time.Minute {
		t.Errorf("the token expires %s after its signing", life)
	}
	if _, err := e.VerifyEKS(tok.Value, "staging"); err == nil {
		t.Error("another cluster accepts the token")
	}
	e.WantCalls(fakecloud.Any, 0)
}

func TestTokenHostInEveryPartition(t *testing.T) {
	const fips, dualStack = "AWS_USE_FIPS_ENDPOINT=true", "AWS_USE_DUALSTACK_ENDPOINT=True"
	for _, tc := range []struct {
		partition, region, host string
		env                     []string
	}{
		{"aws", "eu-west-1", "sts.eu-west-1.amazonaws.com", nil},
		{"aws", "ap-southwest-9", "sts.ap-southwest-9.amazonaws.com", nil},
		{"aws", "aws-global", "sts.amazonaws.com", nil},
		{"aws", "us-east-2", "sts-fips.us-east-2.amazonaws.com", []string{fips}},
		{"aws", "us-east-2", "sts.us-east-2.api.aws", []string{dualStack}},
		{"aws", "us-east-2", "sts-fips.us-east-2.api.aws", []string{fips, dualStack}},
		{"aws-cn", "cn-north-1", "sts.cn-north-1.amazonaws.com.cn", nil},
		{"aws-cn", "cn-north-1", "sts.cn-north-1.api.amazonwebservices.com.cn", []string{dualStack}},
		{"aws-us-gov", "us-gov-west-1", "sts.us-gov-west-1.amazonaws.com", []string{fips}},
		{"aws-eusc", "eusc-de-east-1", "sts.eusc-de-east-1.amazonaws.eu", nil},
		{"aws-iso", "us-iso-east-1", "sts.us-iso-east-1.c2s.ic.gov", nil},
		{"aws-iso-b", "us-isob-east-1", "sts.us-isob-east-1.sc2s.sgov.gov", nil},
		{"aws-iso-e", "eu-isoe-west-1", "sts.eu-isoe-west-1.cloud.adc-e.uk", nil},
		{"aws-iso-f", "us-isof-south-1", "sts.us-isof-south-1.csp.hci.ic.gov", nil},
	} {
		t.Run(tc.host, func(t *testing.T) {
			e := newTestEnv(t)
			dev := e.AddUser("arn:" + tc.partition + ":iam::" + account + ":user/dev")
			role := e.AddRole(fakecloud.Role{ARN: "arn:" + tc.partition + ":iam::" + account + ":role/admin", Trust: []string{dev.ARN}})
			e.Setenv(slices.Concat(dev.Env(), tc.env)...)
			tok := e.wantSigner(eks.Config{Region: tc.region, RoleARNs: []string{role.ARN}}, role.SessionARN(optionSession))
			if got := decodeToken(t, tok).Host; got != tc.host {
				t.Errorf("host %s", got)
			}
		})
	}
}

func TestRegionOrder(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	var cfg eks.Config
	want := func(region string) {
		t.Helper()
		tok, err := e.source(cfg).Token(t.Context())
		check.NoError(t, err)
		if got := e.verify(tok, "prod").Host; got != "sts."+region+".amazonaws.com" {
			t.Errorf("host %s, want region %s", got, region)
		}
	}
	want("us-east-1")
	cfg.Server = "https://0123456789ABCDEF.gr7.eu-north-1.eks.amazonaws.com"
	want("eu-north-1")
	e.config("[default]", "region = eu-west-1")
	want("eu-west-1")
	e.Setenv("AWS_DEFAULT_REGION=eu-west-2")
	want("eu-west-2")
	e.Setenv("AWS_REGION=eu-west-3")
	want("eu-west-3")
	cfg.Cluster = "arn:aws:eks:us-west-1:" + account + ":cluster/prod"
	want("us-west-1")
	cfg.Cluster, cfg.Region = "prod", "us-west-2"
	want("us-west-2")
	e.WantCalls(fakecloud.Any, 0)
}

func TestExpiryIsCappedByTheCredentials(t *testing.T) {
	e := newTestEnv(t)
	session := e.AddSession("arn:aws:iam::"+account+":user/dev", 3*time.Minute)
	e.Setenv(append(session.Env(), "AWS_CREDENTIAL_EXPIRATION="+session.Expiry.Format(time.RFC3339))...)
	if tok := e.wantSigner(eks.Config{}, session.ARN); !tok.Expiry.Equal(session.Expiry.Truncate(time.Second)) {
		t.Errorf("expires %s, the keys %s", tok.Expiry, session.Expiry)
	}

	e.SetSessionLifetime(2 * time.Minute)
	role := e.role("admin")
	if tok := e.wantSigner(eks.Config{RoleARNs: []string{role.ARN}}, role.SessionARN(optionSession)); time.Until(tok.Expiry) > 2*time.Minute {
		t.Errorf("expires %s, after the role's session", tok.Expiry)
	}

	e.Setenv("AWS_CREDENTIAL_EXPIRATION=" + time.Now().Add(-3*time.Hour).Format(time.RFC3339))
	e.wantFailure(eks.Config{}, token.ErrLogin, "expired 3h ago")
}

func TestOversizedTokenIsRefused(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(append(e.user("dev").Env(), "AWS_SESSION_TOKEN="+strings.Repeat("t", 3000))...)
	e.wantFailure(eks.Config{}, token.ErrConfig, "at most 4096")
}

func TestNewRefusesBadOptions(t *testing.T) {
	e := newTestEnv(t)
	role := []string{roleARN("admin")}
	for phrase, cfg := range map[string]eks.Config{
		"no cluster":            {},
		"holds a space":         {Cluster: "prod\r\nX-Other: 1"},
		"limit of 253":          {Cluster: strings.Repeat("a", 254)},
		"ARN of an EKS cluster": {Cluster: roleARN("admin")},
		"ARN says eu-west-1":    {Cluster: "arn:aws:eks:eu-west-1:" + account + ":cluster/prod", Region: "us-east-1"},
		"name of a region":      {Cluster: "prod", Region: "example.com/"},
		"ARN of a role":         {Cluster: "prod", RoleARNs: []string{"admin"}},
		"limit of 16":           {Cluster: "prod", RoleARNs: slices.Repeat(role, 17)},
		"but no role":           {Cluster: "prod", ExternalID: "x"},
		"15m to 12h":            {Cluster: "prod", RoleARNs: role, Duration: time.Minute},
		"cannot name a session": {Cluster: "prod", RoleARNs: role, SessionName: "a b"},
		"to be forwarded":       {Cluster: "prod", RoleARNs: role, SessionName: "me", ForwardSessionName: true},
		"is not JSON":           {Cluster: "prod", Roles: []eks.Role{{ARN: role[0], Policy: policyARN}}},
		"negative":              {Cluster: "prod", Timeout: -1},
		"both a profile":        {Cluster: "prod", Profile: "dev", Identity: eks.FromProvider(static(fakecloud.Credentials{}))},
		"has no role":           {Cluster: "prod", Identity: eks.FromWebIdentity(oidc("t"))},
	} {
		_, err := eks.New(cfg)
		e.WantError(err, token.ErrConfig, phrase)
	}
}
