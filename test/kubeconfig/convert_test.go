package kubeconfig_test

import (
	"encoding/json"
	"os"
	"path/filepath"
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

const getToken = "eks, get-token, --cluster-name, prod"

// userConfig has the context u, whose user runs command.
func userConfig(command, args string) string {
	return `current-context: u
clusters: [{name: u, cluster: {server: "https://prod.example.com"}}]
contexts: [{name: u, context: {cluster: u, user: u}}]
users:
- name: u
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1alpha1
      command: ` + command + `
      args: [` + args + "]\n"
}

// onPath makes the binary's bare name the default command.
func onPath(u *clitest.User) *clitest.User { return u.With("PATH=" + filepath.Dir(clitest.Binary())) }

func TestConvertKeepsAFullPathFull(t *testing.T) {
	u := onPath(awsUser(t))
	for _, tt := range []struct{ command, line, want string }{
		{"aws", "convert", "kube-cloud-auth"},
		{"/usr/local/bin/aws", "convert", clitest.Binary()},
		{"/usr/local/bin/aws", "convert --command shim", "shim"},
		{"/usr/local/bin/aws", "add eks prod --alias u --replace", clitest.Binary()},
	} {
		u.Write(config, userConfig(tt.command, getToken))
		if kubeconfig(u, tt.line); load(u).AuthInfos["u"].Exec.Command != tt.want {
			t.Errorf("%q over %s gave:\n%s", tt.line, tt.command, check.ReadFile(t, u.Path(config)))
		}
	}
}

func TestConvertReachesIntoAWrapper(t *testing.T) {
	u := onPath(awsUser(t))
	const ours, line = "kube-cloud-auth,eks,--cluster-name,prod", "aws eks get-token --cluster-name prod"
	for _, tt := range []struct{ command, args, want string }{
		{"aws-vault", "exec, dev, --, aws, " + getToken, "exec,dev,--," + ours},
		{"/usr/bin/env", "AWS_SECRET_ACCESS_KEY=planted, aws, " + getToken, "AWS_SECRET_ACCESS_KEY=planted," + ours},
		{"env", "A=1, aws-vault, exec, dev, --, aws, " + getToken, "A=1,aws-vault,exec,dev,--," + ours},
		{"env", "PATH=/opt/bin, gke-gcloud-auth-plugin", "PATH=/opt/bin," + clitest.Binary() + ",gke,--source,gcloud"},
		{"assume", "dev, --exec, " + line, "dev,--exec,kube-cloud-auth eks --cluster-name prod"},
		{"assume", "dev, --exec, --, aws, " + getToken, "dev,--exec,--," + ours},
		{"sh", "-c, " + line, "-c,kube-cloud-auth eks --cluster-name prod"},
		{"sh", "-c, " + line + " | tee planted", ""},
		{"assume", "dev, --exec, " + line + " --profile $planted", ""},
		{"op", "run, --, aws, " + getToken, "run,--," + ours},
		{"op", "plugin, run, --, aws, " + getToken, ""},
		{"ssh", "host, --, aws, " + getToken, ""},
		{"env", "-i, aws, " + getToken, ""},
	} {
		text := userConfig(tt.command, tt.args)
		path := u.Write(config, text)
		r := kubeconfig(u, "convert")
		if strings.Contains(r.Stdout, "planted") || strings.Contains(r.Stdout, "left alone") != (tt.want == "") {
			t.Errorf("%s %s gave %+v", tt.command, tt.args, r)
		}
		if tt.want != "" {
			if exec := load(u).AuthInfos["u"].Exec; exec.Command != tt.command || strings.Join(exec.Args, ",") != tt.want || !strings.HasSuffix(exec.APIVersion, "v1beta1") {
				t.Errorf("%s %s gave %+v", tt.command, tt.args, exec)
			}
			check.Contains(t, kubeconfig(u, "convert").Stdout, "Nothing to convert")
			kubeconfig(u, "convert --revert")
		}
		check.File(t, path, text)
	}
}

func TestRevertBringsBackWhatAddReplaced(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	head, _, _ := strings.Cut(check.ReadFile(t, u.Path(config)), "users:\n")
	fromAWS := head + "current-context: " + prodARN + "\nusers:\n- name: " + prodARN + `
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args: [--region, eu-west-1, ` + getToken + `]
      command: aws
      env:
      - name: AWS_PROFILE
        value: default
`
	for _, lines := range [][]string{
		{"add eks prod"},
		{"convert", "add eks prod"},
		{"add eks prod", "add eks prod --cache none", "convert --cache-opaque"},
		{"add eks prod --bastion dev@127.0.0.1"},
		{"add eks --all --cache none"},
	} {
		path := u.Write(config, fromAWS)
		for _, line := range lines {
			kubeconfig(u, line)
		}
		check.Contains(t, kubeconfig(u, "convert --revert").Stdout, "Users reverted: 1")
		check.File(t, path, fromAWS)
	}

	kubeconfig(u, "add eks prod --profile dev")
	check.Contains(t, kubeconfig(u, "convert --revert").Stdout, "left alone", "AWS_PROFILE=default, in place of --profile dev", "--restore-identity")
	check.Contains(t, kubeconfig(u, "convert --revert --restore-identity").Stdout, "was: --profile dev", "now: AWS_PROFILE=default")
	check.File(t, u.Path(config), fromAWS)

	kubeconfig(u, "add eks prod --profile dev")
	u.Write(config, strings.Replace(check.ReadFile(t, u.Path(config)), "name: AWS_CONFIG_FILE", "name: A", 1))
	check.Contains(t, kubeconfig(u, "convert --revert --restore-identity").Stdout, "edited after")
}
