package testenv

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// SetProcessEnv makes the sandbox's variables the process's own, with nothing on
// PATH. It is for code that reads no other environment.
func (s *Sandbox) SetProcessEnv() {
	s.T.Helper()
	ReplaceCloudVariables(s.T, s.Env.With("PATH="+s.Path("bin"), "APPDATA="+s.Home))
}

// ReplaceCloudVariables unsets the process's cloud variables and sets env, until
// the test ends. It cannot be used in a parallel test.
func ReplaceCloudVariables(t testing.TB, env []string) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); IsCloudVariable(name) {
			t.Setenv(name, "") // restores it afterwards
			check.NoError(t, os.Unsetenv(name))
		}
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// IsCloudVariable reports whether a name, or a NAME=value entry, is a cloud's or ours.
func IsCloudVariable(name string) bool {
	return slices.ContainsFunc([]string{"AWS_", "CLOUDSDK_", "GCE_", "GOOGLE_", "KUBE_CLOUD_AUTH_"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}
