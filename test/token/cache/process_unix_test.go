//go:build unix

package cache

import (
	"bufio"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestHelperIsKilledWithThePlugin(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("PATH=/bin:/usr/bin")
	u.Write(".aws/config", "[default]\ncredential_process = sh -c 'echo started >&2; sleep 100; :'\n")
	// The helper holds stderr as long as it lives.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := u.Command("eks", "--cluster-name", clitest.Cluster)
	cmd.Stderr = w
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	w.Close()

	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	started, _ := bufio.NewReader(r).ReadString('\n')
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if _, err := io.ReadAll(r); started != "started\n" || err != nil || cmd.Wait() == nil {
		t.Errorf("read %q, then %v; the plugin: %v", started, err, cmd.ProcessState)
	}
}

func TestSudoLeavesTheUsersHomeAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	s := google(t)
	if err := os.Chown(s.Home, 65534, 65534); err != nil {
		t.Fatal(err)
	}
	before := filesUnder(t, s.Home)
	s.Setenv("SUDO_UID=65534")
	if _, stderr := s.run(); !strings.Contains(stderr, "sudo -H") || len(filesUnder(t, s.Home)) != len(before) {
		t.Errorf("home holds %v; stderr: %s", filesUnder(t, s.Home), stderr)
	}
}
