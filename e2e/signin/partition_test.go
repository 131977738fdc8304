package signin_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func TestUpstreamVerifierAcceptsEachPartitionsHosts(t *testing.T) {
	t.Parallel()
	const (
		fips      = "AWS_USE_FIPS_ENDPOINT=true"
		dualStack = "AWS_USE_DUALSTACK_ENDPOINT=true"
	)
	l := lab.New(t)

	for _, test := range []struct {
		partition, region string
		env               []string
		host              string
	}{
		{"aws", "eu-west-1", nil, "sts.eu-west-1.amazonaws.com"},
		{"aws", "aws-global", nil, "sts.amazonaws.com"},
		{"aws", "us-east-2", []string{fips}, "sts-fips.us-east-2.amazonaws.com"},
		{"aws", "eu-west-1", []string{dualStack}, "sts.eu-west-1.api.aws"},
		{"aws", "us-east-2", []string{fips, dualStack}, "sts-fips.us-east-2.api.aws"},
		{"aws-cn", "cn-north-1", nil, "sts.cn-north-1.amazonaws.com.cn"},
		{"aws-cn", "cn-northwest-1", []string{dualStack}, "sts.cn-northwest-1.api.amazonwebservices.com.cn"},
		{"aws-us-gov", "us-gov-west-1", nil, "sts.us-gov-west-1.amazonaws.com"},
		{"aws-us-gov", "us-gov-east-1", []string{fips}, "sts.us-gov-east-1.amazonaws.com"},
		{"aws-us-gov", "us-gov-west-1", []string{dualStack}, "sts.us-gov-west-1.api.aws"},
		{"aws-iso", "us-iso-east-1", nil, "sts.us-iso-east-1.c2s.ic.gov"},
		{"aws-eusc", "eusc-de-east-1", nil, "sts.eusc-de-east-1.amazonaws.eu"},
	} {
		t.Run(test.host, func(t *testing.T) {
			dev := l.Cloud.AddUser("arn:" + test.partition + ":iam::111122223333:user/dev")
			user := l.NewUser(t)
			user.Setenv(append(dev.Env(), test.env...)...)
			token := user.MustRun(lab.Plugin, "eks", "--cluster-name", "prod", "--region", test.region, "--token-only")

			caller, err := l.NewAuthenticator(t, "prod", test.partition).VerifyEKS(token)
			if err != nil {
				t.Fatal(err)
			}
			if caller.ARN != dev.ARN || caller.STSEndpoint != test.host {
				t.Errorf("%s verified %s, want %s", caller.STSEndpoint, caller.ARN, dev.ARN)
			}
		})
	}
}

func TestUpstreamVerifierRefusesAnotherPartitionsHost(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := l.NewUser(t)
	user.Setenv(l.Cloud.AddUser("arn:aws-cn:iam::111122223333:user/dev").Env()...)
	token := user.MustRun(lab.Plugin, "eks", "--cluster-name", "prod", "--region", "cn-north-1", "--token-only")

	_, err := l.NewAuthenticator(t, "prod", "aws").VerifyEKS(token)
	if err == nil || !strings.Contains(err.Error(), "does not support hostname") {
		t.Errorf("got %v, want the host rejected", err)
	}
}
