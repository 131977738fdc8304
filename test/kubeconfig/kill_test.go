package kubeconfig_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

// An editLoop is a kubeconfig that is converted and reverted in turn.
type editLoop struct {
	*clitest.User
	path, converted string
	editTime        time.Duration
}

func newEditLoop(t *testing.T) editLoop {
	t.Parallel()
	s := editLoop{User: clitest.New(t)}
	s.path = s.Write(config, oldConfig)
	kubeconfig(s.User, "convert")
	s.converted = check.ReadFile(t, s.path)
	start := time.Now()
	kubeconfig(s.User, "convert --revert")
	s.editTime = time.Since(start)
	return s
}

func (s editLoop) isLocked() bool {
	_, err := os.Lstat(s.path + ".lock")
	return err == nil
}

// interrupt starts the next edit, and signals it once ready returns true.
func (s editLoop) interrupt(signal os.Signal, ready func() bool) {
	s.T.Helper()
	cmd := s.Command("kubeconfig", "convert")
	if check.ReadFile(s.T, s.path) == s.converted {
		cmd.Args = append(cmd.Args, "--revert")
	}
	check.NoError(s.T, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for len(exited) == 0 && !ready() {
		runtime.Gosched()
	}
	_ = cmd.Process.Signal(signal) // it may have finished
	<-exited

	if got := check.ReadFile(s.T, s.path); got != oldConfig && got != s.converted {
		s.T.Fatalf("the kubeconfig is damaged:\n%s", got)
	}
}

func TestKillsLeaveNoDamageAndNoStuckLock(t *testing.T) {
	s := newEditLoop(t)
	random := rand.New(rand.NewPCG(7, 7))
	locksLeft := 0
	for i := range 330 {
		ready := s.isLocked // a random moment seldom falls within the lock
		if i%11 != 0 {
			delay := time.Duration(random.Int64N(int64(s.editTime)))
			ready = func() bool { time.Sleep(delay); return true }
		}
		s.interrupt(os.Kill, ready)
		if s.isLocked() {
			locksLeft++
			if kubeconfig(s.User, "convert"); s.isLocked() {
				t.Fatal("the next edit left the lock behind")
			}
		}
	}
	t.Logf("kills that fell within the lock: %d", locksLeft)

	kubeconfig(s.User, "convert")
	kubeconfig(s.User, "convert --revert")
	stateFiles, err := filepath.Glob(s.Path(".kube/*/*"))
	check.NoError(t, err)
	if check.ReadFile(t, s.path) != oldConfig || len(stateFiles) != 3 {
		t.Errorf("want the first text, the backup, the edit lock and .gitignore; got %v and:\n%s", stateFiles, check.ReadFile(t, s.path))
	}
}

func TestCtrlCLeavesNoLock(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	s := newEditLoop(t)
	for range 30 {
		if s.interrupt(os.Interrupt, s.isLocked); s.isLocked() {
			t.Fatal("the lock was left")
		}
	}
}
