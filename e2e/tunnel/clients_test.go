package tunnel_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

func TestFromColdThroughASlowBastion(t *testing.T) {
	s := newTestEnv(t)
	admin := restClient(t, s.cluster.Admin())
	for cloud, terraform := range map[string][]string{"eks": {"terraform"}, "gke": {"terraform", "tofu"}} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			u := s.newUser(t, cloud, sshlab.Options{Delay: 3 * time.Second}, append(terraform, "helm")...)
			s.writeModule(u, "configmap.tf")
			fromCold := func(name string, args ...string) string {
				u.MustRun(lab.Plugin, "tunnel", "stop", "--all")
				before := u.bastion.Connections()
				defer u.wantConnections(before + 1)
				return u.MustRun(name, args...)
			}
			exists := func(name string) bool { return admin.Get().AbsPath(configMaps, name).Do(t.Context()).Error() == nil }

			if got := fromCold("kubectl", "get", "namespace", "default", "-o", "name"); got != "namespace/default" {
				t.Errorf("kubectl printed %q", got)
			}
			if fromCold("helm", "install", u.name+"-chart", "./chart"); !exists(u.name + "-chart") {
				t.Error("helm installed nothing")
			}
			for _, tool := range terraform {
				if u.MustRun(tool, "-chdir=infra", "apply", "-auto-approve"); !exists(u.name) {
					t.Errorf("%s created nothing", tool)
				}
				// With no refresh, the first request is the delete.
				if fromCold(tool, "-chdir=infra", "destroy", "-refresh=false", "-auto-approve"); exists(u.name) {
					t.Errorf("%s destroyed nothing", tool)
				}
			}
			u.wantOneMint()
		})
	}
}

func TestTerraformWaitsForAJobWithKubectlOverOneConnection(t *testing.T) {
	s := newTestEnv(t)
	u := s.newUser(t, "eks", sshlab.Options{}, "terraform")
	s.writeModule(u, "job.tf")
	_, apply := u.background("terraform", "-chdir=infra", "apply", "-auto-approve")

	// The lab has no controllers, so the test completes the Job, once the
	// provider and kubectl are both connected and their first answers have expired.
	admin, job := restClient(t, s.cluster.Admin()), "/apis/batch/v1/namespaces/default/jobs/"+u.name
	lab.Eventually(t, "the Job", func() bool { return admin.Get().AbsPath(job).Do(t.Context()).Error() == nil })
	u.awaitStreams(2)
	time.Sleep(tunnel.AdvertisedLife)
	status := fmt.Appendf(nil, `{"status": {"startTime": %[1]q, "completionTime": %[1]q, "succeeded": 1, "conditions": [
		{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`, time.Now().UTC().Format(time.RFC3339))
	check.NoError(t, admin.Patch(types.MergePatchType).AbsPath(job, "status").Body(status).Do(t.Context()).Error())

	if result := apply(); result.Code != 0 || !strings.Contains(result.Stdout, "condition met") {
		t.Error(result)
	}
	u.wantConnections(1)
	u.wantOneMint()
}

func (s testEnv) writeModule(u *user, resources string) {
	check.NoError(u.t, os.CopyFS(u.Home+"/chart", os.DirFS("testdata/chart")))
	for _, name := range []string{"provider.tf", resources} {
		text, err := os.ReadFile("testdata/" + name)
		check.NoError(u.t, err)
		u.WriteFile("infra/"+name, string(text))
	}
	args, err := json.Marshal(u.args)
	check.NoError(u.t, err)
	u.Setenv("TF_VAR_server="+s.cluster.PrivateServer, "TF_VAR_proxy_url="+u.proxyURL, "TF_VAR_ca_file="+s.cluster.CAFile,
		"TF_VAR_plugin_args="+string(args), "TF_VAR_name="+u.name)
}

func TestKubectl(t *testing.T) {
	s := newTestEnv(t)

	t.Run("cannot go around the tunnel", func(t *testing.T) {
		u := s.newUser(t, "eks", sshlab.Options{})
		u.Unsetenv("HTTPS_PROXY", "https_proxy")
		direct := u.Run("kubectl", "--kubeconfig=/dev/null", "--server", s.cluster.PrivateServer, "--token", s.cluster.AdminToken, "get", "--raw", "/api")
		wantFailure(t, direct, "lookup "+sshlab.PrivateHost)
	})

	for _, cloud := range []string{"eks", "gke"} {
		t.Run("only API traffic uses the bastion on "+cloud, func(t *testing.T) {
			u := s.newUser(t, cloud, sshlab.Options{Config: []string{"LogLevel DEBUG1"}})
			u.MustRun("kubectl", "get", "--raw", "/api")
			u.wantOneMint()
			log, wanted := u.bastion.Log(), "target "+strings.Replace(s.cluster.PrivateAddress, ":", " port ", 1)
			if all := strings.Count(log, "server_request_direct_tcpip"); all == 0 || all != strings.Count(log, wanted) {
				t.Errorf("of %d streams, %d were for the API server", all, strings.Count(log, wanted))
			}
		})
	}

	t.Run("verifies TLS against the real name", func(t *testing.T) {
		u := s.newUser(t, "eks", sshlab.Options{})
		// The bastion resolves this name to the same server, whose certificate lacks it.
		config := s.cluster.TunnelKubeconfig(lab.Exec(u.args...), u.proxyURL)
		config.Clusters[s.cluster.Name].Server = strings.Replace(s.cluster.PrivateServer, sshlab.PrivateHost, sshlab.OtherHost, 1)
		u.WriteKubeconfig(config)
		wantFailure(t, u.Run("kubectl", "get", "--raw", "/api"), "not "+sshlab.OtherHost)
	})

	t.Run("shows why a CONNECT failed", func(t *testing.T) {
		u := s.newUser(t, "eks", sshlab.Options{})
		u.MustRun("kubectl", "get", "--raw", "/api")
		u.bastion.Stop()
		// A static token skips the plugin, which would otherwise be first to tell.
		wantFailure(t, u.Run("kubectl", "--token", s.cluster.AdminToken, "get", "--raw", "/api"), "cannot reach the bastion "+u.bastion.Address)
	})

	t.Run("32 cold clients start one tunnel", func(t *testing.T) {
		u := s.newUser(t, "gke", sshlab.Options{Delay: time.Second})
		var waits []func() lab.Result
		for range 32 {
			_, wait := u.background("kubectl", "get", "--raw", "/api")
			waits = append(waits, wait)
		}
		for _, wait := range waits {
			wantSuccess(t, wait())
		}
		u.onlyTunnel()
		u.wantConnections(1)
		u.wantOneMint()
	})

	t.Run("a pipeline ends while the tunnel goes on", func(t *testing.T) {
		u := s.newUser(t, "eks", sshlab.Options{}, "sh", "cat")
		got := u.MustRun("sh", "-c", "kubectl get namespace default -o name 2>&1 3>&1 | cat")
		// On a loaded machine, the plugin says what it is waiting for.
		if regexp.MustCompile(`.*waiting for .*\n`).ReplaceAllString(got, "") != "namespace/default" {
			t.Errorf("got %q", got)
		}
		u.onlyTunnel()
	})

	t.Run("Ctrl-C on the client that started it leaves the others working", func(t *testing.T) {
		u := s.newUser(t, "eks", sshlab.Options{})
		starter, interrupted := u.background("kubectl", "get", "namespaces", "--watch")
		u.awaitStreams(1)
		_, other := u.background("kubectl", "wait", "--for=create", "--timeout=5m", "configmap/"+u.name)
		u.awaitStreams(2)

		check.NoError(t, syscall.Kill(-starter, syscall.SIGINT))
		interrupted()
		u.MustRun("kubectl", "create", "configmap", u.name)
		wantSuccess(t, other())
		u.wantConnections(1)
	})
}
