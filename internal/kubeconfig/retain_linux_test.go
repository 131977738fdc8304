package kubeconfig

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestARetainedFileOutlastsItsNameUntilItIsReleased(t *testing.T) {
	path, err := resolve(editorOf(t, "old").Path)
	check(t, err)
	isHeld := func() bool {
		descriptors, err := filepath.Glob("/proc/self/fd/*")
		check(t, err)
		return slices.ContainsFunc(descriptors, func(fd string) bool {
			link, _ := os.Readlink(fd)
			return link == path+" (deleted)"
		})
	}
	release := retain(path)
	check(t, os.Rename(write(t, path+".new", "new"), path))
	if !isHeld() {
		t.Error("the rename freed the old file")
	}
	if release(); isHeld() {
		t.Error("the old file is still held")
	}
}
