package protocol

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestMistakesInTheCommandLineAreExit2(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for line, named := range map[string]string{
		"aks":                 "aks",
		"--nonsense":          "--nonsense",
		"eks":                 "--cluster-name",
		"eks --cluster-name":  "--cluster-name",
		"gke --source vault":  "vault",
		"gke extra":           "extra",
		"cache purge":         "purge",
		"cache list -o yaml":  "yaml",
		"completion nonsense": "nonsense",
		"version extra":       "extra",
	} {
		u.WantFailure(u.Run(strings.Fields(line)...), 2, named)
	}
}

func TestNoCredentialsIsExit3InTwoLines(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for _, r := range []clitest.Result{u.Run(eks...), u.Run("gke")} {
		u.WantFailure(r, 3)
		if strings.Count(r.Stderr, "\n") != 2 || !strings.HasPrefix(r.Stderr, "kube-cloud-auth: ") {
			t.Errorf("stderr: %s", r.Stderr)
		}
	}
}

func TestHelpHasExamples(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for _, line := range []string{"", "--help", "eks --help", "help gke", "token -h", "cache list -h", "doctor -h", "inspect -h", "kubeconfig convert -h"} {
		if r := u.Run(strings.Fields(line)...); r.Code != 0 || !strings.Contains(r.Stdout, "Examples:") {
			t.Errorf("%q: got %+v", line, r)
		}
	}
}

func TestHelpFlagAndHelpCommandAgree(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	for _, command := range []string{"eks", "gke", "token"} {
		if got, want := u.Run(command, "--help").Stdout, u.Run("help", command).Stdout; got != want {
			t.Errorf("%s --help printed:\n%s\nwant:\n%s", command, got, want)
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
