package child

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
)

// ParentID identifies this process's parent by its ID and start time, since IDs are
// reused. It is "" if that cannot be done.
func ParentID() string { return identify(uint32(os.Getppid()), true) }

// identify may pass over one shim, which is a new process for every run.
func identify(pid uint32, skipShim bool) string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return ""
	}
	defer func() { _ = windows.CloseHandle(process) }()

	var info windows.PROCESS_BASIC_INFORMATION
	if skipShim && isShim(process) && windows.NtQueryInformationProcess(process, windows.ProcessBasicInformation,
		unsafe.Pointer(&info), uint32(unsafe.Sizeof(info)), nil) == nil {
		return identify(uint32(info.InheritedFromUniqueProcessId), false)
	}
	if started := startTime(process); started != 0 {
		return fmt.Sprint(pid, started)
	}
	return ""
}

// isShim reports whether process runs a program with our name. Scoop and
// Chocolatey put such a launcher on PATH.
func isShim(process windows.Handle) bool {
	self, err := os.Executable()
	name, size := make([]uint16, windows.MAX_LONG_PATH), uint32(windows.MAX_LONG_PATH)
	if err != nil || windows.QueryFullProcessImageName(process, 0, &name[0], &size) != nil {
		return false
	}
	return strings.EqualFold(filepath.Base(windows.UTF16ToString(name)), filepath.Base(self))
}

// startTime returns 0 if the time is unknown.
func startTime(process windows.Handle) int64 {
	var created, unused windows.Filetime
	if windows.GetProcessTimes(process, &created, &unused, &unused, &unused) != nil {
		return 0
	}
	return created.Nanoseconds()
}
