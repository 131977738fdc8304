package safefile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// A made-up account, such as a sandbox adds to AppData.
const otherAccount = "S-1-5-21-1-2-3-1001"

func parseSDDL(t *testing.T, sddl string) *windows.SECURITY_DESCRIPTOR {
	t.Helper()
	user, err := currentUser()
	if err != nil {
		t.Fatal(err)
	}
	descriptor, err := windows.SecurityDescriptorFromString(strings.NewReplacer("USER", user.String(), "OTHER", otherAccount).Replace(sddl))
	if err != nil {
		t.Fatal(err)
	}
	return descriptor
}

func TestWhichAccessListsAreTrusted(t *testing.T) {
	for _, tt := range []struct {
		sddl    string
		trusted bool
	}{
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", true},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICIID;FR;;;OTHER)", true},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICIID;FA;;;OTHER)", false},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICI;FW;;;OTHER)", false},
		{"O:OTHERD:(A;OICI;FA;;;USER)", false},
	} {
		err := checkDescriptor("dir", parseSDDL(t, tt.sddl))
		if (err == nil) != tt.trusted {
			t.Errorf("%s: got %v", tt.sddl, err)
		}
	}
}

func TestPrivateAccessListIsProtected(t *testing.T) {
	got, err := privateDescriptor("OICI")
	if want := parseSDDL(t, "D:P(A;OICI;FA;;;USER)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"); err != nil || got.String() != want.String() {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

// Wine has no inheritance, so there this shows only that creation works.
func TestNothingPrivateInheritsAnotherAccount(t *testing.T) {
	parent := t.TempDir()
	acl, _, err := parseSDDL(t, "D:(A;OICI;FA;;;USER)(A;OICI;FA;;;OTHER)").DACL()
	if err == nil {
		err = windows.SetNamedSecurityInfo(parent, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, acl, nil)
	}
	newDir, oldDir, file := filepath.Join(parent, "new"), filepath.Join(parent, "old"), filepath.Join(parent, "file")
	if err := errors.Join(err, MakePrivateDir(newDir), os.Mkdir(oldDir, 0o700), MakePrivateDir(oldDir), Write(file, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{newDir, oldDir, file} {
		got, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
		if err != nil || strings.Contains(got.String(), otherAccount) {
			t.Errorf("%s has %v, %v", path, got, err)
		}
	}
}

// Wine has no inheritance, so there this shows only that the list can be copied.
func TestKeepOwnerKeepsInheritedAccess(t *testing.T) {
	parent := t.TempDir()
	acl, _, err := parseSDDL(t, "D:(A;OICI;FA;;;USER)(A;OICI;FR;;;OTHER)").DACL()
	check.NoError(t, err)
	check.NoError(t, windows.SetNamedSecurityInfo(parent, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, acl, nil))
	old, staged := filepath.Join(parent, "config"), filepath.Join(parent, "private", "config")
	check.NoError(t, errors.Join(Write(old, nil, 0o666), MakePrivateDir(filepath.Dir(staged)), Write(staged, nil, 0o666)))
	entries := func() string {
		descriptor, err := windows.GetNamedSecurityInfo(old, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
		check.NoError(t, err)
		_, entries, _ := strings.Cut(descriptor.String(), "(")
		return entries
	}

	want := entries()
	check.NoError(t, errors.Join(KeepOwner(staged, old), Rename(staged, old)))
	if got := entries(); got != want {
		t.Errorf("the access list is %s, and was %s", got, want)
	}
	if LacksPermissions(parent) {
		t.Error("the system's drive is taken to have no access lists")
	}
}

func TestReadWaitsForAFileThatIsBrieflyExclusive(t *testing.T) {
	path := check.TempFile(t, "file", "text")
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.DELETE, 0, nil, windows.OPEN_EXISTING, 0, 0)
	check.NoError(t, err)
	time.AfterFunc(time.Millisecond, func() { _ = windows.CloseHandle(handle) })
	if got, err := Read(path, 10); string(got) != "text" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
