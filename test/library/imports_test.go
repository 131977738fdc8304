// Package library_test checks what holds across the library's packages: what
// they link, which files and variables they read, and how they serve many tenants.
package library_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/kube-cloud-auth/kube-cloud-auth/"

// Each path below stands for a package and all packages beneath it. Those of
// this module are relative to its root.
var (
	awsCode        = []string{"github.com/aws", "pkg/eks", "internal/aws"}
	googleCode     = []string{"cloud.google.com", "google.golang.org", "golang.org/x/oauth2/google", "pkg/gke", "internal/google"}
	clouds         = slices.Concat(awsCode, googleCode)
	kubernetesCode = []string{"k8s.io", "sigs.k8s.io"}
	keyringCode    = []string{"github.com/zalando/go-keyring", "github.com/godbus", "github.com/danieljoos/wincred", "pkg/cache/keyring"}
	commandCode    = []string{"github.com/spf13/cobra", "internal/cli", "internal/plugin"}
	largeClients   = []string{"k8s.io/client-go/kubernetes", "k8s.io/api", "google.golang.org/api", "google.golang.org/grpc"}
	testCode       = []string{"internal/testing", "testing", "net/http/httptest"}
)

// An importRule says what the packages in a tree must not link, directly or not.
type importRule struct {
	tree      string
	except    []string // parts of the tree that the rule does not cover
	forbidden []string
	allowed   []string // exceptions to forbidden
}

var importRules = []importRule{
	{tree: "cmd", forbidden: slices.Concat(largeClients, testCode)},

	{tree: "pkg", forbidden: slices.Concat(largeClients, commandCode)},
	{tree: "pkg", except: []string{"pkg/clustertest"}, forbidden: testCode},
	{tree: "pkg/clustertest", forbidden: slices.Concat(clouds, kubernetesCode)},
	{tree: "pkg", except: []string{"pkg/cache/keyring"}, forbidden: keyringCode},
	{tree: "pkg/token", forbidden: slices.Concat(clouds, kubernetesCode)},
	{tree: "pkg/cache", forbidden: slices.Concat(clouds, kubernetesCode)},
	{tree: "pkg/bastion", forbidden: slices.Concat(clouds, kubernetesCode)},
	{tree: "pkg/execcred", forbidden: clouds},
	{tree: "pkg/restconfig", forbidden: clouds},
	{tree: "pkg/eks", forbidden: googleCode},
	{tree: "pkg/eks", except: []string{"pkg/eks/eksexec"}, forbidden: slices.Concat(kubernetesCode, []string{"golang.org/x/oauth2"})},
	{tree: "pkg/gke", forbidden: awsCode},
	{tree: "pkg/gke", except: []string{"pkg/gke/gkeexec"}, forbidden: kubernetesCode},

	{tree: "internal/execentry", forbidden: clouds},
	{tree: "internal/cloud", forbidden: clouds},
	{tree: "internal/entry", forbidden: slices.Concat(keyringCode, commandCode, []string{"internal/tunnel"})},
	{
		tree: "internal/kubeconfig", except: []string{"internal/kubeconfig/setup"},
		forbidden: slices.Concat(clouds, []string{"internal/cloud", "internal/plugin", "internal/tunnel"}),
	},
	{tree: "internal/tunnel", forbidden: []string{"internal/execentry", "github.com/spf13"}},
	// pkg/token has the kinds of error, and imports only the standard library.
	{tree: "internal/sys", forbidden: []string{"internal", "pkg"}, allowed: []string{"internal/sys", "pkg/token"}},
}

func TestImportGraph(t *testing.T) {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		t.Run(goos, func(t *testing.T) {
			t.Parallel()
			graph := importGraph(t, goos)
			for _, rule := range importRules {
				rule.check(t, graph)
			}
		})
	}
}

func (r importRule) check(t *testing.T, graph map[string][]string) {
	checked := 0
	for pkg, linked := range graph {
		if !within(pkg, r.tree) || within(pkg, r.except...) {
			continue
		}
		checked++
		for _, dep := range linked {
			if within(dep, r.forbidden...) && !within(dep, r.allowed...) {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
	if checked == 0 {
		t.Errorf("the rule for %s covers no package", r.tree)
	}
}

// importGraph maps each package of this module to the packages that it links,
// leaving out the standard library's internal ones.
func importGraph(t *testing.T, goos string) map[string][]string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	cmd.Env = append(os.Environ(), "GOOS="+goos, "GOARCH=amd64", "CGO_ENABLED=0")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	graph := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var paths []string
		for path := range strings.FieldsSeq(line) {
			if !within(path, "internal") {
				paths = append(paths, strings.TrimPrefix(path, module))
			}
		}
		graph[paths[0]] = paths[1:]
	}
	return graph
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}
