package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// useGcloud makes the entry one for GKE, with a gcloud login.
func (f *fixture) useGcloud() {
	dir := filepath.Join(f.home, "gcloud")
	check.NoError(f.t, f.cloud.AddGoogleUser("dev@example.com").WriteGcloud(dir, "default"))
	f.env, f.user.Exec.Args = f.env.With("CLOUDSDK_CONFIG="+dir), []string{"gke"}
}

func (f *fixture) useADC(data []byte) {
	path := filepath.Join(f.home, "adc.json")
	check.NoError(f.t, os.WriteFile(path, data, 0o600))
	f.env = f.env.With("GOOGLE_APPLICATION_CREDENTIALS=" + path)
}

func TestClockFailsForGKEOnlyWhereAKeyMaySign(t *testing.T) {
	runScenarios(t, []scenario{
		{"a login", func(f *fixture) {
			f.useGcloud()
			f.cloud.SetClockOffset(20 * time.Minute)
		}, "user", 0, "warn  clock"},
		{"a key", func(f *fixture) {
			f.user.Exec.Args = []string{"gke"}
			f.useADC(f.cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com").JSON())
			f.cloud.SetClockOffset(-20 * time.Minute)
		}, "clock", 2, "20 minutes ahead"},
	})
}

func TestOnePersonWithBothGoogleLoginsGetsNoNote(t *testing.T) {
	f := newFixture(t)
	f.useGcloud()
	f.useADC(f.cloud.AddGoogleUser("dev@example.com").JSON())
	f.opts.Flags = flagsOf("gke --cache none")
	report, text := f.run()
	for _, step := range report.Steps {
		if len(step.Notes) > 0 || report.ExitCode != 0 {
			t.Errorf("%s in:\n%s", step.Name, text)
		}
	}

	f.useADC(f.cloud.AddGoogleUser("ops@example.com").JSON())
	if _, text := f.run(); strings.Count(text, "different") != 1 || !strings.Contains(text, "ADC is ops@example.com") {
		t.Error(text)
	}
}

func TestGcloudIsComparedWithADCOnce(t *testing.T) {
	const dev, ci = "dev@example.com", "ci@example-project.iam.gserviceaccount.com"
	for name, tc := range map[string]struct {
		adc  func(*fakecloud.Cloud) []byte
		want string
	}{
		"no ADC":          {nil, ""},
		"the same person": {func(c *fakecloud.Cloud) []byte { return c.AddGoogleUser(dev).JSON() }, ""},
		"another person":  {func(c *fakecloud.Cloud) []byte { return c.AddGoogleUser("ops@example.com").JSON() }, "ops@example.com"},
		"a key":           {func(c *fakecloud.Cloud) []byte { return c.AddServiceAccountKey(ci).JSON() }, ci},
		"impersonation": {func(c *fakecloud.Cloud) []byte {
			c.AllowImpersonation(ci, dev)
			return c.ImpersonatedJSON(c.AddGoogleUser(dev).JSON(), ci)
		}, ci},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.useGcloud()
			if tc.adc != nil {
				f.useADC(tc.adc(f.cloud))
			}
			for _, source := range []string{"auto", "adc"} {
				f.opts.Flags = flagsOf("gke --cache none --source " + source)
				_, text := f.run()
				warnings := strings.Count(text, "different")
				named := strings.Contains(text, "gcloud is "+dev+", and ADC is "+tc.want+")")
				if tc.want == "" && warnings != 0 || tc.want != "" && (warnings != 1 || !named) {
					t.Errorf("--source %s:\n%s", source, text)
				}
			}
		})
	}
}
