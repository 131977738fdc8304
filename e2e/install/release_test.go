package install_test

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

const (
	version        = "0.99.0"
	artifact       = "kube-cloud-auth_" + version + "_linux_" + runtime.GOARCH
	windowsArchive = "kube-cloud-auth_" + version + "_windows_" + runtime.GOARCH + ".zip"
	provider       = "terraform-provider-kubecloudauth_" + version
)

func TestRelease(t *testing.T) {
	first := clone(t)
	limitTargets(t, first)
	second := t.TempDir()
	run(t, second, "git", "clone", "--quiet", "file://"+first, ".")
	dist := release(t, first)

	t.Run("checksums", func(t *testing.T) {
		wantChecksums(t, dist, "checksums.txt", artifact+".apk", artifact+".deb", artifact+".rpm", artifact+".tar.gz", windowsArchive)
	})

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		run(t, dir, "tar", "-xzf", filepath.Join(dist, artifact+".tar.gz"))
		wantWorkingBinary(t, filepath.Join(dir, lab.Plugin), version)
		wantStatic(t, filepath.Join(dir, lab.Plugin))
		wantFiles(t, dir, map[string]string{
			"LICENSE":                          "Apache License",
			"README.md":                        lab.Plugin,
			"docs/getting-started.md":          lab.Plugin,
			"docs/reference/cli.md":            lab.Plugin,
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

	for _, format := range []string{"rpm", "apk"} {
		t.Run(format, func(t *testing.T) {
			root := t.TempDir()
			run(t, root, "bsdtar", "-xf", filepath.Join(dist, artifact+"."+format))
			wantWorkingBinary(t, filepath.Join(root, "usr/bin", lab.Plugin), version)
			wantFiles(t, root, map[string]string{"usr/share/zsh/site-functions/_kube-cloud-auth": "#compdef"})
		})
	}

	t.Run("Homebrew and Scoop", func(t *testing.T) {
		for manifest, archive := range map[string]string{"homebrew/kube-cloud-auth.rb": artifact + ".tar.gz", "scoop/kube-cloud-auth.json": windowsArchive} {
			wantFiles(t, dist, map[string]string{manifest: "/v" + version + "/" + archive})
			wantFiles(t, dist, map[string]string{manifest: fmt.Sprintf("%x", sha256.Sum256([]byte(check.ReadFile(t, filepath.Join(dist, archive)))))})
		}
	})

	t.Run("Terraform provider", func(t *testing.T) {
		dir, unpacked := filepath.Join(dist, "terraform-provider"), t.TempDir()
		archive, manifest := provider+"_linux_"+runtime.GOARCH+".zip", provider+"_manifest.json"
		wantChecksums(t, dir, provider+"_SHA256SUMS", archive, manifest)
		wantFiles(t, dir, map[string]string{manifest: `"protocol_versions": ["6.0"]`})

		run(t, unpacked, "bsdtar", "-xf", filepath.Join(dir, archive))
		binary := filepath.Join(unpacked, "terraform-provider-kubecloudauth_v"+version)
		wantWorkingBinary(t, binary, version)
		wantStatic(t, binary)
	})

	t.Run("reproducible later and in another directory", func(t *testing.T) {
		secondDist := release(t, second)
		for _, checksums := range []string{"checksums.txt", "terraform-provider/" + provider + "_SHA256SUMS"} {
			want := check.ReadFile(t, filepath.Join(dist, checksums))
			if got := check.ReadFile(t, filepath.Join(secondDist, checksums)); got != want {
				t.Errorf("first:\n%ssecond:\n%s", want, got)
			}
		}
	})
}

// limitTargets commits a configuration that builds for this machine, and for
// Windows, which Scoop needs. All six targets would take many minutes.
func limitTargets(t *testing.T, checkout string) {
	t.Helper()
	for file, systems := range map[string]string{".goreleaser.yaml": "linux, windows", "terraform-provider/.goreleaser.yaml": "linux"} {
		path := filepath.Join(checkout, file)
		config := regexp.MustCompile(`goos: \[.*\]`).ReplaceAllString(check.ReadFile(t, path), "goos: ["+systems+"]")
		config = regexp.MustCompile(`goarch: \[.*\]`).ReplaceAllString(config, "goarch: ["+runtime.GOARCH+"]")
		check.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	}
	run(t, checkout, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--all", "--message", "Limit the targets")
}

// release tags the checkout and runs scripts/dist.sh.
func release(t *testing.T, checkout string) (dist string) {
	t.Helper()
	lab.Tool(t, "goreleaser")
	tools := filepath.Join(checkout, ".tools")
	check.NoError(t, os.Mkdir(tools, 0o700))
	check.NoError(t, os.Symlink(filepath.Join(lab.Root(t), ".tools/dist"), filepath.Join(tools, "dist")))

	run(t, checkout, "git", "tag", "v"+version)
	run(t, checkout, filepath.Join(checkout, "scripts/dist.sh"))
	return filepath.Join(checkout, "dist")
}

// wantChecksums checks that a file lists exactly these files, with correct sums.
func wantChecksums(t *testing.T, dir, checksums string, files ...string) {
	t.Helper()
	if got, want := run(t, dir, "sha256sum", "--check", checksums), strings.Join(files, ": OK\n")+": OK"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantStatic(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	check.NoError(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
}

// wantFiles checks that each named file contains the given text.
func wantFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		if !strings.Contains(check.ReadFile(t, filepath.Join(dir, name)), text) {
			t.Errorf("%s does not contain %q", name, text)
		}
	}
}
