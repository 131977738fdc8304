package safefile

import (
	"errors"

	"golang.org/x/sys/unix"
)

// keepAccessList gives path the POSIX access list of old, or none. With such a list,
// the group's bits in the mode are only a mask, and alone they would admit the group.
func keepAccessList(path, old string) error {
	const attribute, maxSize = "system.posix_acl_access", 64 << 10
	list := make([]byte, maxSize)
	n, err := unix.Getxattr(old, attribute, list)
	if err == nil {
		return unix.Setxattr(path, attribute, list[:n], 0)
	}
	if errors.Is(err, unix.ENODATA) {
		err = unix.Removexattr(path, attribute) // its directory may have given it one
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}
