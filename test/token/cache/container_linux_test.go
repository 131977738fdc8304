package cache

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestClientsThatAreEachPID1AreToldApart(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	bothClouds(t, func(t *testing.T, s signIn) {
		s.Setenv(clitest.ExecInfo("v1"))
		inContainer := func(script string) {
			time.Sleep(20 * time.Millisecond) // a start time is in hundredths of a second
			cmd := s.Command(s.args...)
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script + `; [ $$ = 1 ]`, "sh"}, cmd.Args...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
			if err := cmd.Start(); err != nil {
				t.Skipf("cannot make a PID namespace: %v", err)
			}
			if err := cmd.Wait(); err != nil {
				t.Fatal(err)
			}
		}
		for range 3 {
			inContainer(`"$@" || exit`)
		}
		s.wantCalls(1)
		inContainer(`"$@" && "$@" || exit`) // as after a 401
		s.wantCalls(2)
	})
}
