package tunnel_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// newAdmin returns a user with AWS keys and nothing else: no kubeconfig and no SSH files.
func (s testEnv) newAdmin(t *testing.T, tools ...string) *user {
	u := s.newUser(t, "eks", sshlab.Options{}, tools...)
	check.NoError(t, os.RemoveAll(filepath.Join(u.Home, ".kube")))
	s.cluster.Map("arn:aws:iam::111122223333:user/"+u.name, lab.Admins)
	return u
}

func TestTheTerraformRecipeCreatesAndUsesAClusterInOneApply(t *testing.T) {
	s := newTestEnv(t)
	admin := restClient(t, s.cluster.Admin())
	for _, tool := range []string{"terraform", "tofu"} { // in series, since the recipe has a fixed port
		t.Run(tool, func(t *testing.T) {
			u := s.newAdmin(t, tool)
			check.NoError(t, os.CopyFS(u.Home+"/chart", os.DirFS("testdata/chart")))
			check.NoError(t, os.CopyFS(u.Home+"/infra", os.DirFS("testdata/one-apply")))
			u.WriteFile("infra/providers.tf", sshlab.DocBlock(t, "private-cluster-terraform"))
			modules, err := json.Marshal(map[string]map[string]string{
				"eks": {
					"cluster_name": s.cluster.Name, "cluster_endpoint": s.cluster.PrivateServer,
					"cluster_certificate_authority_data": base64.StdEncoding.EncodeToString(s.cluster.CAData),
				},
				"bastion": {"user": u.bastion.User, "address": u.bastion.Address, "host_key": u.bastion.HostKey, "private_key": check.ReadFile(t, u.bastion.KeyFile)},
			})
			check.NoError(t, err)
			u.WriteFile("infra/terraform.tfvars.json", string(modules))
			u.Setenv("TF_VAR_name=" + u.name)
			wantObjects := func(want bool) {
				t.Helper()
				for _, name := range []string{u.name, u.name + "-chart"} {
					if err := admin.Get().AbsPath(configMaps, name).Do(t.Context()).Error(); (err == nil) != want {
						t.Errorf("%s should exist: %v; got %v", name, want, err)
					}
				}
			}

			u.MustRun(tool, "-chdir=infra", "get")
			u.MustRun(tool, "-chdir=infra", "apply", "-auto-approve")
			wantObjects(true)
			u.wantConnections(1)

			u.MustRun(lab.Plugin, "tunnel", "stop", "--all")
			u.MustRun(tool, "-chdir=infra", "destroy", "-auto-approve")
			wantObjects(false)
		})
	}
}

func TestCIJobs(t *testing.T) {
	s := newTestEnv(t)

	t.Run("the recipe", func(t *testing.T) {
		s.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Endpoint: s.cluster.PrivateServer, CAPEM: s.cluster.CAData})
		u := s.newAdmin(t, "sh")
		u.Setenv("BASTION="+u.bastion.Destination(), "BASTION_HOST_KEY="+u.bastion.HostKey, "BASTION_PRIVATE_KEY="+check.ReadFile(t, u.bastion.KeyFile))
		if got := u.MustRun("sh", "-ec", sshlab.DocBlock(t, "private-cluster-ci")); !strings.Contains(got, "kube-system") {
			t.Errorf("it printed %s", got)
		}
	})

	t.Run("two in a row on one runner", func(t *testing.T) {
		u := s.newAdmin(t)
		for _, job := range []string{"first", "second"} {
			u.Setenv("KUBECONFIG=" + filepath.Join(u.Home, job, "kubeconfig"))
			u.MustRun(lab.Plugin, "kubeconfig", "add", "eks", "--name", s.cluster.Name, "--region", "eu-west-1",
				"--server", s.cluster.PrivateServer, "--certificate-authority", s.cluster.CAFile, "--proxy-url", u.proxyURL,
				"--bastion", u.bastion.Destination(), "--ssh-accept-new", "--ssh-key", u.WriteFile(job+"/key", check.ReadFile(t, u.bastion.KeyFile)))
			u.MustRun("kubectl", "create", "configmap", u.name+"-"+job)
			check.NoError(t, os.RemoveAll(filepath.Join(u.Home, job)))
			u.onlyTunnel()
		}
	})

	t.Run("kubectl can follow the hint for an unknown host key", func(t *testing.T) {
		const variable = "KUBE_CLOUD_AUTH_SSH_ACCEPT_NEW=true"
		u := s.newUser(t, "eks", sshlab.Options{})
		check.NoError(t, os.Remove(u.bastion.KnownHosts))
		wantFailure(t, u.Run("kubectl", "get", "--raw", "/api"), variable)
		u.Setenv(variable)
		u.MustRun("kubectl", "get", "--raw", "/api")
		u.Unsetenv("KUBE_CLOUD_AUTH_SSH_ACCEPT_NEW")
		u.MustRun(lab.Plugin, "tunnel", "stop", "--all")
		u.MustRun("kubectl", "get", "--raw", "/api")
	})
}

// The user has a profile with no region, and no default profile.
func TestTheSSMProxyCommandRecipe(t *testing.T) {
	u := newSSHUser(t)
	for _, tool := range []string{"aws", "cat"} {
		u.Install(tool, lab.Tool(t, tool))
	}
	ssm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		signer := r.Header.Get("Authorization")
		if !strings.Contains(signer, "Credential=AKIAPROD/") || !strings.Contains(signer, "/eu-west-1/ssm/") || !strings.Contains(string(body), "AWS-StartSSHSession") {
			t.Errorf("SSM got %s from %s", body, signer)
		}
		_, _ = io.WriteString(w, `{"SessionId": "s", "TokenValue": "t", "StreamUrl": "wss://unused.test"}`)
	}))
	defer ssm.Close()
	u.Setenv("AWS_ENDPOINT_URL_SSM=" + ssm.URL)
	u.Unsetenv("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	u.WriteFile(".aws/credentials", "[prod]\naws_access_key_id = AKIAPROD\naws_secret_access_key = made-up\n")
	u.WriteFile(".ssh/config", sshlab.DocBlock(t, "ssh-proxy-command"))

	// The script stands in for AWS's plugin, and for the instance behind it.
	installPlugin := func(script string) {
		path := u.WriteFile("plugin", fmt.Sprintf("#!%s\n[ \"$1\" = --version ] && echo 1.3.0.0 && exit\nprintf '\\nStarting session\\n'\n%s\n", lab.Tool(t, "bash"), script))
		check.NoError(t, os.Chmod(path, 0o700))
		u.Install("session-manager-plugin", path)
	}
	flags := []string{"--profile", "prod", "--bastion", u.bastion.User + "@prod-ssm", "--ssh-key", u.bastion.KeyFile, "--ssh-host-key", u.bastion.HostKey}
	installPlugin("exec 3<>/dev/tcp/127.0.0.1/" + u.bastion.Port + "; cat <&3 & exec cat >&3")
	u.wantTunnel(flags...)
	installPlugin("echo the document was not found")
	u.wantExit(6, "the document was not found", flags...)
}
