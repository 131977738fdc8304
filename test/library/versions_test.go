package library_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Importers get at least the versions in go.mod. Newer ones than these drop
// packages that Helm 3.18 and Terraform's kubernetes and helm providers import.
var maxRequired = map[string]string{
	"k8s.io/client-go":    "v0.33.3",
	"k8s.io/apimachinery": "v0.33.3",
	"golang.org/x/crypto": "v0.58.0",
}

func TestGoModRaisesNothingThatBreaksImporters(t *testing.T) {
	oldest := requirements(t, "go.mod")
	for path, limit := range maxRequired {
		if got := oldest[path].Version; isOlder(limit, got) {
			t.Errorf("go.mod requires %s %s; importers need %s at most", path, got, limit)
		}
	}
	if _, ok := oldest["k8s.io/streaming"]; ok {
		t.Error("go.mod requires k8s.io/streaming, which raises the importers' Kubernetes modules")
	}
}

func TestReleasesAreBuiltWithTheLatestVersions(t *testing.T) {
	oldest, latest := requirements(t, "go.mod"), requirements(t, "go.latest.mod")
	for path, old := range oldest {
		switch current, ok := latest[path]; {
		case !ok && !old.Indirect:
			t.Errorf("go.latest.mod lacks %s; run: make tidy", path)
		case ok && isOlder(current.Version, old.Version):
			t.Errorf("go.latest.mod has %s %s, which is older than go.mod's; run: make tidy", path, current.Version)
		case maxRequired[path] != "" && current.Version == old.Version:
			t.Errorf("go.latest.mod has the oldest supported version of %s", path)
		}
	}

	// The provider's binary is the plugin too, and is built from its own go.mod.
	for path, own := range requirements(t, "terraform-provider/go.mod") {
		if current, ok := latest[path]; ok && isOlder(own.Version, current.Version) {
			t.Errorf("terraform-provider/go.mod has %s %s, which is older than go.latest.mod's; run: make tidy", path, own.Version)
		}
	}
}

const root = "../.."

type requirement struct {
	Path, Version string
	Indirect      bool
}

// requirements reads a module file, and returns its requirements by path.
func requirements(t *testing.T, file string) map[string]requirement {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "mod", "edit", "-json", filepath.Join(root, file)).Output()
	check.NoError(t, err)
	var parsed struct{ Require []requirement }
	check.NoError(t, json.Unmarshal(out, &parsed))
	byPath := map[string]requirement{}
	for _, r := range parsed.Require {
		byPath[r.Path] = r
	}
	return byPath
}

func isOlder(a, b string) bool {
	return version.MustParseSemantic(a).LessThan(version.MustParseSemantic(b))
}
