//go:build unix

package eks_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

// helper makes a shell script on PATH the default profile's credential_process.
// It runs in the home directory, and has only the shell's own commands.
func (u user) helper(script ...string) {
	path := u.Write("helper.sh", strings.Join(script, "\n")+"\n")
	u.check(os.Symlink("/bin/sh", filepath.Join(u.Bin, "sh")))
	u.config("[default]", `credential_process = sh "`+path+`" '$HOME' "a b"`)
}

func printing(reply []byte) string { return "printf '%s' '" + string(reply) + "'" }

func (u user) read(name string) string {
	data, err := os.ReadFile(u.Path(name))
	u.check(err)
	return string(data)
}

func TestCredentialProcessGetsItsArgumentsUnexpanded(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.helper(`printf '%s|' "$@" >arguments`, printing(dev.ProcessJSON()))
	u.WantPrincipal(u.token(), dev.ARN)
	if got := u.read("arguments"); got != "$HOME|a b|" {
		t.Errorf("got %q", got)
	}
}

func TestParallelCommandsShareAHelpersRunOnlyIfAskedTo(t *testing.T) {
	u := newUser(t)
	dev := u.AddSession(u.iamUser("dev").ARN, time.Hour)
	u.helper("echo in >>runs", `i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done`, "echo out >>runs", printing(dev.ProcessJSON()))
	u.runInParallel(6, dev.ARN, inRegion())
	u.runInParallel(6, dev.ARN, inRegion("--cache-opaque"))
	if got := u.read("runs"); !strings.HasPrefix(got, "in\nout\n") || strings.Count(got, "in") != 6+1 {
		t.Errorf("the runs went %q", got)
	}
}

func TestHelperArgumentThatLooksLikeACommentIsPassedOn(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.helper(`printf '%s|' "$@" >arguments`, printing(dev.ProcessJSON()))
	u.config("[default]", "credential_process = sh helper.sh #1 # a comment")
	u.WantPrincipal(u.token(), dev.ARN)
	if got := u.read("arguments"); got != "#1|" {
		t.Errorf("got %q", got)
	}
}

func TestHelpersMessageShowsWhileItWaits(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.helper("echo 'Touch your key' >&2", "read -r answer", printing(dev.ProcessJSON()))

	term := u.openTerminal("")
	cmd := term.attach(u.Command(tokenArgs()...))
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	u.check(err)
	u.check(cmd.Start())
	if line, err := bufio.NewReader(stderr).ReadString('\n'); line != "Touch your key\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	_, err = io.WriteString(term.master, "\n")
	u.check(err)
	u.check(cmd.Wait())
	u.WantPrincipal(clitest.Result{Stdout: stdout.String()}, dev.ARN)
}

func TestHelpersBadOutputIsNotQuoted(t *testing.T) {
	u := newUser(t)
	reply := u.iamUser("dev").ProcessJSON()
	u.helper(printing(reply[:len(reply)-2]))
	u.WantFailure(u.token("-v"), 2, "credential_process", "config, line 2")
}
