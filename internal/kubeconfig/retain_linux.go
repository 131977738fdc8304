package kubeconfig

import "golang.org/x/sys/unix"

// retain keeps a file's blocks until it is released. A rename over the file would
// otherwise free them, which takes most of the time spent under the lock. O_PATH
// does not open the file, so a shared directory does not refuse the rename as busy.
func retain(path string) (release func()) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	return func() { _ = unix.Close(fd) }
}
