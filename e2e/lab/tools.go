package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// pinnedGroups maps each program that scripts/tools.sh installs to its group.
// A copy elsewhere on PATH is never used in its place.
var pinnedGroups = map[string]string{
	"etcd":                   "lab",
	"kube-apiserver":         "lab",
	"kubectl":                "lab",
	"helm":                   "lab",
	"terraform":              "lab",
	"tofu":                   "lab",
	"aws":                    "peers",
	"gcloud":                 "peers",
	"aws-iam-authenticator":  "authenticator",
	"pwsh":                   "powershell",
	"session-manager-plugin": "ssm",
	"goreleaser":             "dist",
}

// Root returns the path of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	return fromScript(t, "E2E_ROOT")
}

// Binary returns the path of kube-cloud-auth, which is built once for all tests.
func Binary(t testing.TB) string {
	t.Helper()
	return fromScript(t, "E2E_BINARY")
}

// Tool returns the path of a pinned or system program, or fails the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	group, file := "system", name
	if pinned, ok := pinnedGroups[name]; ok {
		group, file = pinned, filepath.Join(Root(t), ".tools", pinned, "bin", name)
	}
	path, err := exec.LookPath(file)
	if err != nil {
		t.Fatalf("%s is missing; run: scripts/tools.sh %s", name, group)
	}
	return path
}

// Build compiles the main package in dir, which is absolute or relative to the
// checkout, from the module cache. It returns the path of the program, called name.
func Build(t testing.TB, dir, name string) string {
	t.Helper()
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(Root(t), dir)
	}
	program := filepath.Join(TempDir(t), name)
	cmd := Command(t, Tool(t, "go"), "build", "-o", program, ".")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", dir, err, output)
	}
	return program
}

// TempDir is [testing.TB.TempDir] with a path short enough to hold Unix sockets.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "")
	check.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func fromScript(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set; run these tests with scripts/e2e.sh", variable)
	}
	return value
}
