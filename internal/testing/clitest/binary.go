// Package clitest runs the real binary as a user would, in a scratch home and
// against the fake cloud.
//
//	func TestMain(m *testing.M) { clitest.Main(m) }
//
//	func TestSignsIn(t *testing.T) {
//		u := clitest.New(t)
//		dev := u.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")
//		u.Setenv(dev.Env()...)
//		u.WantPrincipal(u.Run("eks", "--cluster-name", clitest.Cluster), dev.ARN)
//	}
//
// A case that only writes files, runs and matches is a script: see [RunScripts].
package clitest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

var binary string

// Binary returns the path of the binary that [Main] built.
func Binary() string { return binary }

// Main builds the binary, runs the tests and exits.
func Main(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	if path := os.Getenv(tabsVariable); path != "" {
		recordTab(path)
		return 0
	}
	if binary = os.Getenv("CLITEST_BINARY"); binary != "" { // built by scripts/wine.sh
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "kube-cloud-auth-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building the binary:", err)
		return 1
	}
	return m.Run()
}

func build(dir string) error {
	binary = filepath.Join(dir, "kube-cloud-auth"+exeSuffix())
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "github.com/kube-cloud-auth/kube-cloud-auth/cmd/kube-cloud-auth")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return os.Chmod(dir, 0o755) // some tests run it as another user
}

// placeBinary links the binary, since Linux may refuse to run a fresh copy that
// a forked child still holds open. Windows gets a copy: it may refuse to remove
// a link while another test runs the same file.
func placeBinary(path string) error {
	if runtime.GOOS != "windows" {
		return os.Link(binary, path)
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o755)
}

func exeSuffix() string {
	if runtime.GOOS == "windows" {
		return ".exe"
	}
	return ""
}
