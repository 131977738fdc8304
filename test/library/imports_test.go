// Package library_test checks the promises that hold across the library's
// packages: what they link, what they touch, and how they serve many tenants.
package library_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/kube-cloud-auth/kube-cloud-auth"

func TestImportersLinkOnlyWhatTheyUse(t *testing.T) {
	var (
		amazon     = []string{"github.com/aws", module + "/pkg/eks"}
		google     = []string{"cloud.google.com", "google.golang.org", "golang.org/x/oauth2/google", module + "/pkg/gke"}
		kubernetes = []string{"k8s.io", "sigs.k8s.io"}
		keyring    = []string{"github.com/zalando/go-keyring", "github.com/godbus", "github.com/danieljoos/wincred", module + "/pkg/cache/keyring"}
		heavy      = []string{"k8s.io/client-go/kubernetes", "k8s.io/api", "google.golang.org/api", "google.golang.org/grpc"}
		testOnly   = []string{module + "/internal/testing/fakecloud", "testing", "net/http/httptest"}
		commands   = []string{"github.com/spf13/cobra", module + "/internal/cli"}
	)
	forbidden := map[string][]string{
		"pkg/token":           slices.Concat(amazon, google, kubernetes, keyring, commands),
		"pkg/cache":           slices.Concat(amazon, google, kubernetes, keyring, commands),
		"pkg/bastion":         slices.Concat(amazon, google, kubernetes, keyring, commands),
		"pkg/eks":             slices.Concat(google, kubernetes, keyring, commands, []string{"golang.org/x/oauth2"}),
		"pkg/gke":             slices.Concat(amazon, kubernetes, keyring, commands),
		"pkg/eks/eksexec":     slices.Concat(google, keyring, commands),
		"pkg/gke/gkeexec":     slices.Concat(amazon, keyring, commands),
		"pkg/execcred":        slices.Concat(amazon, google, keyring, commands),
		"pkg/restconfig":      slices.Concat(amazon, google, keyring, commands),
		"cmd/kube-cloud-auth": nil,
	}
	for pkg, prefixes := range forbidden {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			for _, goos := range []string{"linux", "darwin", "windows"} {
				for _, linked := range dependencies(t, module+"/"+pkg, goos) {
					if within(linked, slices.Concat(prefixes, heavy, testOnly)) {
						t.Errorf("on %s it links %s", goos, linked)
					}
				}
			}
		})
	}
}

func dependencies(t *testing.T, pkg, goos string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg)
	cmd.Env = append(os.Environ(), "GOOS="+goos, "GOARCH=amd64", "CGO_ENABLED=0")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	linked := strings.Fields(string(out))
	if err != nil || !slices.Contains(linked, pkg) {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	return linked
}

func within(pkg string, trees []string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}
