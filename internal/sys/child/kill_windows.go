package child

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// KillTree kills p and its descendants.
func KillTree(p *os.Process) error {
	var killErr error
	err := p.WithHandle(func(handle uintptr) {
		killErr = p.Kill() // first, so that it starts no more
		killChildren(windows.Handle(handle), uint32(p.Pid))
	})
	if err != nil {
		return os.ErrProcessDone // it has been waited for
	}
	return killErr
}

// killChildren needs an open handle, which keeps the parent's ID from being reused.
func killChildren(parent windows.Handle, parentID uint32) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()

	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		if entry.ParentProcessID != parentID {
			continue
		}
		process, err := windows.OpenProcess(windows.PROCESS_TERMINATE|windows.PROCESS_QUERY_LIMITED_INFORMATION, false, entry.ProcessID)
		if err != nil {
			continue
		}
		// An older process is the child of an earlier owner of the same ID.
		if started := startTime(parent); started != 0 && startTime(process) >= started {
			_ = windows.TerminateProcess(process, 1)
			killChildren(process, entry.ProcessID)
		}
		_ = windows.CloseHandle(process)
	}
}
