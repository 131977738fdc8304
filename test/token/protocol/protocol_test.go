// Package protocol tests what the binary says to its clients.
package protocol

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func TestScripts(t *testing.T) { clitest.RunScripts(t) }

const (
	devARN   = "arn:aws:iam::111122223333:user/dev"
	devEmail = "dev@example.com"
)

var eks = []string{"eks", "--cluster-name", clitest.Cluster}

// signedIn returns a user with AWS keys and Application Default Credentials.
func signedIn(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv(u.Cloud.AddUser(devARN).Env()...)
	u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("adc.json", string(u.Cloud.AddGoogleUser(devEmail).JSON())))
	return u
}

func TestAnswersInTheVersionAskedWhateverWarmedTheCache(t *testing.T) {
	u := signedIn(t)
	for _, version := range []string{"v1beta1", "v1", "v1alpha1"} {
		for who, args := range map[string][]string{devARN: eks, devEmail: {"gke"}} {
			r := u.With(clitest.ExecInfo(version)).Run(args...)
			answer, _ := u.WantPrincipal(r, who)
			if answer.APIVersion != "client.authentication.k8s.io/"+version || r.Stderr != "" || !answer.Expiry.After(time.Now()) {
				t.Errorf("asked for %s, got %s until %v; stderr: %s", version, answer.APIVersion, answer.Expiry, r.Stderr)
			}
		}
	}
	if n := u.Cloud.Count(fakecloud.GoogleToken); n != 1 {
		t.Errorf("%d tokens were minted, want 1", n)
	}
}

func TestNoRequestIsAnsweredInV1beta1Silently(t *testing.T) {
	u := signedIn(t)
	for _, r := range []clitest.Result{u.Run(eks...), u.With(execcred.EnvVar + "=").Run(eks...)} {
		if got := u.WantCredential(r).APIVersion; got != execcred.V1beta1 || r.Stderr != "" {
			t.Errorf("got %s; stderr: %s", got, r.Stderr)
		}
	}
}

func TestMalformedRequestIsAnsweredInV1beta1WithAWarning(t *testing.T) {
	u := signedIn(t)
	for _, info := range []string{"not json", "[]", "{}"} {
		r := u.With(execcred.EnvVar + "=" + info).Run(eks...)
		if got := u.WantCredential(r).APIVersion; got != execcred.V1beta1 || !strings.Contains(r.Stderr, "warning") || !strings.Contains(r.Stderr, execcred.EnvVar) {
			t.Errorf("%s: got %s; stderr: %s", info, got, r.Stderr)
		}
	}
}

func TestUnknownVersionIsRefused(t *testing.T) {
	u := signedIn(t)
	u.WantFailure(u.With(clitest.ExecInfo("v2")).Run(eks...), 2, "/v2", execcred.V1+",", execcred.V1beta1, execcred.V1alpha1)
}

func TestTokenOnlyAndVerboseByFlagOrVariable(t *testing.T) {
	u := signedIn(t)
	byVariable := u.With("KUBE_CLOUD_AUTH_TOKEN_ONLY=1", "KUBE_CLOUD_AUTH_VERBOSE=true")
	for _, r := range []clitest.Result{u.Run("gke", "--token-only", "-v"), byVariable.Run("gke")} {
		bare := strings.TrimSuffix(r.Stdout, "\n")
		if who, err := u.Cloud.VerifyGoogle(bare); who.Name != devEmail || !strings.Contains(r.Stderr, " ms ") || strings.Contains(r.Stderr, bare) {
			t.Errorf("got %+v, %v", r, err)
		}
	}
	u.WantPrincipal(byVariable.Run("gke", "--token-only=false"), devEmail)
}
