package fakecloud_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// A tokenSpec is what goes into an EKS token.
type tokenSpec struct {
	base, query, region string
	header              http.Header
	signedAt            time.Time
	key                 fakecloud.Credentials
}

// presign makes a token for the cluster "prod" with the SDK's signer.
func presign(t *testing.T, key fakecloud.Credentials, change func(*tokenSpec)) string {
	t.Helper()
	spec := tokenSpec{
		base:     "https://sts.eu-west-1.amazonaws.com/",
		query:    "Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60",
		region:   "eu-west-1",
		header:   http.Header{"X-K8s-Aws-Id": {"prod"}},
		signedAt: time.Now(),
		key:      key,
	}
	if change != nil {
		change(&spec)
	}
	req, err := http.NewRequest(http.MethodGet, spec.base+"?"+spec.query, nil)
	check.NoError(t, err)
	req.Header = spec.header
	url, _, err := v4.NewSigner().PresignHTTP(t.Context(), sdkKey(spec.key), req, emptySHA256, "sts", spec.region, spec.signedAt)
	check.NoError(t, err)
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(url))
}

func TestVerifyEKS(t *testing.T) {
	cloud := start(t)
	session := cloud.AddSession(devARN, time.Hour)
	at := func(host, region string) func(*tokenSpec) {
		return func(s *tokenSpec) { s.base, s.region = "https://"+host+"/", region }
	}
	query := func(old, replacement string) func(*tokenSpec) {
		return func(s *tokenSpec) { s.query = strings.Replace(s.query, old, replacement, 1) }
	}
	signed := func(d time.Duration) func(*tokenSpec) {
		return func(s *tokenSpec) { s.signedAt = s.signedAt.Add(d) }
	}
	for _, tc := range []struct {
		name    string
		change  func(*tokenSpec)
		wantErr string
	}{
		{"plain", nil, ""},
		{"global host", at("sts.amazonaws.com", "us-east-1"), ""},
		{"FIPS", at("sts-fips.us-east-2.amazonaws.com", "us-east-2"), ""},
		{"dual stack", at("sts.eu-west-1.api.aws", "eu-west-1"), ""},
		{"China", func(s *tokenSpec) {
			at("sts.cn-north-1.amazonaws.com.cn", "cn-north-1")(s)
			s.key = cloud.AddUser("arn:aws-cn:iam::111122223333:user/dev")
		}, ""},
		{"older than X-Amz-Expires", signed(-10 * time.Minute), ""},

		{"too old", signed(-16 * time.Minute), "Signature expired"},
		{"from the future", signed(time.Hour), "not yet current"},
		{"key of another partition", at("sts.us-gov-west-1.amazonaws.com", "us-gov-west-1"), "InvalidClientTokenId"},
		{"domain of another partition", at("sts.cn-north-1.amazonaws.com", "cn-north-1"), "not a public STS host"},
		{"signed for another region", at("sts.amazonaws.com", "eu-west-1"), "valid region"},
		{"VPC endpoint", at("vpce-1.sts.eu-west-1.vpce.amazonaws.com", "eu-west-1"), "not a public STS host"},
		{"port", at("sts.eu-west-1.amazonaws.com:8443", "eu-west-1"), "not a public STS host"},
		{"http", func(s *tokenSpec) { s.base = "http://sts.eu-west-1.amazonaws.com/" }, "https"},
		{"path", func(s *tokenSpec) { s.base += "x" }, "path"},
		{"other action", query("GetCallerIdentity", "GetSessionToken"), "action"},
		{"no expiry", query("&X-Amz-Expires=60", ""), "X-Amz-Expires"},
		{"long expiry", query("=60", "=901"), "X-Amz-Expires"},
		{"extra parameter", query("&", "&x-id=1&"), "not allowed"},
		{"repeated parameter", query("&", "&action=GetCallerIdentity&"), "repeated"},
		{"other cluster", func(s *tokenSpec) { s.header.Set("X-K8s-Aws-Id", "staging") }, "SignatureDoesNotMatch"},
		{"no cluster", func(s *tokenSpec) { s.header = http.Header{} }, "not signed"},
		{"extra header", func(s *tokenSpec) { s.header.Set("Amz-Sdk-Request", "attempt=1") }, "SignatureDoesNotMatch"},
		{"wrong secret", func(s *tokenSpec) { s.key.SecretAccessKey += "x" }, "SignatureDoesNotMatch"},
		{"no session token", func(s *tokenSpec) { s.key.SessionToken = "" }, "InvalidClientTokenId"},
		{"expired session", func(s *tokenSpec) { s.key = cloud.AddSession(devARN, -time.Second) }, "ExpiredToken"},
		{"too large", func(s *tokenSpec) { s.key.SessionToken = strings.Repeat("x", 4096) }, "too large"},
	} {
		_, err := cloud.VerifyEKS(presign(t, session, tc.change), "prod")
		expect(t, tc.name, err, tc.wantErr)
	}
}

func TestEKSTokenDiesWithItsSession(t *testing.T) {
	cloud := start(t)
	session := cloud.AddSession(devARN, 5*time.Minute)
	token := presign(t, session, nil)
	who, err := cloud.VerifyEKS(token, "prod")
	if err != nil || who.Name != devARN || !who.Expiry.Equal(session.Expiry) {
		t.Errorf("got %+v, %v; want %s until %v", who, err, devARN, session.Expiry)
	}
	cloud.Revoke(who.AccessKeyID)
	_, err = cloud.VerifyEKS(token, "prod")
	expect(t, "revoked session", err, "InvalidClientTokenId")
}

func TestSTSAnswersAPresignedRequestInJSON(t *testing.T) {
	cloud := start(t)
	url, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(presign(t, cloud.AddUser(devARN), nil), "k8s-aws-v1."))
	check.NoError(t, err)
	body, err := fetch(t.Context(), cloud, "GET", string(url), "", "X-K8s-Aws-Id", "prod", "Accept", "application/json")
	want := `{"GetCallerIdentityResponse":{"GetCallerIdentityResult":{"Account":"111122223333","Arn":"` + devARN
	if err != nil || !strings.HasPrefix(strings.Join(strings.Fields(body), ""), want) {
		t.Errorf("got %s, %v", body, err)
	}
}
