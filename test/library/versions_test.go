package library_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

// connect links none of these, so no importer should have to upgrade them. The limits
// are what Kubernetes 1.33, or a module that connect does link, requires anyway, and
// otherwise releases of about that age.
var maxUnlinked = map[string]string{
	"github.com/creack/pty":           "v1.1.18",
	"github.com/danieljoos/wincred":   "v1.2.2",
	"github.com/godbus/dbus/v5":       "v5.1.0",
	"github.com/moby/spdystream":      "v0.5.0",
	"github.com/rogpeppe/go-internal": "v1.13.1",
	"github.com/spf13/cobra":          "v1.8.1",
	"github.com/zalando/go-keyring":   "v0.2.6",
	"go.uber.org/goleak":              "v1.3.0",
	"go.yaml.in/yaml/v3":              "v3.0.5",
}

func TestGoModRaisesNothingThatConnectDoesNotLink(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", module+"pkg/connect").Output()
	check.NoError(t, err)
	linked := strings.Fields(string(out))
	for path, r := range requirements(t, "go.mod") {
		switch limit, limited := maxUnlinked[path]; {
		case limited && isOlder(limit, r.Version):
			t.Errorf("go.mod requires %s %s, and not %s; upgrade it in go.latest.mod alone", path, r.Version, limit)
		case !limited && !r.Indirect && !slices.Contains(linked, path):
			t.Errorf("connect does not link %s; require an old version, and add that to maxUnlinked", path)
		}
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
