//go:build unix

package creds

import (
	"os"
	"syscall"
)

// takeOwner gives file the owner of the one at path. Root, under sudo or in a
// container that mounts ~/.aws, would otherwise lock the user out of their login.
// Where that fails, the file system has no owners to keep.
func takeOwner(file *os.File, path string) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(owner.Uid), int(owner.Gid))
	}
}
