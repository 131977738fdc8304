package protocol

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestHelpHasExamples(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for _, line := range []string{"", "--help", "eks --help", "help gke", "token -h", "cache list -h", "doctor -h", "inspect -h", "kubeconfig convert -h"} {
		if r := u.Run(strings.Fields(line)...); r.Code != 0 || !strings.Contains(r.Stdout, "Examples:") {
			t.Errorf("%q: got %+v", line, r)
		}
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if r := u.Run("completion", shell); r.Code != 0 || !strings.Contains(r.Stdout, "__complete") {
			t.Errorf("%s: exit code %d, %s", shell, r.Code, r.Stderr)
		}
	}
	if r := u.Run("__complete", "eks", "--role"); !strings.Contains(r.Stdout, "--role-arn") {
		t.Errorf("got %+v", r)
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	var got struct{ Version, Platform string }
	if err := json.Unmarshal([]byte(u.Run("version", "-o", "json").Stdout), &got); err != nil || got.Version == "" || got.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Fatalf("got %+v, %v", got, err)
	}
	for _, arg := range []string{"version", "--version"} {
		if r := u.Run(arg); !strings.Contains(r.Stdout, got.Version) {
			t.Errorf("%s: got %+v", arg, r)
		}
	}
}

// eksctl reads this, and writes v1alpha1 entries for anything before 0.5.3.
func TestVersionUnderTheAuthenticatorsName(t *testing.T) {
	t.Parallel()
	r := clitest.New(t).As("aws-iam-authenticator").Run("version")
	var got struct{ Version string }
	if err := json.Unmarshal([]byte(r.Stdout), &got); err != nil || !strings.HasPrefix(got.Version, "v0.7.") {
		t.Errorf("got %q, %v", got.Version, err)
	}
}
