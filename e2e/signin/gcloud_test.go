package signin_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// The fake has no Google sign-in page, so gcloud gets only as far as asking for the code.
func TestRealGcloudAcceptsOurLoginCommands(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	for _, source := range []string{"gcloud", "adc"} {
		t.Run(source, func(t *testing.T) {
			user := l.NewUser(t, "gcloud")
			user.Setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA=false")
			dev := l.Cloud.AddGoogleUser("dev@example.com")
			check.NoError(t, dev.WriteGcloud(user.Home+"/.config/gcloud", "default"))
			user.WriteFile(".config/gcloud/application_default_credentials.json", string(dev.JSON()))
			user.WriteKubeconfig((&lab.Cluster{Name: "prod", Server: l.Cloud.TLSURL}).Kubeconfig(lab.Exec("gke", "--source", source)))

			result := user.Run(lab.Plugin, "login", "--no-browser")
			if result.Code != 3 || !strings.Contains(result.Stderr, "https://accounts.google.com/") {
				t.Errorf("want gcloud's sign-in page and then a failure, got %v", result)
			}
			user.MustRun(lab.Plugin, "gke", "--source", source)
		})
	}
}
