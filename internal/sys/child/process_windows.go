package child

import (
	"fmt"
	"os"

	"golang.org/x/sys/windows"
)

// ParentID identifies this process's parent by its ID and start time, since IDs are
// reused. It is "" if that cannot be done.
func ParentID() string {
	pid := os.Getppid()
	parent, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return ""
	}
	defer func() { _ = windows.CloseHandle(parent) }()
	var created, exited, kernel, user windows.Filetime
	if windows.GetProcessTimes(parent, &created, &exited, &kernel, &user) != nil {
		return ""
	}
	return fmt.Sprint(pid, created.Nanoseconds())
}
