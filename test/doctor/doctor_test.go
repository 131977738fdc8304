package doctor_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func TestScripts(t *testing.T) { clitest.RunScripts(t) }

// A testEnv has a cluster to sign in to, and a kubeconfig entry that a test may edit.
type testEnv struct {
	*clitest.User
	dev     fakecloud.Credentials
	cluster *clientcmdapi.Cluster
	entry   *clientcmdapi.ExecConfig
}

func newTestEnv(t *testing.T) *testEnv {
	u := clitest.New(t)
	server, err := u.Cloud.StartAPIServer(clitest.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	return &testEnv{
		User:    u,
		dev:     u.Cloud.AddUser("arn:aws:iam::111122223333:user/dev"),
		cluster: &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: u.Cloud.CAPEM},
		entry: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1", Command: clitest.Binary(), ProvideClusterInfo: true,
			Args: []string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"},
		},
	}
}

func (e *testEnv) setEntryEnv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		e.entry.Env = append(e.entry.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
}

func (e *testEnv) writeKubeconfig() {
	config := clientcmdapi.NewConfig()
	config.Clusters["prod"], config.AuthInfos["prod"] = e.cluster, &clientcmdapi.AuthInfo{Exec: e.entry}
	config.Contexts["prod"], config.CurrentContext = &clientcmdapi.Context{Cluster: "prod", AuthInfo: "prod"}, "prod"
	data, err := clientcmd.Write(*config)
	if err != nil {
		e.T.Fatal(err)
	}
	e.Write(".kube/config", string(data))
}

func (e *testEnv) doctor(args ...string) clitest.Result {
	e.writeKubeconfig()
	return e.Run(append([]string{"doctor"}, args...)...)
}

func want(t *testing.T, r clitest.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if r.Code != code || r.Stderr != "" || !strings.Contains(r.Stdout, text) {
			t.Errorf("want exit code %d and %q, got %d\n%s\nstderr: %s", code, text, r.Code, r.Stdout, r.Stderr)
		}
	}
}

func TestEachStepHasOneLineAndATiming(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.dev.Env()...)
	r := e.doctor()
	want(t, r, 0, e.dev.ARN+", in groups system:authenticated")
	var steps []string
	for _, line := range regexp.MustCompile(`(?m)^(?:ok|skip) +(\w+) +\d+ ms +\S`).FindAllStringSubmatch(r.Stdout, -1) {
		steps = append(steps, line[1])
	}
	if got := strings.Join(steps, " "); got != "kubeconfig source principal clock cache tunnel tls user" || strings.Contains(r.Stdout, "\x1b") {
		t.Errorf("steps %s in:\n%q", got, r.Stdout)
	}
}

func TestFailureThatTerraformHidIsShown(t *testing.T) {
	e := newTestEnv(t)
	e.WantFailure(e.Run("eks", "--cluster-name", "prod", "--profile", "gone"), 2)
	e.Setenv(e.dev.Env()...)
	want(t, e.doctor(), 0, "last failures", "eks prod  exit 2: ", `"gone"`)

	var report struct{ RecentFailures []struct{ ExitCode int } }
	if err := json.Unmarshal([]byte(e.doctor("-o", "json").Stdout), &report); err != nil || len(report.RecentFailures) != 1 {
		t.Errorf("%+v, %v", report, err)
	}

	want(t, e.Run("cache", "clear"), 0)
	if r := e.doctor(); strings.Contains(r.Stdout, "last failures") {
		t.Errorf("cache clear left the failures:\n%s", r.Stdout)
	}
}

func TestReportHoldsNoPlantedSecret(t *testing.T) {
	e := newTestEnv(t)
	session := e.Cloud.AddSession(e.dev.ARN, time.Hour)
	role := e.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{e.dev.ARN}, ExternalID: "planted-external"})
	e.setEntryEnv(append(session.Env(), "NOTE=planted-variable")...)
	e.entry.Args = append(e.entry.Args, "-v", "--role-arn", role.ARN, "--external-id", role.ExternalID)
	e.Run("eks", "--cluster-name", "prod", "planted-argument") // for the log of failures

	check := func(code int) {
		t.Helper()
		for _, format := range []string{"text", "json"} {
			r := e.doctor("-o", format)
			want(t, r, code, "unexpected argument")
			for _, secret := range append(e.Cloud.Secrets(), "planted", "k8s-aws-v1.", session.AccessKeyID) {
				if strings.Contains(r.Stdout, secret) {
					t.Errorf("%q is in:\n%s", secret, r.Stdout)
				}
			}
		}
	}
	check(0)
	e.cluster.Server = strings.Replace(e.cluster.Server, "//", "//dev:planted-password@", 1)
	e.cluster.ProxyURL = strings.Replace(e.Cloud.TLSURL, "https://", "http://dev:planted-password@", 1)
	check(5)
	e.setEntryEnv("HTTP_PROXY=http://dev:planted-password@%", "AWS_CA_BUNDLE=planted-file")
	check(2)
}

func TestInspectReadsThePluginsAnswer(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.dev.Env()...)
	answer := e.Run(e.entry.Args...)
	piped := e.Command("inspect")
	piped.Stdin = strings.NewReader(answer.Stdout)
	calls := e.Cloud.Count(fakecloud.Any)

	want(t, e.Start(piped)(), 0, "eu-west-1", e.dev.AccessKeyID, " left)", "none that can be seen")
	want(t, e.Run("inspect", "-o", "json", e.Write("answer.json", answer.Stdout)), 0, `"problems": []`)
	token := e.WantCredential(answer).Token
	want(t, e.Run("inspect", e.Write("token", token+"==\n")), 4, "[encoding]")
	e.WantFailure(e.Run("inspect", e.Write("keys", e.dev.INI())), 2, "not an EKS token")
	e.WantFailure(e.Run("inspect", e.Write("large", strings.Repeat(token, 4000))), 2, "1 MiB")
	e.WantFailure(e.Run("inspect", token), 2, "looks like a token")
	if e.Cloud.Count(fakecloud.Any) != calls {
		t.Error("inspect used the network")
	}
}
