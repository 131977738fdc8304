package safefile

import (
	"fmt"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/windows"
)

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
		switch sid := (*windows.SID)(unsafe.Pointer(&ace.SidStart)); {
		case trusted(sid):
		case ace.Header.AceFlags&windows.INHERITED_ACE != 0:
			return fmt.Errorf("%s is not trusted: others can write to it (%s, %w)", dir, sid, errInheritedAccess)
		default:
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
	acl, _, err := descriptor.DACL()
	if err != nil {
		return fmt.Errorf("reading its permissions: %w", err)
	}
	what := windows.SECURITY_INFORMATION(windows.DACL_SECURITY_INFORMATION | windows.UNPROTECTED_DACL_SECURITY_INFORMATION)
	if control, _, err := descriptor.Control(); err == nil && control&windows.SE_DACL_PROTECTED != 0 {
		what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	}
	if err := windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, what, nil, nil, acl, nil); err != nil {
		return fmt.Errorf("its permissions cannot be kept: %w", err)
	}
	return nil
}
