package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestGoInstallFromAClone(t *testing.T) {
	checkout, bin := clone(t), t.TempDir()
	// Go caches a commit's version, so an earlier build of this commit would hide the tag.
	run(t, checkout, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "--no-gpg-sign", "--no-verify", "-m", "Release")
	run(t, checkout, "git", "tag", "v0.99.0")
	t.Setenv("GOBIN", bin)
	run(t, checkout, "go", "install", "-trimpath", "-buildvcs=true", "./cmd/kube-cloud-auth")
	check.NoError(t, os.RemoveAll(checkout))

	wantWorkingBinary(t, filepath.Join(bin, lab.Plugin), "v0.99.0")
}

func TestAnotherModuleImportsTheLibrary(t *testing.T) {
	const library = "github.com/kube-cloud-auth/kube-cloud-auth"
	checkout, module := clone(t), t.TempDir()
	if strings.Contains(check.ReadFile(t, filepath.Join(checkout, "go.mod")), "replace") {
		t.Error("go.mod has a replace directive, which importers and `go install` do not follow")
	}

	check.NoError(t, os.CopyFS(module, os.DirFS("testdata/importer")))
	run(t, module, "go", "mod", "init", "example.com/importer")
	run(t, module, "go", "mod", "edit", "-require="+library+"@v0.0.0", "-replace="+library+"="+checkout)
	// The checksum database is unreachable, so the sums come from the clone.
	check.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), []byte(check.ReadFile(t, filepath.Join(checkout, "go.sum"))), 0o600))
	t.Setenv("GONOSUMDB", "*")
	run(t, module, "go", "build", "-trimpath", "-mod=mod", ".")

	u := newTestUser(t)
	eks, gke, _ := strings.Cut(u.MustRun(filepath.Join(module, "importer")), "\n")
	u.wantTokens(t, eks, gke)
}
