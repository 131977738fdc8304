package sshlab

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// DocBlock returns the code block that follows the line "<!-- tested: NAME -->",
// which must be in exactly one page of the manual.
func DocBlock(t testing.TB, name string) string {
	t.Helper()
	var blocks []string
	for _, root := range []string{"README.md", "docs"} {
		check.NoError(t, filepath.WalkDir(filepath.Join(lab.Root(t), root), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".md" {
				return err
			}
			page, err := os.ReadFile(path)
			if _, rest, found := strings.Cut(string(page), "<!-- tested: "+name+" -->"); found {
				_, rest, _ = strings.Cut(strings.TrimSpace(rest), "\n") // the opening fence
				block, _, _ := strings.Cut(rest, "```")
				blocks = append(blocks, block)
			}
			return err
		}))
	}
	if len(blocks) != 1 {
		t.Fatalf("the manual has %d blocks marked %q, want 1", len(blocks), name)
	}
	return blocks[0]
}
