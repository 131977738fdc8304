// Package terraform_test runs Terraform and OpenTofu as on a hosted runner, where
// the plugin is not installed and comes with the kubecloudauth provider.
package terraform_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Longer than the ten seconds for which the API server caches a token's review.
const tokenLifetime = 20 * time.Second

func TestProviderIsThePlugin(t *testing.T) {
	archive := providerArchive(t)
	for tool, cloud := range map[string]string{"terraform": "eks", "tofu": "gke"} {
		t.Run(tool+" on "+cloud, func(t *testing.T) {
			t.Parallel()
			r := newRunner(t, tool, cloud)
			check.NoError(t, os.CopyFS(r.Home+"/plan", os.DirFS("testdata")))
			r.WriteFile("plan/terraform.d/plugins/mirror.invalid/local/kubecloudauth/terraform-provider-kubecloudauth_0.1.0_linux_"+runtime.GOARCH+".zip", archive)
			r.WriteFile("plan/providers.tf", r.providerBlock("terraform")+"\n"+r.providerBlock("terraform-helm"))
			r.MustRun(tool, "-chdir=plan", "fmt", "-check")
			r.initIn("plan", tool)
			r.MustRun(tool, "-chdir=plan", "plan", "-out=saved")

			// Another job gets the configuration and the plan, and installs the providers again.
			check.NoError(t, os.RemoveAll(r.Home+"/plan/.terraform"))
			check.NoError(t, os.Rename(r.Home+"/plan", r.Home+"/apply"))
			r.initIn("apply", tool)
			r.MustRun(tool, "-chdir=apply", "apply", "saved")
			r.wantConfigMaps(true)
			if tokens := r.cluster.Tokens(); tokens[0] == tokens[len(tokens)-1] || r.isValid(tokens[0]) {
				t.Error("the apply did not outlast its first token")
			}

			r.MustRun(tool, "-chdir=apply", "plan", "-destroy", "-out=refreshed")
			for _, name := range []string{"saved", "refreshed", "terraform.tfstate"} {
				r.wantNoToken(filepath.Join(r.Home, "apply", name))
			}

			// With no tunnel, no cached token and no refresh, the first request is a delete.
			r.MustRun(lab.Binary(t), "tunnel", "stop", "--all")
			r.MustRun(lab.Binary(t), "cache", "clear")
			before := r.bastion.Connections()
			r.MustRun(tool, "-chdir=apply", "destroy", "-refresh=false", "-auto-approve")
			r.wantConfigMaps(false)
			if got := r.bastion.Connections() - before; got != 1 {
				t.Errorf("the destroy made %d SSH connections, want 1", got)
			}
		})
	}
}

// providerArchive returns the provider as a zip file. Terraform unpacks that into
// each working directory, whereas it would link to a directory in the mirror.
func providerArchive(t *testing.T) string {
	binary := lab.Build(t, "terraform-provider", "terraform-provider-kubecloudauth_v0.1.0")
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	check.NoError(t, w.AddFS(os.DirFS(filepath.Dir(binary))))
	check.NoError(t, w.Close())
	return archive.String()
}

// A runner has Terraform or OpenTofu and cloud credentials, but not the plugin.
// Its cluster is behind a bastion.
type runner struct {
	*lab.User
	t       *testing.T
	lab     *lab.Lab
	cluster *sshlab.PrivateCluster
	bastion *sshlab.Bastion
	addArgs []string // of "kubeconfig add"
}

func newRunner(t *testing.T, tool, cloud string) *runner {
	l := lab.New(t)
	l.Cloud.SetSessionLifetime(tokenLifetime)
	l.Cloud.SetTokenLifetime(tokenLifetime)
	r := &runner{
		User: l.NewUser(t, tool, "sleep"), t: t, lab: l,
		cluster: sshlab.StartPrivateCluster(t, l, lab.ClusterOptions{Name: "prod"}), bastion: sshlab.Start(t, sshlab.Options{}),
	}
	t.Cleanup(func() { r.Run(lab.Binary(t), "tunnel", "stop", "--all") })
	check.NoError(t, os.Remove(filepath.Join(r.Bin, lab.Plugin)))

	// HashiCorp's providers come from a mirror too, in place of the lab's overrides.
	r.Unsetenv("TF_CLI_CONFIG_FILE")
	check.NoError(t, os.Mkdir(r.Home+"/.terraform.d", 0o700))
	check.NoError(t, os.Symlink(lab.Root(t)+"/.tools/lab/plugins", r.Home+"/.terraform.d/plugins"))
	r.Setenv("TF_VAR_name=app", fmt.Sprint("TF_VAR_pause=", tokenLifetime.Seconds()+1))

	r.addArgs = slices.Concat([]string{"kubeconfig", "add", cloud, "prod"}, r.signIn(cloud), r.bastion.Flags(), []string{
		"--server", r.cluster.PrivateServer, "--certificate-authority", r.cluster.CAFile,
		"--proxy-url", sshlab.ProxyURL(), "--timeout", lab.Timeout.String(), "--use-provider",
	})
	return r
}

// signIn makes the runner an administrator, and returns the flags that it needs.
func (r *runner) signIn(cloud string) (flags []string) {
	if cloud == "gke" {
		key := r.lab.Cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
		r.cluster.Map(key.Email, lab.Admins)
		r.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + r.WriteFile("key.json", string(key.JSON())))
		return []string{"--project", "example-project", "--location", "europe-west1"}
	}
	ci := r.lab.Cloud.AddUser("arn:aws:iam::111122223333:user/ci")
	role := r.lab.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/deploy", Trust: []string{ci.ARN}})
	r.cluster.Map(role.ARN, lab.Admins)
	r.Setenv(ci.Env()...)
	return []string{"--region", "eu-west-1", "--role-arn", role.ARN}
}

func (r *runner) providerBlock(format string) string {
	return r.MustRun(lab.Binary(r.t), append(slices.Clone(r.addArgs), "-o", format)...) + "\n"
}

// initIn does without -chdir, which takes effect only after Terraform has looked
// for terraform.d/plugins.
func (r *runner) initIn(dir, tool string) {
	r.t.Helper()
	cmd := r.Command(tool, "init")
	cmd.Dir = filepath.Join(r.Home, dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func (r *runner) isValid(token string) bool {
	_, err := r.lab.Cloud.Verify(token, r.cluster.Name)
	return err == nil
}

func (r *runner) wantConfigMaps(want bool) {
	r.t.Helper()
	admin, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(r.cluster.Admin()))
	check.NoError(r.t, err)
	for _, name := range []string{"app-before", "app-after", "app-chart"} {
		err := admin.Get().AbsPath("/api/v1/namespaces/default/configmaps", name).Do(r.t.Context()).Error()
		if want && err != nil || !want && !apierrors.IsNotFound(err) {
			r.t.Errorf("ConfigMap %s: want it to exist: %t; got %v", name, want, err)
		}
	}
}

// wantNoToken searches a state file, or every file in a plan, which is a zip file.
func (r *runner) wantNoToken(path string) {
	r.t.Helper()
	contents, err := os.ReadFile(path)
	check.NoError(r.t, err)
	if plan, err := zip.NewReader(bytes.NewReader(contents), int64(len(contents))); err == nil {
		for _, file := range plan.File {
			data, err := fs.ReadFile(plan, file.Name)
			check.NoError(r.t, err)
			contents = append(contents, data...)
		}
	}
	if !bytes.Contains(contents, []byte("app-before")) {
		r.t.Fatalf("%s is in a form that this test cannot search", path)
	}
	for _, secret := range slices.Concat(r.cluster.Tokens(), r.lab.Cloud.Secrets(), []string{"k8s-aws-v1."}) {
		if bytes.Contains(contents, []byte(secret)) {
			r.t.Errorf("%s contains a token or a secret", path)
		}
	}
}
