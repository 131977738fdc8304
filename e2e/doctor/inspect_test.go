package doctor_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	upstream "sigs.k8s.io/aws-iam-authenticator/pkg/token"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/inspect"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

const tokenPrefix = "k8s-aws-v1."

// TestInspectAgreesWithTheVerifier corrupts a valid token in many ways. The real
// verifier of every partition must refuse it, before asking STS, exactly when
// inspect finds that one of the verifier's rules is broken.
func TestInspectAgreesWithTheVerifier(t *testing.T) {
	l := lab.New(t)
	user := l.NewUser(t)
	user.Setenv(l.Cloud.AddSession("arn:aws:sts::"+account+":assumed-role/admin/dev", time.Hour).Env()...)
	good := user.MustRun(lab.Plugin, "eks", "--cluster-name", "prod", "--region", "eu-west-1", "--token-only")

	logrus.SetLevel(logrus.WarnLevel) // the verifier logs each host that it does not know
	var verifiers []*lab.Authenticator
	for _, partition := range []string{"aws", "aws-cn", "aws-us-gov", "aws-iso", "aws-iso-b", "aws-iso-e", "aws-iso-f", "aws-eusc"} {
		verifiers = append(verifiers, l.NewAuthenticator(t, "prod", partition))
	}
	outcomes := map[bool]int{}
	for name, token := range variantsOf(t, good) {
		wellFormed := slices.ContainsFunc(verifiers, func(v *lab.Authenticator) bool {
			_, err := v.VerifyEKS(token)
			_, askedSTS := errors.AsType[upstream.STSError](err)
			return err == nil || askedSTS
		})
		outcomes[wellFormed]++

		report, err := inspect.Explain([]byte(token), time.Now())
		check.NoError(t, err)
		broken := slices.DeleteFunc(slices.Clone(report.Problems), func(p inspect.Problem) bool {
			return slices.Contains([]string{"extra-header", "not-yet-valid", "signature", "credential"}, p.Rule) // STS checks these
		})
		if wellFormed != (len(broken) == 0) {
			t.Errorf("%s: the verifier finds it well formed: %t; inspect finds %v", name, wellFormed, broken)
		}
		if _, err := verifiers[0].VerifyEKS(token); err == nil && len(report.Problems) > 0 {
			t.Errorf("%s: it signs in, and inspect finds %v", name, report.Problems)
		}
	}
	if outcomes[true] < 30 || outcomes[false] < 30 {
		t.Errorf("too few of one outcome to compare: %v", outcomes)
	}
}

func variantsOf(t *testing.T, good string) map[string]string {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(good, tokenPrefix))
	check.NoError(t, err)
	url := string(decoded)
	encode := func(url string) string { return tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(url)) }
	variants := map[string]string{
		"unchanged":       good,
		"padded":          good + "=",
		"another version": strings.Replace(good, "v1", "v2", 1),
		"longest":         encode(url + strings.Repeat("0", 3063-len(url))),
		"too long":        encode(url + strings.Repeat("0", 3064-len(url))),
	}
	edit := func(old, replacement string) {
		if !strings.Contains(url, old) {
			t.Fatalf("the URL has no %q", old)
		}
		variants[old+" -> "+replacement] = encode(strings.Replace(url, old, replacement, 1))
	}

	const host = "sts.eu-west-1.amazonaws.com"
	for old, replacements := range map[string][]string{
		"https://":          {"http://", "HTTPS://", "", "https://dev@", "%"},
		host:                {"sts.amazonaws.com", host + ":443", host + ".", strings.ToUpper(host), "vpce-1.sts.eu-west-1.vpce.amazonaws.com", host + ".example.com", "localhost", ""},
		"/?":                {"?", "//?", "/x?", "/?a=b&", "/?&", "/?;", "/?%zz&", "/?action=GetCallerIdentity&", "/?Version=1&", "/#"},
		"Action=":           {"action=", "ACTION=", "Action=x", "Version2="},
		"X-Amz-Expires=60":  {"", "X-Amz-Expires=0", "X-Amz-Expires=900", "X-Amz-Expires=901", "X-Amz-Expires=-1", "X-Amz-Expires=1m"},
		"x-k8s-aws-id":      {"X-K8s-Aws-Id", "x-k8s-aws-id2", "x-k8s-aws-id%3Bx-other", ""},
		"X-Amz-Credential=": {"x-amz-credential=", "X-Amz-Credential=/"},
	} {
		for _, replacement := range replacements {
			edit(old, replacement)
		}
	}
	_, rest, _ := strings.Cut(url, "X-Amz-Date=")
	date := "X-Amz-Date=" + rest[:16]
	edit(date, "")
	edit(date, "X-Amz-Date=today")
	for _, age := range []time.Duration{-time.Hour, 5 * time.Minute, 16 * time.Minute} {
		edit(date, "X-Amz-Date="+time.Now().UTC().Add(-age).Format("20060102T150405Z"))
	}
	for _, service := range []string{"sts", "sts-fips", "iam"} {
		for _, region := range []string{
			"us-east-1", "xx-new-9", "cn-north-1", "us-gov-west-1", "us-iso-east-1", "us-isob-east-1",
			"eu-isoe-west-1", "us-isof-south-1", "eusc-de-east-1", "aws-global", "bad-", "b_d",
		} {
			for _, domain := range []string{
				"amazonaws.com", "api.aws", "amazonaws.com.cn", "api.amazonwebservices.com.cn", "amazonaws.eu", "api.amazonwebservices.eu",
				"c2s.ic.gov", "api.aws.ic.gov", "sc2s.sgov.gov", "cloud.adc-e.uk", "csp.hci.ic.gov",
			} {
				edit(host, service+"."+region+"."+domain)
			}
		}
	}
	return variants
}

func TestInspectReadsTheAWSCLI(t *testing.T) {
	l := lab.New(t)
	dev := l.Cloud.AddUser("arn:aws:iam::" + account + ":user/dev")
	user := l.NewUser(t, "aws")
	user.Setenv(dev.Env()...)
	output := user.WriteFile("output.json", user.MustRun("aws", "eks", "get-token", "--cluster-name", "prod", "--region", "eu-west-1"))

	// The lab sets AWS_ENDPOINT_URL, which the AWS CLI signs into its token.
	result := user.Run(lab.Plugin, "inspect", output, "-o", "json")
	var report inspect.Report
	check.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	wrongHost := slices.ContainsFunc(report.Problems, func(p inspect.Problem) bool { return p.Rule == "host" })
	if result.Code != 4 || !wrongHost || report.EKS.AccessKeyID != dev.AccessKeyID || report.EKS.Region != "eu-west-1" {
		t.Error(result)
	}
}
