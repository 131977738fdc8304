package tunnel_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func restartSSHD(u *user) {
	u.bastion.Stop()
	u.bastion.Resume()
}

func freezeSSHD(u *user) { u.bastion.Freeze() }

func killTunnel(u *user) { check.NoError(u.t, syscall.Kill(u.onlyTunnel().PID, syscall.SIGKILL)) }

// With -v, this logs how long each recovery takes.
func TestRecovery(t *testing.T) {
	s := newTestEnv(t)

	for name, disrupt := range map[string]func(*user){"sshd restarts": restartSSHD, "sshd freezes": freezeSSHD, "the tunnel is killed": killTunnel} {
		t.Run("a long-lived client, after "+name, func(t *testing.T) {
			t.Parallel()
			u := s.newUser(t, "gke", sshlab.Options{})
			u.MustRun("kubectl", "create", "configmap", u.name)
			_, kubectlWait := u.background("kubectl", "wait", "--for=jsonpath={.data.done}=yes", "--timeout=5m", "configmap/"+u.name)
			u.awaitStreams(1)
			time.Sleep(time.Second) // for its watch to begin

			client := restClient(t, u.RESTConfig())
			works := func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), lab.Timeout)
				defer cancel()
				return client.Get().AbsPath(configMaps, u.name).Do(ctx).Error() == nil
			}
			if !works() {
				t.Fatal("the first request failed")
			}
			disrupt(u)
			disrupted := time.Now()
			lab.Eventually(t, "a request to succeed", works)
			t.Logf("recovered in %v", time.Since(disrupted).Round(10*time.Millisecond))

			u.MustRun("kubectl", "patch", "configmap", u.name, "--patch", `{"data": {"done": "yes"}}`)
			wantSuccess(t, kubectlWait())
			u.wantOneMint()
		})

		t.Run("the next command, after "+name+" while idle", func(t *testing.T) {
			t.Parallel()
			u := s.newUser(t, "eks", sshlab.Options{})
			u.MustRun("kubectl", "get", "--raw", "/api")
			disrupt(u)
			disrupted := time.Now()
			u.MustRun("kubectl", "get", "--raw", "/api")
			t.Logf("answered in %v", time.Since(disrupted).Round(10*time.Millisecond))
			u.wantConnections(2)
		})
	}

	for _, cloud := range []string{"eks", "gke"} {
		t.Run("short expiries cost no new token on "+cloud, func(t *testing.T) {
			t.Parallel()
			u := s.newUser(t, cloud, sshlab.Options{})
			cfg := u.RESTConfig()
			counter := u.WriteFile("count-runs", "echo >> \"$HOME/runs\"\nexec "+lab.Plugin+" \"$@\"\n")
			cfg.ExecProvider.Command, cfg.ExecProvider.Args = "/bin/sh", append([]string{counter}, u.args...)
			client := restClient(t, cfg)
			lab.Eventually(t, "the plugin to run four times", func() bool {
				check.NoError(t, client.Get().AbsPath("/api").Do(t.Context()).Error())
				runs, _ := os.ReadFile(u.Home + "/runs")
				return len(runs) >= 4
			})
			u.wantOneMint()
			u.wantConnections(1)
		})
	}
}
