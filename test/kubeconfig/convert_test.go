package kubeconfig_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

const oldConfig = `# Mine.
current-context: prod
clusters:
- {name: prod, cluster: {server: "https://prod.example.com"}}
contexts:
- {name: prod, context: {cluster: prod, user: prod}}
users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1alpha1
      command: aws-iam-authenticator
      args: [token, -i, prod]
      env: [{name: AWS_PROFILE, value: dev}]
- name: legacy
  user:
    auth-provider: {name: gcp, config: {access-token: planted}}
- name: wrapped
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws-vault, args: [exec, planted]}
`

func TestConvertThenRevert(t *testing.T) {
	u := awsUser(t)
	u.Unsetenv("AWS_PROFILE")
	path := u.Write(config, oldConfig)

	dry := kubeconfig(u, "convert --dry-run")
	check.Contains(t, dry.Stdout, `- exec.command: "aws-iam-authenticator"`, `+ exec.args: ["eks"`, "REDACTED", `"wrapped"`, "left alone", "Nothing was written")
	if strings.Contains(dry.Stdout+dry.Stderr, "planted") || check.ReadFile(t, path) != oldConfig {
		t.Errorf("got %+v", dry)
	}

	check.Contains(t, kubeconfig(u, "convert").Stdout, "Users converted: 2", "backup")
	u.WantPrincipal(runEntry(u), devARN)
	check.Contains(t, kubeconfig(u, "convert").Stdout, "Nothing to convert")

	if r := u.Run("cache", "clear"); r.Code != 0 {
		t.Fatalf("got %+v", r)
	}
	var report struct{ Changed, Skipped []struct{ User string } }
	check.NoError(t, json.Unmarshal([]byte(kubeconfig(u, "convert --revert -o json").Stdout), &report))
	if len(report.Changed) != 2 || len(report.Skipped) != 0 || check.ReadFile(t, path) != oldConfig {
		t.Errorf("got %+v and:\n%s", report, check.ReadFile(t, path))
	}
}

func TestConvertRefusesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.WantFailure(u.Run("kubeconfig", "convert"), 2, "cannot read")

	good, broken := u.Write("good", oldConfig), u.Write("broken", oldConfig+"- name: legacy\n")
	r := u.With("KUBECONFIG="+good+string(os.PathListSeparator)+broken).Run("kubeconfig", "convert")
	u.WantFailure(r, 2, "broken:21:", "twice")
	if strings.Contains(r.Stderr, "planted") || check.ReadFile(t, good) != oldConfig {
		t.Errorf("got %+v", r)
	}

	check.NoError(t, os.Truncate(broken, 32<<20+1))
	u.WantFailure(u.Run("kubeconfig", "convert", "--kubeconfig", broken), 2, "32 MiB")
}
