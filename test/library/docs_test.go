package library_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestDocsSnippetsAreCompiled(t *testing.T) {
	guide, err := os.ReadFile("../../docs/library.md")
	check.NoError(t, err)
	reference, err := os.ReadFile("../../docs/reference/library.md")
	check.NoError(t, err)
	readme, err := os.ReadFile("../../README.md")
	check.NoError(t, err)
	compiled, err := os.ReadFile("snippets_test.go")
	check.NoError(t, err)
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }

	sections := strings.Split(string(slices.Concat(guide, reference, readme)), "```go")[1:]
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

const (
	eksARN, gkeName = testenv.EKSCluster, testenv.GKECluster
	devARN          = "arn:aws:iam::111122223333:user/dev"
)

// A testEnv is a cluster that is registered in both clouds. The process's own
// environment is the sandbox's, which has no credentials and nothing on PATH.
type testEnv struct {
	*testenv.Sandbox
	server *fakecloud.APIServer
}

func newTestEnv(t testing.TB) testEnv {
	env := testEnv{Sandbox: testenv.New(t)}
	env.server = env.StartClusterInBothClouds()
	env.SetProcessEnv()
	return env
}

func (env testEnv) wantUsers(t *testing.T, want ...string) {
	t.Helper()
	if got := env.server.Users(); !slices.Equal(got, want) {
		t.Errorf("signed in as %q, want %q", got, want)
	}
}

func (env testEnv) addGoogleLogin(t *testing.T) string {
	user := env.AddGoogleUser("dev@example.com")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", env.Write("google.json", string(user.JSON())))
	return user.Email
}

// addRenewableSSOLogin saves a login whose access token has expired.
func (env testEnv) addRenewableSSOLogin(t *testing.T) string {
	login := env.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Lifetime: -time.Minute})
	check.NoError(t, login.WriteCache(env.Home))
	env.Write(".aws/config", login.Config("default"))
	return login.ARN
}

func TestFirstSnippetWorksForAnSSOUser(t *testing.T) {
	env := newTestEnv(t)
	user := env.addRenewableSSOLogin(t)
	err := withClient(t.Context(), func(client dynamic.Interface) error {
		_, err := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Get(t.Context(), "missing", metav1.GetOptions{})
		return err
	})
	if !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want the API server's 404", err)
	}
	env.wantUsers(t, user)
}

func TestKubeconfigSnippetNeedsNoCommand(t *testing.T) {
	env := newTestEnv(t)
	env.Write(".aws/credentials", "[dev]\n"+env.AddUser(devARN).INI())
	const kubeconfig = `
current-context: prod
contexts: [{name: prod, context: {cluster: prod, user: dev}}]
clusters: [{name: prod, cluster: {server: %q, certificate-authority: %q}}]
users:
- name: dev
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: aws
      args: [--region, eu-west-1, eks, get-token, --cluster-name, prod, --output, json]
      env: [{name: AWS_PROFILE, value: dev}]
`
	conn, err := fromKubeconfig(t.Context(), env.Write("kubeconfig", fmt.Sprintf(kubeconfig, env.server.URL, env.CAFile)))
	check.NoError(t, err)
	request(t, conn.Config)
	env.wantUsers(t, devARN)
}

func TestRoleSnippet(t *testing.T) {
	env := newTestEnv(t)
	env.Write(".aws/credentials", "[dev]\n"+env.AddUser(devARN).INI())
	role := env.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{devARN}})
	env.AllowImpersonation(serviceAccount, env.addGoogleLogin(t))
	for _, name := range []string{eksARN, gkeName} {
		conn, err := asDeployer(t.Context(), name)
		check.NoError(t, err)
		request(t, conn.Config)
	}
	env.wantUsers(t, role.SessionARN("ci"), serviceAccount)
}

func TestFederationSnippet(t *testing.T) {
	env := newTestEnv(t)
	role := env.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{oidcToken}})
	conn, err := federated(t.Context(), env.Write("token", oidcToken), env.Client())
	check.NoError(t, err)
	request(t, conn.Config)
	env.wantUsers(t, role.SessionARN("EKSGetTokenAuth"))
}

func TestTenantsSnippet(t *testing.T) {
	env := newTestEnv(t)
	env.addGoogleLogin(t) // the host's own
	var events []string
	open := newTenantOpener(env.Client(), func(kind string) { events = append(events, kind) })
	a, b := env.AddGoogleUser("a@example.com"), env.AddGoogleUser("b@example.com")
	for _, user := range []fakecloud.GoogleUser{a, b, a} {
		user.TokenURI = ""
		conn, err := open(t.Context(), gkeName, map[string][]byte{"key.json": user.JSON()})
		check.NoError(t, err)
		request(t, conn.Config)
	}
	_, err := open(t.Context(), gkeName, nil)
	env.WantError(err, token.ErrConfig)

	env.wantUsers(t, a.Email, b.Email, a.Email)
	env.WantCalls(fakecloud.GoogleToken, 2)
	if want := []string{"miss", "hit", "miss", "hit", "hit"}; !slices.Equal(events, want) {
		t.Errorf("the events were %q, want %q", events, want)
	}
}

func TestErrorsSnippet(t *testing.T) {
	env := newTestEnv(t)
	env.Write(".aws/credentials", "[default]\n"+env.AddUser(devARN).INI())
	for status, wantRetry := range map[int]bool{403: false, 503: true} {
		env.Break(fakecloud.EKSDescribeCluster, fakecloud.Status(status))
		_, err := eksOnly(t.Context())
		if err == nil {
			t.Fatalf("status %d gave no error", status)
		}
		if message, retry := err.Error(), shouldRetry(err); retry != wantRetry || !strings.Contains(message, " (hint: ") {
			t.Errorf("status %d gave %q; retry: %t", status, message, retry)
		}
	}
}

// The child is this test again, and has no variable but the two of the snippet.
func TestTestServerAndChildSnippets(t *testing.T) {
	if flag.Arg(0) == "child" {
		cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
		check.NoError(t, err)
		request(t, cfg)
		return
	}
	server, conn := openTestCluster(t)
	defer conn.Close()
	self, err := os.Executable()
	check.NoError(t, err)
	check.NoError(t, runChild(conn, exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$", "child")))
	if got := server.Users(); !slices.Equal(got, []string{server.GoogleUser}) {
		t.Errorf("signed in as %q, want %s", got, server.GoogleUser)
	}
}

func TestOneCloudSnippets(t *testing.T) {
	env := newTestEnv(t)
	awsUser, googleUser := env.addRenewableSSOLogin(t), env.addGoogleLogin(t)
	for _, snippet := range []func(context.Context) (*rest.Config, error){eksOnly, gkeOnly} {
		cfg, err := snippet(t.Context())
		check.NoError(t, err)
		request(t, cfg)
	}
	env.wantUsers(t, awsUser, googleUser)
}
