package tunnel_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestTheTunnelInheritsNothingFromTheClient(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	pipe, writeEnd, err := os.Pipe()
	check.NoError(t, err)
	defer pipe.Close()
	cmd := u.Command(u.args()...)
	cmd.ExtraFiles = []*os.File{writeEnd} // as after 3>&1
	u.WantCredential(u.Start(cmd)())
	check.NoError(t, writeEnd.Close())
	check.NoError(t, pipe.SetDeadline(time.Now().Add(sshtest.Timeout)))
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
	check.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	list, stop := u.Start(u.Command("tunnel", "list")), u.Start(u.Command("tunnel", "stop", "--all"))
	u.WantFailure(u.signIn(), 6, "does not answer")
	u.WantFailure(stop(), 6, "was left alone")
	if got := list(); !strings.Contains(got.Stdout, "not answering") {
		t.Errorf("list: %+v", got)
	}
	check.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
	u.mustSignIn()
}

func TestADirectoryThatOthersCanWriteToIsNotUsed(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	check.NoError(t, os.MkdirAll(u.CacheDir(), 0o700))
	check.NoError(t, os.Chmod(u.CacheDir(), 0o777))
	u.mustSignIn()
	if files, _ := os.ReadDir(u.CacheDir()); len(files) != 0 {
		t.Errorf("it holds %v", files)
	}
	u.WantFailure(u.With("TMPDIR="+os.DevNull).Run(u.args()...), 6, "no private directory", "--cache-dir")
}

func TestTheMemoryOfStalledReadersIsReleased(t *testing.T) {
	const readers, megabyte = 50, 1 << 20
	data := make([]byte, megabyte)
	endless := sshtest.StartServer(t, func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(data)
		}
	})
	u := newUser(t, sshtest.Options{Routes: map[string]string{target: endless}})
	u.WantCredential(u.signIn())
	statm := fmt.Sprintf("/proc/%d/statm", u.onlyTunnel().PID)
	resident := func() (bytes int) {
		text, err := os.ReadFile(statm)
		check.NoError(t, err)
		pages, err := strconv.Atoi(strings.Fields(string(text))[1])
		check.NoError(t, err)
		return pages * os.Getpagesize()
	}
	before := resident()

	var streams []net.Conn
	for range readers {
		stream, err := sshtest.Connect(t, u.proxy, target)
		check.NoError(t, err)
		streams = append(streams, stream)
	}
	sshtest.Eventually(t, "the buffers to fill", func() bool { return resident() > before+readers*megabyte*3/2 })
	for _, stream := range streams {
		check.NoError(t, stream.Close())
	}
	sshtest.Eventually(t, "the memory to be released", func() bool { return resident() < before+40*megabyte })
}
