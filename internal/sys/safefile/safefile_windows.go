package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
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

func openToLock(path string) (*os.File, error) { return openShared(path, windows.GENERIC_READ) }

// openShared lets others delete the file, as a logout does. [os.Open] would not.
func openShared(path string, access uint32) (*os.File, error) {
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// tryLock locks a byte far past the end of f, since nobody can read a locked byte.
func tryLock(f *os.File) (locked bool, err error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err = windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{Offset: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

const writeAccess = windows.FILE_WRITE_DATA | windows.GENERIC_WRITE | windows.GENERIC_ALL |
	windows.WRITE_DAC | windows.WRITE_OWNER

func checkOwnership(dir string, _ fs.FileInfo) error {
	descriptor, err := windows.GetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return fmt.Errorf("reading the permissions of %s: %w", dir, err)
	}
	return checkDescriptor(dir, descriptor)
}

// checkDescriptor allows others to list dir, as on Unix. They cannot read the
// private files in it, which have access lists of their own.
func checkDescriptor(dir string, descriptor *windows.SECURITY_DESCRIPTOR) error {
	user, err := currentUser()
	if err != nil {
		return err
	}
	// The system and its administrators can read the user's files anyway.
	trusted := func(sid *windows.SID) bool {
		return sid.Equals(user) ||
			sid.IsWellKnown(windows.WinLocalSystemSid) ||
			sid.IsWellKnown(windows.WinBuiltinAdministratorsSid) ||
			sid.IsWellKnown(windows.WinCreatorOwnerSid) ||
			sid.IsWellKnown(windows.WinCreatorOwnerRightsSid)
	}

	if owner, _, err := descriptor.Owner(); err != nil || owner == nil || !trusted(owner) {
		return fmt.Errorf("%s is not trusted: it belongs to another user", dir)
	}
	acl, _, err := descriptor.DACL()
	if err != nil || acl == nil {
		return fmt.Errorf("%s is not trusted: others can write to it (it has no access list)", dir)
	}
	for i := range uint32(acl.AceCount) {
		var ace *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(acl, i, &ace); err != nil {
			return fmt.Errorf("reading the permissions of %s: %w", dir, err)
		}
		if ace.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || ace.Mask&writeAccess == 0 {
			continue
		}
		if sid := (*windows.SID)(unsafe.Pointer(&ace.SidStart)); !trusted(sid) {
			return fmt.Errorf("%s is not trusted: others can write to it (%s)", dir, sid)
		}
	}
	return nil
}

func currentUser() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, fmt.Errorf("finding the current user: %w", err)
	}
	return user.User.Sid, nil
}

// KeepOwner gives the file at path the access list of old, which it is about to replace.
func KeepOwner(path, old string) error {
	descriptor, err := windows.GetNamedSecurityInfo(old, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return fmt.Errorf("reading its permissions: %w", err)
	}
	f, err := openShared(path, windows.READ_CONTROL|windows.WRITE_DAC)
	if err != nil {
		return err
	}
	defer f.Close()
	// This copies the inherited entries too. SetNamedSecurityInfo would replace them
	// with those of the directory that the file is about to leave.
	if err := windows.SetKernelObjectSecurity(windows.Handle(f.Fd()), windows.DACL_SECURITY_INFORMATION, descriptor); err != nil {
		return fmt.Errorf("its permissions cannot be kept: %w", err)
	}
	return nil
}

// LacksPermissions reports whether dir is on a file system in which nothing can be
// private, such as exFAT.
func LacksPermissions(dir string) bool {
	if info, err := os.Lstat(dir); err != nil || info.Mode().Type() != fs.ModeDir {
		return false // a link could lead from a private volume to such a one
	}
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	var flags uint32
	err = windows.GetVolumeInformationByHandle(windows.Handle(f.Fd()), nil, 0, nil, nil, &flags, nil, 0)
	return err == nil && flags&windows.FILE_PERSISTENT_ACLS == 0
}
