package tunnel_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/kubelet"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/ssmlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

const ssmPlugin = "session-manager-plugin"

// An ssmUser reaches the cluster through an instance of their own, with no ssh
// and no AWS CLI. Only the role of their entry may start a session there.
type ssmUser struct {
	*user
	cloud    *fakecloud.Cloud
	instance string
	caller   string
}

func (s testEnv) newSSMUser(t *testing.T, agent *ssmlab.Agent, tools ...string) *ssmUser {
	base := s.newUserWithoutBastion(t, "eks", append(tools, ssmPlugin)...)
	u := &ssmUser{base, s.Cloud, "i-" + base.name, "arn:aws:sts::111122223333:assumed-role/" + base.name + "/EKSGetTokenAuth"}
	s.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: u.instance, Region: "eu-west-1", Allowed: []string{u.caller}, Agent: agent.Serve})
	s.useBastion(base, "--bastion", "ssm://"+u.instance)
	return u
}

func privateAgent() *ssmlab.Agent { return &ssmlab.Agent{Hosts: []string{sshlab.PrivateHost}} }

func (u *ssmUser) sessionsStarted() int {
	return len(slices.DeleteFunc(u.cloud.Calls(fakecloud.SSMStartSession), func(c fakecloud.Call) bool { return c.Target != u.instance }))
}

func (u *ssmUser) wantSessionsStarted(want int) {
	u.t.Helper()
	if got := u.sessionsStarted(); got != want {
		u.t.Errorf("%d sessions were started, want %d", got, want)
	}
}

// pluginPID returns the tunnel's one child.
func (u *ssmUser) pluginPID() int {
	u.t.Helper()
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", u.onlyTunnel().PID))
	check.NoError(u.t, err)
	var children string
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		children += string(text)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(children))
	check.NoError(u.t, err)
	return pid
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	lab.Eventually(t, "the plugin to exit", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestSSMFromCold(t *testing.T) {
	s := newTestEnv(t)
	kubelet.Start(t, s.cluster.Admin())
	admin := restClient(t, s.cluster.Admin())
	exists := func(name string) bool { return admin.Get().AbsPath(configMaps, name).Do(t.Context()).Error() == nil }

	t.Run("kubectl, Helm and Terraform", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent(), "helm", "terraform")
		s.writeModule(u.user, "configmap.tf")
		fromCold := func(name string, args ...string) string {
			u.MustRun(lab.Plugin, "tunnel", "stop", "--all")
			defer u.wantSessionsStarted(u.sessionsStarted() + 1)
			return u.MustRun(name, args...)
		}

		if got := fromCold("kubectl", "get", "namespace", "default", "-o", "name"); got != "namespace/default" {
			t.Errorf("kubectl get printed %q", got)
		}
		if got := fromCold("kubectl", "exec", kubelet.Pod, "--", "echo", "hello"); got != "hello" {
			t.Errorf("kubectl exec printed %q", got)
		}
		if fromCold("helm", "install", u.name+"-chart", "./chart"); !exists(u.name + "-chart") {
			t.Error("helm installed nothing")
		}
		if fromCold("terraform", "-chdir=infra", "apply", "-auto-approve"); !exists(u.name) {
			t.Error("terraform created nothing")
		}
		if fromCold("terraform", "-chdir=infra", "destroy", "-refresh=false", "-auto-approve"); exists(u.name) {
			t.Error("terraform destroyed nothing")
		}
		if report := fromCold(lab.Plugin, "doctor"); !strings.Contains(report, "through ssm://"+u.instance) {
			t.Error(report)
		}
	})

	t.Run("16 clients start one session", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent())
		var waits []func() lab.Result
		for range 16 {
			_, wait := u.background("kubectl", "get", "--raw", "/api")
			waits = append(waits, wait)
		}
		for _, wait := range waits {
			wantSuccess(t, wait())
		}
		u.wantSessionsStarted(1)
		u.wantOneMint()
		if got := u.onlyTunnel(); got.State != "connected" {
			t.Errorf("tunnel list says %+v", got)
		}
	})

	t.Run("the plugin has secrets only in its environment, and no other identity", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent())
		u.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI=" + s.Cloud.URL + "/container-credentials")
		u.MustRun("kubectl", "get", "--raw", "/api")
		read := func(pid int, name string) string {
			text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
			check.NoError(t, err)
			return string(text)
		}
		public := read(u.pluginPID(), "cmdline") + read(u.onlyTunnel().PID, "cmdline") + read(u.onlyTunnel().PID, "environ")
		for _, secret := range s.Cloud.Secrets() {
			if strings.Contains(public, secret) {
				t.Errorf("a secret is in %q", public)
			}
		}
		env := read(u.pluginPID(), "environ")
		if !strings.Contains(env, s.Cloud.SSMSessions(u.instance)[0].Token) || strings.Contains(env, "HOME=") || strings.Contains(env, "/container-credentials") || strings.Contains(env, "AWS_SECRET") {
			t.Errorf("the plugin's environment is %q", env)
		}
	})

	t.Run("tunnel stop ends the session and the plugin", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent())
		u.MustRun("kubectl", "get", "--raw", "/api")
		plugin := u.pluginPID()
		u.MustRun(lab.Plugin, "tunnel", "stop", "--all")
		awaitExit(t, plugin)
		lab.Eventually(t, "the session to end", func() bool { return len(s.Cloud.SSMSessions(u.instance)) == 0 })
	})

	t.Run("killing the tunnel ends the plugin", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent())
		u.MustRun("kubectl", "get", "--raw", "/api")
		plugin := u.pluginPID()
		killTunnel(u.user)
		awaitExit(t, plugin)
	})

	t.Run("the instance cannot reach the server", func(t *testing.T) {
		u := s.newSSMUser(t, &ssmlab.Agent{})
		result := u.Run(lab.Plugin, append(u.args, "--server", s.cluster.PrivateServer, "--proxy-url", u.proxyURL)...)
		if wantFailure(t, result, u.instance+" cannot reach "+s.cluster.PrivateAddress); result.Code != 6 || !strings.Contains(result.Stderr, "security group") {
			t.Error(result)
		}
		lab.Eventually(t, "the session to end", func() bool { return len(s.Cloud.SSMSessions(u.instance)) == 0 })
	})

	t.Run("the data channel is refused", func(t *testing.T) {
		u := s.newSSMUser(t, privateAgent())
		s.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: u.instance + "-2", Region: "eu-west-1", Allowed: []string{u.caller}})
		result := u.Run(lab.Plugin, append(u.args, "--bastion", "ssm://"+u.instance+"-2", "--timeout", "15s", "--server", s.cluster.PrivateServer, "--proxy-url", u.proxyURL)...)
		if wantFailure(t, result, "ssmmessages:OpenDataChannel"); result.Code != 6 {
			t.Error(result)
		}
	})
}

func TestSSMRecovery(t *testing.T) {
	s := newTestEnv(t)
	endSession := func(u *ssmUser) { s.Cloud.EndSSMSessions(u.instance) }
	for name, disrupt := range map[string]func(*ssmUser){
		"the session ends":     endSession,
		"the plugin is killed": func(u *ssmUser) { check.NoError(u.t, syscall.Kill(u.pluginPID(), syscall.SIGKILL)) },
	} {
		t.Run("a long-lived client, after "+name, func(t *testing.T) {
			t.Parallel()
			u := s.newSSMUser(t, privateAgent())
			client := restClient(t, u.RESTConfig())
			works := func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), lab.Timeout)
				defer cancel()
				return client.Get().AbsPath("/api").Do(ctx).Error() == nil
			}
			if !works() {
				t.Fatal("the first request failed")
			}
			plugin := u.pluginPID()
			disrupt(u)
			awaitExit(t, plugin)
			lab.Eventually(t, "a request to succeed", works)
			u.wantSessionsStarted(2)
			u.wantOneMint()
			lab.Eventually(t, "the first session to end", func() bool { return len(s.Cloud.SSMSessions(u.instance)) == 1 })
		})
	}

	// dropWhileBusy gives the plugin data while it has no channel, after which it sends no more.
	dropWhileBusy := func(t *testing.T) (*ssmUser, net.Conn) {
		t.Parallel()
		agent := &ssmlab.Agent{Hosts: []string{sshlab.PrivateHost}, ResumeDelay: time.Second}
		u := s.newSSMUser(t, agent)
		u.MustRun("kubectl", "get", "--raw", "/api")
		stream := s.openStream(u.user)
		check.NoError(t, roundTrip(stream))
		agent.Drop()
		lab.Eventually(t, "the channel to open", func() bool {
			_, _ = io.WriteString(stream, "\r\n")
			return agent.Resumed()
		})
		return u, stream
	}
	t.Run("the next command, after a busy channel is dropped", func(t *testing.T) {
		u, _ := dropWhileBusy(t)
		u.MustRun("kubectl", "get", "--raw", "/api")
	})
	t.Run("a stream does not hang, after a busy channel is dropped", func(t *testing.T) {
		u, stream := dropWhileBusy(t)
		if plugin := u.pluginPID(); roundTrip(stream) != nil {
			awaitExit(t, plugin) // or it was the server that gave up
		}
	})

	t.Run("the next command, after the channel is lost without notice", func(t *testing.T) {
		t.Parallel()
		u := s.newSSMUser(t, &ssmlab.Agent{Hosts: []string{sshlab.PrivateHost}, Silent: true})
		u.MustRun("kubectl", "get", "--raw", "/api")
		endSession(u)
		lab.Eventually(t, "the tunnel to be idle", func() bool { return u.onlyTunnel().State != "connected" })
		u.MustRun("kubectl", "get", "--raw", "/api")
		u.wantSessionsStarted(2)
	})
}

// openStream returns a connection to the API server through u's tunnel.
func (s *testEnv) openStream(u *user) net.Conn {
	conn, err := sshtest.Connect(u.t, strings.TrimPrefix(u.proxyURL, "http://"), s.cluster.PrivateAddress)
	check.NoError(u.t, err)
	return tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
}

// roundTrip reads the whole answer to one request, whatever its status.
func roundTrip(stream net.Conn) error {
	if _, err := io.WriteString(stream, "GET /livez HTTP/1.1\r\nHost: cluster\r\n\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(stream), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// No client runs the plugin while the session resumes, as during a long port-forward.
func TestSSMResumesWithRenewedKeys(t *testing.T) {
	s := newTestEnv(t)
	const role = "arn:aws:sts::111122223333:assumed-role/Dev/"
	s.cluster.Map("arn:aws:iam::111122223333:role/Dev", lab.Admins)
	for _, next := range []string{"ann", "bob"} {
		t.Run("when the profile becomes "+next, func(t *testing.T) {
			t.Parallel()
			u, agent := s.newUserWithoutBastion(t, "eks", ssmPlugin), privateAgent()
			instance := "i-" + u.name
			s.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{role + "ann"}, Agent: agent.Serve, Tags: map[string]string{"Name": u.name}})
			u.args = []string{"eks", "--cluster-name", s.cluster.Name, "--region", "eu-west-1", "--profile", "dev"}
			s.useBastion(u, "--bastion", "ssm://tag:Name="+u.name)
			signedWith := func(op fakecloud.Op, keys fakecloud.Credentials) bool {
				return slices.ContainsFunc(s.Cloud.Calls(op), func(c fakecloud.Call) bool { return strings.Contains(c.Header.Get("Authorization"), keys.AccessKeyID) })
			}

			first, second := s.Cloud.AddSession(role+"ann", time.Hour), s.Cloud.AddSession(role+next, time.Hour)
			u.WriteFile(".aws/credentials", "[dev]\n"+first.INI())
			u.MustRun("kubectl", "get", "--raw", "/api")
			stream := s.openStream(u)
			check.NoError(t, roundTrip(stream))
			lab.Eventually(t, "the session to be quiet", func() bool { return agent.Quiet(1) })
			lab.Eventually(t, "the tunnel to learn its identity", func() bool { return signedWith(fakecloud.GetCallerIdentity, first) })

			u.WriteFile(".aws/credentials", "[dev]\n"+second.INI())
			s.Cloud.Revoke(first.AccessKeyID)
			agent.Drop()

			if next != "ann" {
				lab.Eventually(t, "the plugin to try the old keys", func() bool { return signedWith(fakecloud.SSMResumeSession, first) })
				if signedWith(fakecloud.SSMResumeSession, second) || !signedWith(fakecloud.GetCallerIdentity, second) {
					t.Error("the keys of another identity were used, or never seen")
				}
				return
			}
			lab.Eventually(t, "a data channel with the new keys", func() bool { return signedWith(fakecloud.SSMOpenDataChannel, second) })
			lab.Eventually(t, "the channel to open", agent.Resumed)
			// The stream from before the drop still leads to the server.
			check.NoError(t, roundTrip(stream))
			u.MustRun("kubectl", "get", "--raw", "/api")
			if signedWith(fakecloud.SSMStartSession, second) {
				t.Error("the session was replaced")
			}
		})
	}
}
