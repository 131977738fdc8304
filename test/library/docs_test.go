package library_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestDocsSnippetsAreCompiled(t *testing.T) {
	manual, err := os.ReadFile("../../docs/library.md")
	must(t, err)
	compiled, err := os.ReadFile("snippets_test.go")
	must(t, err)
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }

	sections := strings.Split(string(manual), "```go")[1:]
	if len(sections) == 0 {
		t.Fatal("the manual shows no code")
	}
	for i, section := range sections {
		code, _, _ := strings.Cut(section, "```")
		if !strings.Contains(words(string(compiled)), words(code)) {
			t.Errorf("this is not in snippets_test.go:%s", code)
		}
		if lines := strings.Count(strings.TrimSpace(code), "\n") + 1; i == 0 && lines != 5 {
			t.Errorf("the manual starts with %d lines of code, not five", lines)
		}
	}
}

// A testEnv has an empty home directory, and a cluster registered in both clouds.
type testEnv struct {
	*fakecloud.Cloud
	server  *fakecloud.APIServer
	cluster token.Cluster
	home    string
}

func newTestEnv(t *testing.T) testEnv {
	env := testEnv{Cloud: startCloud(t), home: t.TempDir()}
	var err error
	env.server, err = env.StartAPIServer(clusterName)
	must(t, err)
	env.cluster = token.Cluster{ID: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Server: env.server.URL, CAData: env.CAPEM}
	env.AddEKSCluster(fakecloud.EKSCluster{ARN: env.cluster.ID, Endpoint: env.server.URL})
	env.AddGKECluster(fakecloud.GKECluster{
		Project: "example-project", Location: "europe-west1", Name: clusterName,
		PublicEndpoint: strings.TrimPrefix(env.server.URL, "https://"),
	})

	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if family, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AWS", "GOOGLE", "CLOUDSDK"}, family) {
			t.Setenv(name, "") // restores it afterwards
			must(t, os.Unsetenv(name))
		}
	}
	setenv(t, append(env.Env(), "HOME="+env.home, "USERPROFILE="+env.home, "APPDATA="+env.home, "PATH="+env.home)...)
	return env
}

func setenv(t *testing.T, variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func (env testEnv) writeFile(t *testing.T, content string) string {
	path := filepath.Join(env.home, "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (env testEnv) wantUser(t *testing.T, cfg *rest.Config, want string) {
	t.Helper()
	before := len(env.server.Accepted())
	request(t, cfg)
	accepted := env.server.Accepted()[before:]
	if len(accepted) != 1 {
		t.Fatalf("the cluster accepted %d requests, want 1", len(accepted))
	}
	identity, err := env.Verify(accepted[0], clusterName)
	must(t, err)
	if identity.Name != want {
		t.Errorf("signed in as %s, want %s", identity.Name, want)
	}
}

func TestFiveLinesSignInToEKS(t *testing.T) {
	env := newTestEnv(t)
	user := env.AddUser("arn:aws:iam::111122223333:user/dev")
	setenv(t, user.Env()...)
	cfg, err := fiveLines(t.Context())
	must(t, err)
	env.wantUser(t, cfg, user.ARN)
}

func TestFiveLinesSignInToGKE(t *testing.T) {
	env := newTestEnv(t)
	user := env.AddGoogleUser("dev@example.com")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", env.writeFile(t, string(user.JSON())))
	cfg, err := fiveLinesForGKE(t.Context())
	must(t, err)
	env.wantUser(t, cfg, user.Email)
}

func TestFederationSnippet(t *testing.T) {
	env := newTestEnv(t)
	role := env.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{oidcToken}})
	src, err := federated(env.writeFile(t, oidcToken), env.Client())
	must(t, err)
	env.wantUser(t, restconfig.New(env.cluster, src), role.SessionARN("EKSGetTokenAuth"))
}

func TestTenantsSnippet(t *testing.T) {
	env := newTestEnv(t)
	var events []string
	configFor := newTenantConfigs(func(kind string) { events = append(events, kind) })
	a, b := env.AddUser("arn:aws:iam::111122223333:user/a"), env.AddUser("arn:aws:iam::111122223333:user/b")
	for _, user := range []fakecloud.Credentials{a, b, a} {
		cfg, err := configFor(env.cluster, aws.Credentials{AccessKeyID: user.AccessKeyID, SecretAccessKey: user.SecretAccessKey})
		must(t, err)
		env.wantUser(t, cfg, user.ARN)
	}
	if want := []string{"miss", "miss", "hit"}; !slices.Equal(events, want) {
		t.Errorf("the events were %q, want %q", events, want)
	}
}

func TestErrorsSnippet(t *testing.T) {
	env := newTestEnv(t)
	setenv(t, env.AddUser("arn:aws:iam::111122223333:user/dev").Env()...)
	for status, wantRetry := range map[int]bool{403: false, 503: true} {
		env.Break(fakecloud.EKSDescribeCluster, fakecloud.Status(status))
		_, err := fiveLines(t.Context())
		if err == nil {
			t.Fatalf("status %d gave no error", status)
		}
		if message, retry := explain(err); retry != wantRetry || !strings.Contains(message, "\nhint: ") {
			t.Errorf("status %d gave %q; retry: %t", status, message, retry)
		}
	}
}

func TestExecEntrySnippetNeedsNoCommand(t *testing.T) {
	env := newTestEnv(t)
	user := env.AddUser("arn:aws:iam::111122223333:user/dev")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", env.writeFile(t, "[dev]\n"+user.INI()))
	configWith := func(command string, args ...string) *rest.Config {
		return &rest.Config{
			Host:            env.cluster.Server,
			TLSClientConfig: rest.TLSClientConfig{CAData: env.CAPEM},
			ExecProvider: &clientcmdapi.ExecConfig{
				APIVersion: "client.authentication.k8s.io/v1beta1",
				Command:    command, Args: args,
				Env: []clientcmdapi.ExecEnvVar{{Name: "AWS_PROFILE", Value: "dev"}},
			},
		}
	}

	for _, original := range []*rest.Config{
		configWith("aws", "--region", region, "eks", "get-token", "--cluster-name", clusterName, "--output", "json"),
		configWith("aws-iam-authenticator", "token", "-i", clusterName),
		configWith("kube-cloud-auth", "eks", "--cluster-name", clusterName),
	} {
		cfg, err := inProcess(original)
		must(t, err)
		env.wantUser(t, cfg, user.ARN)
	}
	for _, original := range []*rest.Config{configWith("gke-gcloud-auth-plugin"), {BearerToken: "made-up"}} {
		if cfg, err := inProcess(original); cfg != original || err != nil {
			t.Errorf("%v was not left alone: %v", original, err)
		}
	}
}
