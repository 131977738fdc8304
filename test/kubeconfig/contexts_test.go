package kubeconfig_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestListShowsHowEachContextSignsInAndNoSecret(t *testing.T) {
	u := awsUser(t)
	check.Contains(t, kubeconfig(u, "list").Stdout, "no contexts")
	u.Write(config, strings.Replace(oldConfig, "env: [", "env: [{name: AWS_SECRET_ACCESS_KEY, value: planted}, ", 1))
	kubeconfig(u, "add eks prod --alias admin --bastion dev@127.0.0.1 --role-arn arn:aws:iam::111122223333:role/admin --external-id planted")

	text, asJSON := kubeconfig(u, "list").Stdout, kubeconfig(u, "list -o json").Stdout
	check.Contains(t, strings.Join(strings.Fields(text), " "),
		"* admin kube-cloud-auth eks dev@127.0.0.1 --profile dev --role-arn arn:aws:iam::111122223333:role/admin",
		"prod aws-iam-authenticator eks - AWS_PROFILE=dev")
	var report struct {
		Contexts []struct {
			Name, Server, File string
			Current            bool
		}
	}
	check.NoError(t, json.Unmarshal([]byte(asJSON), &report))
	if c := report.Contexts; strings.Contains(text+asJSON, "planted") || len(c) != 2 || !c[0].Current ||
		c[1].Server != "https://prod.example.com" || c[1].File != u.Path(config) {
		t.Errorf("got:\n%s%s", text, asJSON)
	}
}

func TestRemoveUndoesAnAdd(t *testing.T) {
	u := awsUser(t)
	for _, text := range []string{oldConfig, strings.ReplaceAll(oldConfig, "\n", "\r\n")} {
		path := u.Write(config, text)
		kubeconfig(u, "add eks --all --alias {{.Name}}-a")
		kubeconfig(u, "add eks --all --alias {{.Name}}-b")
		before := check.ReadFile(t, path)
		u.WantFailure(u.Run("kubeconfig", "remove", "prod-a", "nothing"), 2, `"nothing"`)
		check.Contains(t, kubeconfig(u, "remove prod-a prod-b --dry-run").Stdout, `Would remove the cluster "`+prodARN)
		check.File(t, path, before)

		if out := kubeconfig(u, "remove prod-a").Stdout; strings.Contains(out, "the cluster") {
			t.Errorf("a cluster in use was removed:\n%s", out)
		}
		kubeconfig(u, "remove prod-b prod-b")
		check.File(t, path, text)
	}
}

func TestRemoveKeepsCredentialsAndClearsTheCurrentContext(t *testing.T) {
	u := awsUser(t)
	first := u.Write("first", "current-context: local\n")
	u.Write(config, `clusters:
- {name: local, cluster: {server: "https://127.0.0.1:6443"}}
contexts:
- name: local
  context: {cluster: local, user: admin}
users:
- {name: admin, user: {token: planted}}
`)
	u.Setenv("KUBECONFIG=" + first + string(os.PathListSeparator) + u.Path(config))
	check.Contains(t, kubeconfig(u, "remove local").Stdout, `"admin" stays`, "no current context")
	check.File(t, first, "current-context: \"\"\n")
	check.File(t, u.Path(config), "clusters: []\ncontexts: []\nusers:\n- {name: admin, user: {token: planted}}\n")
}

func TestRemoveKeepsAUserWithKeysInItsVariables(t *testing.T) {
	u := awsUser(t)
	u.Write(config, strings.Replace(oldConfig, "env: [", "env: [{name: AWS_SECRET_ACCESS_KEY, value: planted}, ", 1))
	check.Contains(t, kubeconfig(u, "remove prod").Stdout, `"prod" stays`)
	check.Contains(t, check.ReadFile(t, u.Path(config)), "planted")
}

func TestRemoveNeverMakesAnotherFilesContextCurrent(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod --alias dev --kubeconfig first")
	kubeconfig(u, "add eks prod --alias prod")
	u.Setenv("KUBECONFIG=" + u.Path("first") + string(os.PathListSeparator) + u.Path(config))
	check.Contains(t, kubeconfig(u, "remove dev").Stdout, "no current context")
	if out := kubeconfig(u, "list").Stdout; strings.Contains(out, "*") || strings.Count(out, "\n") != 2 {
		t.Errorf("got:\n%s", out)
	}
}

func TestTheTokenOfAContext(t *testing.T) {
	u := awsUser(t)
	u.Write(config, strings.Replace(oldConfig, "contexts:\n", "contexts:\n- {name: static, context: {cluster: prod, user: legacy}}\n", 1))
	renamed := u.As("renamed")
	kubeconfig(u, "add eks prod --alias ours --command", renamed.Program)
	u.Setenv("AWS_PROFILE=default")
	u.WantPrincipal(renamed.Run("token", "--context", "ours"), devARN)
	u.WantFailure(u.Run("token", "--context", "ours"), 2, "wrapper") // it could be a script
	u.WantPrincipal(u.Run("token", "-i", "prod"), "arn:aws:iam::111122223333:user/default")
	who, err := u.Cloud.VerifyEKS(strings.TrimSpace(u.Run("token", "--token-only", "--context=prod").Stdout), "prod")
	if err != nil || who.Name != devARN {
		t.Errorf("the peer's entry gave %+v, %v", who, err)
	}

	u.WantFailure(u.Run("token", "--context", "nothing"), 2, "no context")
	u.WantFailure(u.Run("token", "--context", "static"), 2, "exec entry")
	u.WantFailure(u.Run("token", "--context", "ours", "-i", "prod"), 2, "-i")
	wrapped := u.Write("wrapped", userConfig("aws-vault", "exec, dev, --, aws, "+getToken))
	u.WantFailure(u.Run("token", "--context", "u", "--kubeconfig", wrapped), 2, "wrapper")
}

func TestCompletionOffersWhatThisMachineHas(t *testing.T) {
	u := googleUser(t)
	u.Write(config, oldConfig)
	u.Write(".aws/config", "[profile dev]\n[profile prod]\n[sso-session acme]\n")
	for line, want := range map[string]string{
		"eks --profile ":                      "dev prod",
		"kubeconfig add eks --profile dev,p":  "dev,prod",
		"kubeconfig add eks --sso-session ":   "acme",
		"kubeconfig add eks --region eu-west": "eu-west-1 eu-west-2 eu-west-3",
		"kubeconfig add gke --region eu-west": "",
		"gke --account ":                      devEmail,
		"gke --source a":                      "auto adc",
		"eks --cache ":                        "auto keyring file none",
		"kubeconfig list -o ":                 "text json",
		"token --context ":                    "prod",
		"doctor --context ":                   "prod",
		"doctor --kubeconfig none --context ": "",
		"kubeconfig remove ":                  "prod",
		"kubeconfig convert --user ":          "legacy prod wrapped",
	} {
		r := u.Run(strings.Split("__completeNoDesc "+line, " ")...)
		if got := strings.Join(strings.Fields(r.Stdout), " "); got != strings.TrimSpace(want+" :4") {
			t.Errorf("%q gave %q, want %q", line, got, want)
		}
	}
	u.WantCalls(fakecloud.Any, 0)
}
