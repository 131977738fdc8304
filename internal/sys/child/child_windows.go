package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// cmd.exe interprets these outside quotes.
const operators = "&|<>^"

// quoteForBatchFile makes cmd safe if it runs a batch file such as gcloud.cmd.
// Windows runs one with cmd.exe, whose quoting rules os/exec does not follow: an
// argument could start another command, and a path with a space fails if an
// argument has one too.
func quoteForBatchFile(cmd *exec.Cmd) {
	path, args := cmd.Args[0], cmd.Args[1:]
	if ext := strings.ToLower(filepath.Ext(path)); cmd.Err != nil || ext != ".cmd" && ext != ".bat" {
		return
	}
	// A quote, or a variable that expands to one, would expose the operators.
	all := strings.Join(args, " ")
	if strings.ContainsAny(all, "\r\n") || strings.ContainsAny(all, operators) && strings.ContainsAny(all, `"%`) {
		cmd.Err = errors.New(`a batch file's arguments cannot have a line break, or one of ` + operators + ` together with " or %`)
		return
	}
	line := `"` + filepath.FromSlash(path) + `"`
	for _, arg := range args {
		if strings.ContainsAny(arg, operators) {
			backslashes := arg[len(strings.TrimRight(arg, `\`)):] // they would escape the closing quote
			line += ` "` + arg + backslashes + `"`
		} else {
			line += " " + syscall.EscapeArg(arg)
		}
	}
	system, err := windows.GetSystemDirectory()
	cmd.Path, cmd.Err = filepath.Join(system, "cmd.exe"), err
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /v:off /s /c "` + line + `"`}
}

// StartDetached starts a command that outlives this process, and gets none of its
// terminal's signals. It may call newCmd more than once.
func StartDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
	// A hidden console rather than none, or a proxy command would open a window.
	const detached = windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW

	start := func(flags uint32) (*exec.Cmd, error) {
		cmd := newCmd()
		cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr)) // a batch file has one already
		cmd.SysProcAttr.CreationFlags |= flags
		return cmd, cmd.Start()
	}
	if cmd, err := start(detached | windows.CREATE_BREAKAWAY_FROM_JOB); err == nil {
		return cmd, nil
	}
	// The client's job object forbids breakaway, so the command ends with that job.
	return start(detached)
}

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
