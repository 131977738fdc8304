package eks_test

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestOutputSettingsDoNotChangeStdout(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.config("[default]", dev.INI(), "output = text")
	u.WantPrincipal(u.token(), dev.ARN)
	u.Setenv("AWS_DEFAULT_OUTPUT=text")
	u.WantPrincipal(u.token("--refresh"), dev.ARN)
}

func TestTokenSignsOnlyHostAndCluster(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.Setenv(dev.Env()...)
	answer, _ := u.WantPrincipal(u.token(), dev.ARN)
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(answer.Token, "k8s-aws-v1."))
	u.check(err)
	presigned, err := url.Parse(string(text))
	u.check(err)
	if q := presigned.Query(); len(q) != 8 || q.Get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id" || q.Get("X-Amz-Expires") != "60" {
		t.Errorf("got %v", q)
	}
}

func TestPrivateSTSEndpointStaysOutOfTheToken(t *testing.T) {
	u := newUser(t)
	const private = "vpce-0123.sts.eu-west-1.vpce.amazonaws.com" // reached through the fake's proxy
	role := u.role("admin")
	u.Setenv(append(u.iamUser("dev").Env(), "AWS_ENDPOINT_URL_STS=https://"+private)...)
	_, who := u.WantPrincipal(u.token("--region", "eu-west-1", "--role-arn", role.ARN), role.SessionARN(flagSession))
	if asked := u.Calls(fakecloud.AssumeRole)[0].Host; asked != private || who.Host != "sts.eu-west-1.amazonaws.com" {
		t.Errorf("asked %s, and signed for %s", asked, who.Host)
	}
}

func TestPartitionsAndEndpointVariants(t *testing.T) {
	u := newUser(t)
	for _, tc := range []struct{ partition, settings, host string }{
		{"aws-cn", "region = cn-northwest-1", "sts.cn-northwest-1.amazonaws.com.cn"},
		{"aws-us-gov", "region = us-gov-east-1\nuse_fips_endpoint = true", "sts.us-gov-east-1.amazonaws.com"},
		{"aws", "region = us-west-2\nuse_fips_endpoint = true", "sts-fips.us-west-2.amazonaws.com"},
		{"aws", "region = us-west-2\nuse_dualstack_endpoint = true", "sts.us-west-2.api.aws"},
	} {
		dev := u.AddUser("arn:" + tc.partition + ":iam::" + account + ":user/dev")
		u.config("[default]", dev.INI(), tc.settings)
		if _, who := u.WantPrincipal(u.token(), dev.ARN); who.Host != tc.host {
			t.Errorf("signed for %s, want %s", who.Host, tc.host)
		}
	}
}

func TestRegionDefaultsToTheClustersHost(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.Setenv(dev.Env()...)
	if _, who := u.WantPrincipal(u.token(), dev.ARN); who.Host != "sts.us-east-1.amazonaws.com" {
		t.Errorf("signed for %s", who.Host)
	}
	u.Setenv(`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1",` +
		`"spec":{"cluster":{"server":"https://AB12.gr7.ap-south-1.eks.amazonaws.com"}}}`)
	if _, who := u.WantPrincipal(u.token(), dev.ARN); who.Host != "sts.ap-south-1.amazonaws.com" {
		t.Errorf("signed for %s", who.Host)
	}
	u.WantCalls(fakecloud.Any, 0)
}

func TestTokenThatWouldBeTooLargeIsAnError(t *testing.T) {
	u := newUser(t)
	u.Setenv(append(u.iamUser("dev").Env(), "AWS_SESSION_TOKEN="+strings.Repeat("t", 3000))...)
	u.WantFailure(u.token(), 2, "4096")
}

func TestReportedExpiryFollowsTheCredentials(t *testing.T) {
	u := newUser(t)
	session := u.AddSession(u.iamUser("dev").ARN, 3*time.Minute)
	u.Setenv(append(session.Env(), "AWS_CREDENTIAL_EXPIRATION="+session.Expiry.Format(time.RFC3339))...)
	if answer, _ := u.WantPrincipal(u.token(), session.ARN); !answer.Expiry.Before(session.Expiry) {
		t.Errorf("told %s, but the keys end at %s", answer.Expiry, session.Expiry)
	}
}

func TestExpiredCredentialsGiveNoToken(t *testing.T) {
	u := newUser(t)
	session := u.AddSession(u.iamUser("dev").ARN, -time.Minute)
	u.Setenv(append(session.Env(), "AWS_CREDENTIAL_EXPIRATION="+session.Expiry.Format(time.RFC3339))...)
	u.WantFailure(u.token(), 3, "expired")
}

func TestClockSkewIsNamed(t *testing.T) {
	u := newUser(t)
	u.Setenv(u.iamUser("dev").Env()...)
	u.SetClockOffset(20 * time.Minute)
	u.WantFailure(u.token("--role-arn", u.role("admin").ARN), 4, "clock skew", "behind")
}
