//go:build unix

package tunnel_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

const instance = "i-0123456789abcdef0"

// installSSMPlugin puts a script in the place of session-manager-plugin. The
// end-to-end tests run the real one.
func (u *user) installSSMPlugin(version, script string) {
	text := "#!/bin/sh\n[ \"$1\" = --version ] && echo " + version + " && exit\n" + script + "\n"
	check.NoError(u.T, os.Symlink(u.WriteExecutable("plugin", text), filepath.Join(u.Bin, "session-manager-plugin")))
}

// newSSMUser returns a user who may start a session, and whose plugin runs script.
func newSSMUser(t *testing.T, script string) *user {
	u := newUser(t, sshtest.Options{})
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{devARN}})
	u.installSSMPlugin("1.3.0.0", script)
	return u
}

// opensPort is the script of a plugin whose port is that of a server in the test.
// It then waits for a signal, or for a line in exitFile, which it prints before it fails.
func opensPort(t *testing.T, serve func(net.Conn)) (script, exitFile string) {
	_, port, _ := net.SplitHostPort(sshtest.StartServer(t, serve))
	exitFile = filepath.Join(t.TempDir(), "exit")
	check.NoError(t, syscall.Mkfifo(exitFile, 0o600))
	return "echo Port " + port + " opened for sessionId s.; read -r line <'" + exitFile + "'; echo \"$line\"; exit 2", exitFile
}

func (u *user) wantNoSession() {
	u.T.Helper()
	if open := u.Cloud.SSMSessions(instance); len(open) > 0 {
		u.T.Errorf("%d sessions are still open", len(open))
	}
}

func TestTheSessionIsEndedIfTheTunnelCannotStart(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Hang())
	wait := u.Start(u.Command(u.args("--bastion", "ssm://"+instance)...))
	sshtest.Eventually(t, "StartSession", func() bool { return len(u.Cloud.Calls(fakecloud.SSMStartSession)) > 0 })
	other, err := net.Listen("tcp", u.proxy)
	check.NoError(t, err)
	go func() { _ = http.Serve(other, http.NotFoundHandler()) }()
	defer other.Close()
	u.Cloud.Restore(fakecloud.SSMStartSession)

	u.WantFailure(wait(), 6, "held by another program")
	u.wantNoSession()
}

func TestTheSessionHasEndedWhenTunnelStopReturns(t *testing.T) {
	script, _ := opensPort(t, sshtest.Echo)
	u := newSSMUser(t, script)
	// The tunnel's directory is not the client's.
	check.NoError(t, os.Symlink(u.Cloud.CAFile, u.Path("ca.pem")))
	u.Setenv("AWS_CA_BUNDLE=ca.pem")
	u.mustSignIn("--bastion", "ssm://"+instance)
	u.Cloud.Break(fakecloud.SSMTerminateSession, fakecloud.Delay(200*time.Millisecond))
	u.tunnels("stop", "--all")
	u.wantNoSession()
}

func TestAPluginThatExitsAtTheFirstConnectionIsQuoted(t *testing.T) {
	var script, exitFile string
	script, exitFile = opensPort(t, func(conn net.Conn) {
		_ = os.WriteFile(exitFile, []byte("The agent is too old.\n"), 0o600)
		_ = conn.Close()
	})
	u := newSSMUser(t, script)
	// On a busy machine, the plugin may take too long to exit.
	sshtest.Eventually(t, "the plugin's reason", func() bool {
		r := u.signIn("--bastion", "ssm://"+instance)
		u.WantFailure(r, 6)
		return strings.Contains(r.Stderr, "said: The agent is too old. (exit status 2)")
	})
}

func TestColdClientsAllReportThatSSMDoesNotAnswer(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Hang())
	var waits []func() clitest.Result
	for range 3 {
		waits = append(waits, u.Start(u.Command(u.args("--bastion", "ssm://"+instance, "--timeout", "12s")...)))
	}
	for _, wait := range waits {
		u.WantFailure(wait(), 6, "cannot start a session on "+instance+": no answer in time")
	}
}

func TestEachSSMFailureHasItsOwnRemedy(t *testing.T) {
	online := fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{devARN}}
	offline, forbidden, ownDocument := online, online, online
	offline.Offline, forbidden.Allowed, ownDocument.Documents = true, nil, map[string]string{"ToCluster": target}

	const current, fails = "1.2.764.0", `echo "Cannot perform start session: $AWS_SSM_START_SESSION_RESPONSE $AWS_SECRET_ACCESS_KEY"`
	for name, c := range map[string]struct {
		version  string
		instance fakecloud.SSMInstance
		args     []string
		calls    int
		want     []string
	}{
		"no plugin":        {"", online, nil, 0, []string{"not on PATH", "install the Session Manager plugin"}},
		"an old plugin":    {"1.2.497.0", online, nil, 0, []string{"too old", "upgrade"}},
		"not connected":    {current, offline, nil, 1, []string{"TargetNotConnected", "running in eu-west-1"}},
		"denied":           {current, forbidden, nil, 1, []string{"AccessDenied", "allow this identity ssm:StartSession"}},
		"unknown document": {current, online, []string{"--ssm-document", "Gone"}, 1, []string{"InvalidDocument", "check --ssm-document"}},
		"the plugin exits": {current, online, nil, 1, []string{"said: Cannot perform start session"}},
		"a document with no parameters gets as far": {current, ownDocument, []string{"--ssm-document", "ToCluster"}, 2, []string{"said: Cannot perform"}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Cloud.AddSSMInstance(c.instance)
			if c.version != "" {
				u.installSSMPlugin(c.version, fails)
			}
			u.WantFailure(u.signIn(append(c.args, "--bastion", "ssm://"+instance)...), 6, c.want...)
			u.WantCalls(fakecloud.SSMStartSession, c.calls)
		})
	}
}

func TestAnInvalidInstanceIDIsNotBlamedOnPermissions(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Reply(http.StatusBadRequest, "application/x-amz-json-1.1", `{"__type": "com.amazon.coral.validate#ValidationException"}`))
	u.WantFailure(u.signIn("--bastion", "ssm://bastion"), 6, "check that bastion is an instance's ID")
}

func TestSSMIsCalledAtItsPublicHost(t *testing.T) {
	for variable, want := range map[string]string{
		"AWS_USE_FIPS_ENDPOINT=false": "ssm.eu-west-1.amazonaws.com",
		"AWS_USE_FIPS_ENDPOINT=true":  "ssm-fips.eu-west-1.amazonaws.com",
	} {
		t.Run(want, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Unsetenv("AWS_ENDPOINT_URL")
			u.Setenv(variable)
			u.installSSMPlugin("1.3.0.0", "")
			u.WantFailure(u.signIn("--bastion", "ssm://"+instance), 6, "TargetNotConnected")
			if calls := u.Cloud.Calls(fakecloud.SSMStartSession); len(calls) != 1 || calls[0].Host != want || calls[0].Caller != devARN {
				t.Errorf("got %+v", calls)
			}
		})
	}
}

func TestSSMWithNoCredentialsIsExit3(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Unsetenv("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	u.installSSMPlugin("1.3.0.0", "")
	u.WantFailure(u.signIn("--bastion", "ssm://"+instance), 3)
}

func TestBadSSMFlagsAreExit2(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	for _, bastion := range []string{"ssm://", "ssm://ec2-user@" + instance, "ssm://" + instance + "/x", "ssm://-v"} {
		u.WantFailure(u.signIn("--bastion", bastion), 2, "ssm://INSTANCE-ID")
	}
	gke := []string{"gke", "--bastion", "ssm://" + instance, "--server", "https://" + target, "--proxy-url", "http://" + u.proxy}
	u.WantFailure(u.Run(gke...), 2, "only for EKS")
	u.WantFailure(u.Run(append([]string{"kubeconfig", "add"}, append(gke, "--name", "prod", "--certificate-authority", u.Cloud.CAFile)...)...), 2, "only for EKS")
}

func TestAddWritesAnSSMBastion(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/" + clitest.Cluster})
	r := u.Run("kubeconfig", "add", "eks", "--name", clitest.Cluster, "--region", "eu-west-1", "--bastion", "ssm://"+instance, "--ssm-document", "ToCluster", "--dry-run")
	for _, want := range []string{"proxy-url: http://127.0.0.1:", "ssm://" + instance, "--ssm-document", "ToCluster"} {
		if r.Code != 0 || !strings.Contains(r.Stdout, want) {
			t.Errorf("want %q in %+v", want, r)
		}
	}
	u.WantCalls(fakecloud.SSMStartSession, 0)
}
