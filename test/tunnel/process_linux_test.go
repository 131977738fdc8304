package tunnel_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestTheTunnelInheritsNothingFromTheClient(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	pipe, writeEnd, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	cmd := u.Command(u.args()...)
	cmd.ExtraFiles = []*os.File{writeEnd} // as after 3>&1
	u.WantCredential(u.Start(cmd)())
	must(t, writeEnd.Close())
	must(t, pipe.SetDeadline(time.Now().Add(sshtest.Timeout)))
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("it holds a descriptor of the client's: %v", err)
	}

	pid := u.onlyTunnel().PID
	if session, err := unix.Getsid(pid); err != nil || session != pid {
		t.Errorf("process %d is in session %d, %v", pid, session, err)
	}
	if cwd, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); cwd != "/" {
		t.Errorf("it works in %q, %v", cwd, err)
	}
	if env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); err != nil || len(env) != 0 {
		t.Errorf("its environment is %q, %v", env, err)
	}
}

func TestAFrozenTunnelIsReportedAndNotSignalled(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	pid := u.onlyTunnel().PID
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	list, stop := u.Start(u.Command("tunnel", "list")), u.Start(u.Command("tunnel", "stop", "--all"))
	u.WantFailure(u.signIn(), 6, "does not answer")
	u.WantFailure(stop(), 6, "was left alone")
	if got := list(); !strings.Contains(got.Stdout, "not answering") {
		t.Errorf("list: %+v", got)
	}
	must(t, syscall.Kill(pid, syscall.SIGCONT))
	u.mustSignIn()
}

func TestADirectoryThatOthersCanWriteToIsNotUsed(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	must(t, os.MkdirAll(u.CacheDir(), 0o700))
	must(t, os.Chmod(u.CacheDir(), 0o777))
	u.mustSignIn()
	if files, _ := os.ReadDir(u.CacheDir()); len(files) != 0 {
		t.Errorf("it holds %v", files)
	}
	u.WantFailure(u.With("TMPDIR="+os.DevNull).Run(u.args()...), 6, "no private directory", "--cache-dir")
}
