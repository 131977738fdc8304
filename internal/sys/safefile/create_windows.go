package safefile

import (
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Windows ignores modes, and gives a new file or directory the access list of
// its parent. Sandboxes add their own accounts to that of AppData.

func createPrivateDir(dir string) error {
	return createPrivate("mkdir", dir, "OICI", windows.CreateDirectory)
}

func createFile(path string, perm fs.FileMode) (f *os.File, err error) {
	if perm&0o077 != 0 {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	}
	err = createPrivate("open", path, "", func(name *uint16, security *windows.SecurityAttributes) error {
		handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, windows.FILE_SHARE_READ, security,
			windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL, 0)
		if err == nil {
			f = os.NewFile(uintptr(handle), path)
		}
		return err
	})
	return f, err
}

// privateDescriptor returns a protected access list, which inherits nothing, for
// the user, the system and the administrators. The SDDL flags say whether
// children inherit it.
func privateDescriptor(flags string) (*windows.SECURITY_DESCRIPTOR, error) {
	user, err := currentUser()
	if err != nil {
		return nil, err
	}
	sddl := "D:P"
	for _, account := range []string{user.String(), "SY", "BA"} {
		sddl += "(A;" + flags + ";FA;;;" + account + ")"
	}
	return windows.SecurityDescriptorFromString(sddl)
}

func createPrivate(op, path, flags string, create func(*uint16, *windows.SecurityAttributes) error) error {
	descriptor, err := privateDescriptor(flags)
	if err != nil {
		return err
	}
	security := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	security.Length = uint32(unsafe.Sizeof(security))
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = create(name, &security)
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}
