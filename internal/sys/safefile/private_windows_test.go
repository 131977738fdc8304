package safefile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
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
		sddl               string
		trusted, inherited bool
	}{
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", true, false},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICIID;FR;;;OTHER)", true, false},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICIID;FA;;;OTHER)", false, true},
		{"O:USERD:(A;OICI;FA;;;USER)(A;OICI;FW;;;OTHER)", false, false},
		{"O:OTHERD:(A;OICI;FA;;;USER)", false, false},
	} {
		err := checkDescriptor("dir", parseSDDL(t, tt.sddl))
		if (err == nil) != tt.trusted || errors.Is(err, errInheritedAccess) != tt.inherited {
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
