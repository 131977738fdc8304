package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestMain(m *testing.M) {
	// The demo starts its own executable, which here is the test, as its clients.
	if len(os.Args) > 1 && os.Args[1] == clientFlag {
		main()
		return
	}
	clitest.Main(m)
}

func TestDemoSignsInToBothCloudsAndLeavesNothing(t *testing.T) {
	scratch := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "TMPDIR", "TMP"} {
		t.Setenv(name, scratch)
	}
	var out strings.Builder
	if err := run(clitest.Binary(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"fakes", "kubeconfig sync", "To log in", "4 added", "AWSReservedSSO_Developer", "dev@example.com", "(cached)", "(new token)"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestDemoFailsWithoutTheBinary(t *testing.T) {
	if err := run("no-such-binary", io.Discard); err == nil {
		t.Error("the demo passed")
	}
}
