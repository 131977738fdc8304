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

// A patient has a cluster to sign in to, and a kubeconfig entry that a test may edit.
type patient struct {
	*clitest.User
	dev     fakecloud.Credentials
	cluster *clientcmdapi.Cluster
	entry   *clientcmdapi.ExecConfig
}

func newPatient(t *testing.T) *patient {
	u := clitest.New(t)
	server, err := u.Cloud.StartAPIServer(clitest.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	return &patient{
		User:    u,
		dev:     u.Cloud.AddUser("arn:aws:iam::111122223333:user/dev"),
		cluster: &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: u.Cloud.CAPEM},
		entry: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1", Command: clitest.Binary(), ProvideClusterInfo: true,
			Args: []string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"},
		},
	}
}

func (p *patient) setEntryEnv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		p.entry.Env = append(p.entry.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
}

func (p *patient) writeKubeconfig(name string) string {
	config := clientcmdapi.NewConfig()
	config.Clusters["prod"], config.AuthInfos["prod"] = p.cluster, &clientcmdapi.AuthInfo{Exec: p.entry}
	config.Contexts["prod"], config.CurrentContext = &clientcmdapi.Context{Cluster: "prod", AuthInfo: "prod"}, "prod"
	data, err := clientcmd.Write(*config)
	if err != nil {
		p.T.Fatal(err)
	}
	return p.Write(name, string(data))
}

func (p *patient) doctor(args ...string) clitest.Result {
	p.writeKubeconfig(".kube/config")
	return p.Run(append([]string{"doctor"}, args...)...)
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
	p := newPatient(t)
	p.Setenv(p.dev.Env()...)
	r := p.doctor()
	want(t, r, 0, p.dev.ARN+", in groups system:authenticated")
	var steps []string
	for _, line := range regexp.MustCompile(`(?m)^(?:ok|skip) +(\w+) +\d+ ms +\S`).FindAllStringSubmatch(r.Stdout, -1) {
		steps = append(steps, line[1])
	}
	if got := strings.Join(steps, " "); got != "kubeconfig source principal clock cache tunnel tls user" || strings.Contains(r.Stdout, "\x1b") {
		t.Errorf("steps %s in:\n%q", got, r.Stdout)
	}
}

func TestWaysToSayWhatToExamine(t *testing.T) {
	p := newPatient(t)
	p.Setenv(p.dev.Env()...)
	p.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + p.Cloud.AddAccessToken("dev@example.com"))
	file := p.writeKubeconfig("other.yaml")
	const signedIn = ", in groups"
	want(t, p.Run("doctor"), 2, "there is no context")
	want(t, p.Run("doctor", "--kubeconfig", file, "--timeout", "2m"), 0, signedIn)
	want(t, p.With("KUBECONFIG="+file).Run("doctor", "--context", "prod"), 0, signedIn)
	want(t, p.With("KUBECONFIG="+file).Run("doctor", "--context", "dev"), 2, "one of: prod")
	want(t, p.Run("doctor", "eks", "get-token", "--cluster-name", "prod", "--kubeconfig", file, "-v"), 0, signedIn, "signed a token")
	want(t, p.Run("doctor", "gke", "--server", p.cluster.Server, "--certificate-authority", p.Cloud.CAFile), 0, "dev@example.com"+signedIn)
	want(t, p.Run("doctor", "gke"), 0, "skip  tls", "skip  user")
	p.WantFailure(p.Run("doctor", "eks"), 2, "--cluster-name")
	p.WantFailure(p.Run("doctor", "aks"), 2, "aks")
}

func TestFlagsAreReadAsThePluginReadsThem(t *testing.T) {
	p := newPatient(t)
	p.Setenv(p.dev.Env()...)
	role := p.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{p.dev.ARN}, ExternalID: "-nOt-a-flag"})
	want(t, p.doctor("--region", "eu-west-1", "eks", "get-token", "--cluster-name", "prod", "--context=prod", "-ojson",
		"--role", role.ARN, "--external-id", role.ExternalID, "-n", "shop"), 0, `"username": "arn:aws:sts::111122223333:assumed-role/admin/`)

	p.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN="+p.Cloud.AddAccessToken("dev@example.com"),
		"GOOGLE_APPLICATION_CREDENTIALS="+p.Write("adc.json", string(p.Cloud.AddGoogleUser("ops@example.com").JSON())))
	want(t, p.doctor("gke", "--use_application_default_credentials", "--context", "prod"), 0, "ops@example.com, in groups")

	want(t, p.Run("doctor", "gke", "--help"), 0, "--certificate-authority", "--source", "--bastion")
	p.WantFailure(p.Run("doctor", "eks", "--cluster-name", "prod", "--cluster-id", "other"), 2, "both given")
	p.WantFailure(p.Run("doctor", "gke", "--use_edge_cloud"), 2, "Edge")
	p.WantFailure(p.Run("doctor", "gke", "-o", "yaml"), 2, "text or json")
	p.WantFailure(p.Run("doctor", "gke", "--context"), 2, "needs an argument")
}

func TestFailureThatTerraformHidIsShown(t *testing.T) {
	p := newPatient(t)
	p.WantFailure(p.Run("eks", "--cluster-name", "prod", "--profile", "gone"), 2)
	p.Setenv(p.dev.Env()...)
	want(t, p.doctor(), 0, "last failures", "eks prod  exit 2: ", `"gone"`)

	var report struct{ RecentFailures []struct{ ExitCode int } }
	if err := json.Unmarshal([]byte(p.doctor("-o", "json").Stdout), &report); err != nil || len(report.RecentFailures) != 1 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestReportHoldsNoPlantedSecret(t *testing.T) {
	p := newPatient(t)
	session := p.Cloud.AddSession(p.dev.ARN, time.Hour)
	role := p.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{p.dev.ARN}, ExternalID: "planted-external"})
	p.setEntryEnv(append(session.Env(), "NOTE=planted-variable")...)
	p.entry.Args = append(p.entry.Args, "-v", "--role-arn", role.ARN, "--external-id", role.ExternalID)
	p.Run("eks", "--cluster-name", "prod", "planted-argument") // for the log of failures

	check := func(code int) {
		t.Helper()
		for _, format := range []string{"text", "json"} {
			r := p.doctor("-o", format)
			want(t, r, code, "unexpected argument")
			for _, secret := range append(p.Cloud.Secrets(), "planted", "k8s-aws-v1.", session.AccessKeyID) {
				if strings.Contains(r.Stdout, secret) {
					t.Errorf("%q is in:\n%s", secret, r.Stdout)
				}
			}
		}
	}
	check(0)
	p.cluster.Server = strings.Replace(p.cluster.Server, "//", "//dev:planted-password@", 1)
	p.cluster.ProxyURL = strings.Replace(p.Cloud.TLSURL, "https://", "http://dev:planted-password@", 1)
	check(5)
	p.setEntryEnv("HTTP_PROXY=http://dev:planted-password@%", "AWS_CA_BUNDLE=planted-file")
	check(2)
}

func TestInspectReadsThePluginsAnswer(t *testing.T) {
	p := newPatient(t)
	p.Setenv(p.dev.Env()...)
	answer := p.Run(p.entry.Args...)
	piped := p.Command("inspect")
	piped.Stdin = strings.NewReader(answer.Stdout)
	calls := p.Cloud.Count(fakecloud.Any)

	want(t, p.Start(piped)(), 0, "eu-west-1", p.dev.AccessKeyID, " left)", "none that can be seen")
	want(t, p.Run("inspect", "-o", "json", p.Write("answer.json", answer.Stdout)), 0, `"problems": []`)
	token := p.WantCredential(answer).Token
	want(t, p.Run("inspect", p.Write("token", token+"==\n")), 4, "[encoding]")
	p.WantFailure(p.Run("inspect", p.Write("keys", p.dev.INI())), 2, "not an EKS token")
	p.WantFailure(p.Run("inspect", p.Write("large", strings.Repeat(token, 4000))), 2, "1 MiB")
	p.WantFailure(p.Run("inspect", token), 2, "looks like a token")
	if p.Cloud.Count(fakecloud.Any) != calls {
		t.Error("inspect used the network")
	}
}
