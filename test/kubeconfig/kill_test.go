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

// A seesaw is a kubeconfig that each edit takes from one known text to the other.
type seesaw struct {
	*clitest.User
	path, converted string
	editTime        time.Duration
}

func newSeesaw(t *testing.T) seesaw {
	t.Parallel()
	s := seesaw{User: clitest.New(t)}
	s.path = s.Write(config, oldConfig)
	kubeconfig(s.User, "convert")
	s.converted = check.ReadFile(t, s.path)
	start := time.Now()
	kubeconfig(s.User, "convert --revert")
	s.editTime = time.Since(start)
	return s
}

func (s seesaw) isLocked() bool {
	_, err := os.Lstat(s.path + ".lock")
	return err == nil
}

// interrupt starts the next edit, and signals it once it is time.
func (s seesaw) interrupt(signal os.Signal, itIsTime func() bool) {
	s.T.Helper()
	cmd := s.Command("kubeconfig", "convert")
	if check.ReadFile(s.T, s.path) == s.converted {
		cmd.Args = append(cmd.Args, "--revert")
	}
	check.NoError(s.T, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for len(exited) == 0 && !itIsTime() {
		runtime.Gosched()
	}
	_ = cmd.Process.Signal(signal) // it may have finished
	<-exited

	if got := check.ReadFile(s.T, s.path); got != oldConfig && got != s.converted {
		s.T.Fatalf("the kubeconfig is damaged:\n%s", got)
	}
}

func TestKillsLeaveNoDamageAndNoStuckLock(t *testing.T) {
	s := newSeesaw(t)
	random := rand.New(rand.NewPCG(7, 7))
	locksLeft := 0
	for i := range 330 {
		itIsTime := s.isLocked // a random moment seldom falls within the lock
		if i%11 != 0 {
			delay := time.Duration(random.Int64N(int64(s.editTime)))
			itIsTime = func() bool { time.Sleep(delay); return true }
		}
		s.interrupt(os.Kill, itIsTime)
		if s.isLocked() {
			locksLeft++
			if kubeconfig(s.User, "convert"); s.isLocked() {
				t.Fatal("the next edit left the lock in kubectl's way")
			}
		}
	}
	t.Logf("kills that fell within the lock: %d", locksLeft)

	kubeconfig(s.User, "convert")
	kubeconfig(s.User, "convert --revert")
	litter, err := filepath.Glob(s.Path(".kube/*/*"))
	check.NoError(t, err)
	if check.ReadFile(t, s.path) != oldConfig || len(litter) != 3 {
		t.Errorf("want the first text, the backup, the guard and .gitignore; got %v and:\n%s", litter, check.ReadFile(t, s.path))
	}
}

func TestCtrlCLeavesNoLock(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	s := newSeesaw(t)
	for range 30 {
		if s.interrupt(os.Interrupt, s.isLocked); s.isLocked() {
			t.Fatal("the lock was left")
		}
	}
}
