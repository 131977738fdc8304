package eks_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestExpiredCredentialsAreUsedOnlyFromAProviderThatServesThemOnPurpose(t *testing.T) {
	e := newTestEnv(t)
	dev := e.session("dev")
	expired := func(source string) aws.CredentialsProviderFunc {
		return func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{
				AccessKeyID: dev.AccessKeyID, SecretAccessKey: dev.SecretAccessKey, SessionToken: dev.SessionToken,
				Source: source, CanExpire: true, Expires: time.Now().Add(-10 * time.Minute),
			}, nil
		}
	}
	for _, provider := range []aws.CredentialsProvider{expired(ec2rolecreds.ProviderName), aws.NewCredentialsCache(expired(""))} {
		if left := time.Until(e.wantSigner(eks.Config{Identity: eks.FromProvider(provider)}, dev.ARN).Expiry); left <= 0 || left > 5*time.Minute {
			t.Errorf("the token from %T lasts %v", provider, left)
		}
	}
	e.wantFailure(eks.Config{Identity: eks.FromProvider(expired(""))}, token.ErrLogin, "expired 10m ago")
}

func TestMissingClusterIsNotFoundAndStillDenied(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	_, err := e.source(eks.Config{Region: "eu-west-1"}).Cluster(t.Context())
	if e.WantError(err, token.ErrDenied); token.KindOf(err) != token.ErrNotFound {
		t.Errorf("the kind of %v is %q", err, token.KindOf(err))
	}
}
