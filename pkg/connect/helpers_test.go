package connect_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

const (
	eksARN      = testenv.EKSCluster
	gkeName     = testenv.GKECluster
	devARN      = "arn:aws:iam::111122223333:user/dev"
	roleARN     = "arn:aws:iam::111122223333:role/deploy"
	privateHost = testenv.PrivateHost
)

// A testEnv is a cluster that is registered in both clouds. The process's own
// environment is the sandbox's, which has no credentials and nothing on PATH.
type testEnv struct {
	*testenv.Sandbox
	t      *testing.T
	server *fakecloud.APIServer
}

func newTestEnv(t *testing.T) *testEnv {
	e := &testEnv{Sandbox: testenv.New(t), t: t}
	e.server = e.StartClusterInBothClouds()
	e.SetProcessEnv()
	return e
}

func (e *testEnv) address() string { return strings.TrimPrefix(e.server.URL, "https://") }

func (e *testEnv) addAWSUser() string {
	e.Write(".aws/credentials", "[default]\n"+e.AddUser(devARN).INI())
	return devARN
}

func (e *testEnv) addGoogleUser() string {
	user := e.AddGoogleUser("dev@example.com")
	e.t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", e.Write("google.json", string(user.JSON())))
	return user.Email
}

func (e *testEnv) startBastion() *sshtest.Server {
	return sshtest.Start(e.t, sshtest.Options{Routes: map[string]string{privateHost + ":443": e.address()}})
}

// restConfig returns what clientcmd would for a user with this exec entry.
func (e *testEnv) restConfig(command string, args ...string) *rest.Config {
	return &rest.Config{
		Host:            e.server.URL,
		TLSClientConfig: rest.TLSClientConfig{CAData: e.CAPEM},
		ExecProvider: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: command, Args: args,
		},
	}
}

func (e *testEnv) open(name string, opts connect.Options) *connect.Conn {
	e.t.Helper()
	return e.keep(connect.Open(e.t.Context(), name, opts))
}

func (e *testEnv) fromRESTConfig(cfg *rest.Config, opts connect.Options) *connect.Conn {
	e.t.Helper()
	return e.keep(connect.FromRESTConfig(e.t.Context(), cfg, opts))
}

// keep closes conn when the test ends.
func (e *testEnv) keep(conn *connect.Conn, err error) *connect.Conn {
	e.t.Helper()
	check.NoError(e.t, err)
	e.t.Cleanup(func() { check.NoError(e.t, conn.Close()) })
	return conn
}

// wantUser makes one request with cfg, and checks whom the server saw.
func (e *testEnv) wantUser(cfg *rest.Config, want string) {
	e.t.Helper()
	before := len(e.server.Users())
	status, body, err := get(cfg)
	if got := e.server.Users()[before:]; status != http.StatusOK || !slices.Equal(got, []string{want}) {
		e.t.Errorf("signed in as %q, want %s: %d %s %v", got, want, status, body, err)
	}
}

func get(cfg *rest.Config) (status int, body string, err error) {
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Get(cfg.Host + "/version")
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}
