package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// With TEST_HELPER set, the test binary acts as a helper program.
func TestMain(m *testing.M) {
	switch os.Getenv("TEST_HELPER") {
	case "":
		m.Run()
	case "flood":
		fmt.Print(strings.Repeat("SECRET", MaxOutput))
	case "parent":
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), "TEST_HELPER=sleep"), os.Stderr
		_ = cmd.Run()
	case "shim":
		cmd := exec.Command(os.Args[1])
		cmd.Env, cmd.Stdout = append(os.Environ(), "TEST_HELPER=parent-id"), os.Stdout
		_ = cmd.Run()
	case "parent-id":
		fmt.Print(ParentID())
	case "sleep":
		fmt.Fprintln(os.Stderr, "started")
		time.Sleep(40 * time.Second)
	}
}

// installBatchFile returns an environment in which "helper" is a .cmd file, in a
// directory with a space in its name.
func installBatchFile(t *testing.T, lines ...string) environ.Env {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my tools")
	text := "@echo off\r\n" + strings.Join(lines, "\r\n") + "\r\n"
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "helper.cmd"), []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
	return environ.Env{"Path=" + dir}
}

func TestBatchFileRunsInTheGivenEnvironmentOnly(t *testing.T) {
	t.Setenv("OURS", "leaked")
	env := installBatchFile(t, "echo [%OURS%][%THEIRS%][%1]", ">&2 echo note").With("THEIRS=a b")
	var stderr strings.Builder
	out, err := Output(t.Context(), token.Helpers{Stderr: &stderr}, env, []string{"helper", "plain"})
	if string(out) != "[][a b][plain]\r\n" || stderr.String() != "note\r\n" || err != nil {
		t.Errorf("got %q, %q, %v", out, &stderr, err)
	}
}

func TestBatchFileArgumentsStayText(t *testing.T) {
	env := installBatchFile(t, "echo [%1][%2]")
	for _, arg := range []string{"a b", "a&echo b", "a&b", "a|b", "a>b"} {
		out, err := Output(t.Context(), token.Helpers{}, env, []string{"helper", arg, "last"})
		if want := `["` + arg + `"][last]` + "\r\n"; string(out) != want || err != nil {
			t.Errorf("got %q, %v; want %q", out, err, want)
		}
	}
	for _, arg := range []string{`SECRET"&echo b`, "SECRET%QUOTE%&echo b", "SECRET\necho b"} {
		if _, err := Output(t.Context(), token.Helpers{}, env, []string{"helper", arg}); !errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v", arg, err)
		}
	}
}

func TestDetachedBatchFileGetsItsArguments(t *testing.T) {
	env := installBatchFile(t, "echo [%1]")
	var out strings.Builder
	cmd, err := StartDetached(func() *exec.Cmd {
		cmd := Command(t.Context(), env, "helper", "a&b")
		cmd.Stdout = &out
		return cmd
	})
	if err != nil || cmd.Wait() != nil || out.String() != `["a&b"]`+"\r\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestCurrentDirectoryIsNotSearched(t *testing.T) {
	t.Chdir(installBatchFile(t).Get("PATH"))
	if _, err := Output(t.Context(), token.Helpers{}, environ.Env{"PATH=."}, []string{"helper"}); !errors.Is(err, token.ErrConfig) {
		t.Errorf("got %v", err)
	}
}

func TestFailuresHaveAKindAndNoSecret(t *testing.T) {
	env := installBatchFile(t, "echo SECRET", "exit /b 7").With("TEST_HELPER=flood")
	for program, want := range map[string]token.Kind{"helper": token.ErrLogin, os.Args[0]: token.ErrConfig} {
		if _, err := Output(t.Context(), token.Helpers{}, env, []string{program, "SECRET"}); !errors.Is(err, want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", program, err)
		}
	}
}

func TestHelperIsKilledWithItsChildren(t *testing.T) {
	// Every process in the tree has this pipe open, so EOF means that all are gone.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	go func() {
		_, _ = bufio.NewReader(r).ReadString('\n')
		cancel()
		_, _ = io.Copy(io.Discard, r)
		close(gone)
	}()

	_, err = Output(ctx, token.Helpers{Stderr: w}, environ.Env{"TEST_HELPER=parent"}, os.Args[:1])
	w.Close()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	select {
	case <-gone:
	case <-time.After(30 * time.Second):
		t.Error("the helper's child is still running")
	}
}

func TestParentIDPassesOverAShim(t *testing.T) {
	self := check.ReadFile(t, os.Args[0])
	shim, plugin := check.TempFile(t, "plugin.exe", self), check.TempFile(t, "plugin.exe", self)
	want := identify(uint32(os.Getpid()), false)
	for helper, argv := range map[string][]string{"parent-id": {plugin}, "shim": {shim, plugin}} {
		got, err := Output(t.Context(), token.Helpers{}, environ.Env{"TEST_HELPER=" + helper}, argv)
		if string(got) != want || want == "" || err != nil {
			t.Errorf("%s: got %q, %v; want %q", helper, got, err, want)
		}
	}
}
