// Package tunnel_test has real clients reach a real API server through OpenSSH.
package tunnel_test

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A testEnv is a cloud and a private cluster, which subtests share.
type testEnv struct {
	*lab.Lab
	cluster *sshlab.PrivateCluster
}

func newTestEnv(t *testing.T) testEnv {
	t.Parallel()
	l := lab.New(t)
	return testEnv{l, sshlab.StartPrivateCluster(t, l, lab.ClusterOptions{Name: "prod"})}
}

// A user is an administrator whose kubeconfig goes through a bastion of their own.
type user struct {
	*lab.User
	t        testing.TB
	name     string // unique, and fit to name an object
	bastion  *sshlab.Bastion
	proxyURL string
	args     []string   // of the plugin
	mints    func() int // how often the cloud has issued them a token or a session
}

func (s testEnv) newUser(t *testing.T, cloud string, options sshlab.Options, tools ...string) *user {
	bastion := sshlab.Start(t, options)
	u := s.newUserWithoutBastion(t, cloud, tools...)
	u.bastion = bastion
	s.useBastion(u, bastion.Flags()...)
	return u
}

func (s testEnv) newUserWithoutBastion(t *testing.T, cloud string, tools ...string) *user {
	u := &user{User: s.NewUser(t, append(tools, "kubectl")...), t: t, name: "dev-" + strings.ToLower(rand.Text()), proxyURL: sshlab.ProxyURL()}
	t.Cleanup(func() { u.Run(lab.Plugin, "tunnel", "stop", "--all") })

	op, caller := fakecloud.GoogleToken, u.name+"@example.com"
	if cloud == "eks" {
		dev := s.Cloud.AddUser("arn:aws:iam::111122223333:user/" + u.name)
		role := s.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/" + u.name, Trust: []string{dev.ARN}})
		s.cluster.Map(role.ARN, lab.Admins)
		u.Setenv(dev.Env()...)
		u.args = []string{"eks", "--cluster-name", s.cluster.Name, "--region", "eu-west-1", "--role-arn", role.ARN}
		op, caller = fakecloud.AssumeRole, dev.ARN
	} else {
		s.cluster.Map(caller, lab.Admins)
		u.WriteFile(".config/gcloud/application_default_credentials.json", string(s.Cloud.AddGoogleUser(caller).JSON()))
		u.args = []string{"gke"}
	}
	u.mints = func() int {
		return len(slices.DeleteFunc(s.Cloud.Calls(op), func(c fakecloud.Call) bool { return c.Caller != caller }))
	}
	return u
}

func (s testEnv) useBastion(u *user, flags ...string) {
	u.args = slices.Concat(u.args, flags, []string{"--timeout", lab.Timeout.String()})
	u.WriteKubeconfig(s.cluster.TunnelKubeconfig(lab.Exec(u.args...), u.proxyURL))
}

type listed struct {
	State        string
	Streams, PID int
}

func (u *user) tunnels() []listed {
	u.t.Helper()
	var report struct{ Tunnels []listed }
	check.NoError(u.t, json.Unmarshal([]byte(u.MustRun(lab.Plugin, "tunnel", "list", "-o", "json")), &report))
	return report.Tunnels
}

func (u *user) onlyTunnel() listed {
	u.t.Helper()
	all := u.tunnels()
	if len(all) != 1 {
		u.t.Fatalf("want one tunnel, got %+v", all)
	}
	return all[0]
}

func (u *user) awaitStreams(n int) {
	u.t.Helper()
	lab.Eventually(u.t, "clients to connect", func() bool {
		all := u.tunnels()
		return len(all) == 1 && all[0].Streams >= n
	})
}

func (u *user) wantConnections(want int) {
	u.t.Helper()
	if got := u.bastion.Connections(); got != want {
		u.t.Errorf("%d SSH connections, want %d", got, want)
	}
}

// wantOneMint checks that the short expiries were not taken for rejections.
func (u *user) wantOneMint() {
	u.t.Helper()
	if got := u.mints(); got != 1 {
		u.t.Errorf("the cloud was asked %d times, want once", got)
	}
}

// background starts a program, and returns its process ID and a wait for its end.
func (u *user) background(name string, args ...string) (pid int, wait func() lab.Result) {
	u.t.Helper()
	var stdout, stderr strings.Builder
	cmd := u.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as a shell starts a job
	check.NoError(u.t, cmd.Start())
	return cmd.Process.Pid, func() lab.Result {
		_ = cmd.Wait()
		return lab.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	}
}

func restClient(t testing.TB, cfg *rest.Config) *rest.RESTClient {
	t.Helper()
	cfg = dynamic.ConfigFor(cfg)
	cfg.QPS = -1
	client, err := rest.UnversionedRESTClientFor(cfg)
	check.NoError(t, err)
	return client
}

func wantSuccess(t testing.TB, result lab.Result) {
	t.Helper()
	if result.Code != 0 {
		t.Error(result)
	}
}

func wantFailure(t testing.TB, result lab.Result, text string) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stderr, text) {
		t.Errorf("want a failure with %q, got %v", text, result)
	}
}
