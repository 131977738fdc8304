package install_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

const (
	version  = "0.99.0"
	artifact = "kube-cloud-auth_" + version + "_linux_" + runtime.GOARCH
)

func TestRelease(t *testing.T) {
	first := clone(t)
	second := t.TempDir()
	run(t, second, "git", "clone", "--quiet", "file://"+first, ".")
	dist := release(t, first)

	t.Run("checksums", func(t *testing.T) {
		want := artifact + ".deb: OK\n" + artifact + ".tar.gz: OK"
		if got := run(t, dist, "sha256sum", "--check", "checksums.txt"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		run(t, dir, "tar", "-xzf", filepath.Join(dist, artifact+".tar.gz"))
		wantWorkingBinary(t, filepath.Join(dir, lab.Plugin), version)
		wantStatic(t, filepath.Join(dir, lab.Plugin))
		wantFiles(t, dir, map[string]string{
			"LICENSE":                          "Apache License",
			"README.md":                        lab.Plugin,
			"docs/cli.md":                      lab.Plugin,
			"completions/kube-cloud-auth.bash": "bash completion",
			"completions/kube-cloud-auth.zsh":  "#compdef",
			"completions/kube-cloud-auth.fish": "fish completion",
			"completions/kube-cloud-auth.ps1":  "Register-ArgumentCompleter",
		})
	})

	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		run(t, dist, "dpkg-deb", "--extract", artifact+".deb", root)
		wantWorkingBinary(t, filepath.Join(root, "usr/bin", lab.Plugin), version)
		wantFiles(t, filepath.Join(root, "usr/share"), map[string]string{
			"doc/kube-cloud-auth/copyright":                  "Apache License",
			"bash-completion/completions/kube-cloud-auth":    "bash completion",
			"zsh/vendor-completions/_kube-cloud-auth":        "#compdef",
			"fish/vendor_completions.d/kube-cloud-auth.fish": "fish completion",
		})
		if got := run(t, dist, "dpkg-deb", "--field", artifact+".deb", "Version"); got != version {
			t.Errorf("the package's version is %q, want %s", got, version)
		}
	})

	t.Run("reproducible later and in another directory", func(t *testing.T) {
		want := readFile(t, filepath.Join(dist, "checksums.txt"))
		if got := readFile(t, filepath.Join(release(t, second), "checksums.txt")); got != want {
			t.Errorf("first:\n%ssecond:\n%s", want, got)
		}
	})
}

// release tags the checkout and runs scripts/dist.sh, for this machine alone:
// the other five targets would take minutes, and could not be run.
func release(t *testing.T, checkout string) (dist string) {
	t.Helper()
	lab.Tool(t, "goreleaser")
	tools := filepath.Join(checkout, ".tools")
	check(t, os.Mkdir(tools, 0o700))
	check(t, os.Symlink(filepath.Join(lab.Root(t), ".tools/dist"), filepath.Join(tools, "dist")))

	config := readFile(t, filepath.Join(checkout, ".goreleaser.yaml"))
	config = regexp.MustCompile(`goos: \[.*\]`).ReplaceAllString(config, "goos: [linux]")
	config = regexp.MustCompile(`goarch: \[.*\]`).ReplaceAllString(config, "goarch: ["+runtime.GOARCH+"]")
	configFile := filepath.Join(t.TempDir(), "goreleaser.yaml")
	check(t, os.WriteFile(configFile, []byte(config), 0o600))

	run(t, checkout, "git", "tag", "v"+version)
	run(t, checkout, filepath.Join(checkout, "scripts/dist.sh"), "--config", configFile)
	return filepath.Join(checkout, "dist")
}

func wantStatic(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	check(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
}

// wantFiles checks that each named file contains the given text.
func wantFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		if !strings.Contains(readFile(t, filepath.Join(dir, name)), text) {
			t.Errorf("%s does not contain %q", name, text)
		}
	}
}
