package doctor

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// A fixture is a healthy set-up, for a test to break in one place.
type fixture struct {
	t       *testing.T
	cloud   *fakecloud.Cloud
	dev     fakecloud.Credentials
	home    string
	env     environ.Env
	config  *clientcmdapi.Config
	cluster *clientcmdapi.Cluster
	user    *clientcmdapi.AuthInfo
	opts    Options
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	cloud, err := fakecloud.Start()
	check.NoError(t, err)
	t.Cleanup(cloud.Close)
	server, err := cloud.StartAPIServer("prod")
	check.NoError(t, err)

	f := &fixture{t: t, cloud: cloud, dev: cloud.AddUser("arn:aws:iam::111122223333:user/dev"), home: t.TempDir()}
	f.env = environ.Env(cloud.Env()).With(f.dev.Env()...).With("HOME="+f.home, "USERPROFILE="+f.home,
		"KUBE_CLOUD_AUTH_CACHE=file", "KUBE_CLOUD_AUTH_CACHE_DIR="+f.cacheDir(), "KUBECONFIG="+filepath.Join(f.home, "config"))
	self, err := os.Executable()
	check.NoError(t, err)
	command := filepath.Join(f.home, "kube-cloud-auth.exe") // only ever looked for
	if os.Symlink(self, command) != nil {
		check.NoError(t, os.WriteFile(command, nil, 0o700))
	}

	f.cluster = &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: cloud.CAPEM}
	f.user = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: execcred.V1beta1, Command: command, Args: []string{"eks", "--cluster-name", "prod", "--region", "eu-west-1"},
	}}
	f.config = clientcmdapi.NewConfig()
	f.config.Clusters["c"], f.config.AuthInfos["u"] = f.cluster, f.user
	f.config.Contexts["prod"], f.config.CurrentContext = &clientcmdapi.Context{Cluster: "c", AuthInfo: "u"}, "prod"
	return f
}

func (f *fixture) cacheDir() string { return filepath.Join(f.home, "cache") }

func (f *fixture) addArgs(args ...string) { f.user.Exec.Args = append(f.user.Exec.Args, args...) }

// serve puts handler in the API server's place.
func (f *fixture) serve(handler http.HandlerFunc) {
	server := httptest.NewTLSServer(handler)
	f.t.Cleanup(server.Close)
	f.cluster.Server = server.URL
	f.cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// run also requires that the report holds no secret.
func (f *fixture) run() (Report, string) {
	f.t.Helper()
	check.NoError(f.t, clientcmd.WriteToFile(*f.config, f.env.Get("KUBECONFIG")))
	var text strings.Builder
	f.opts.Host = plugin.Host{Env: f.env}
	report := Run(f.t.Context(), f.opts, Printer{Out: &text})
	if last := report.Steps[len(report.Steps)-1]; (last.Status == StatusFailed) == (report.ExitCode == 0) {
		f.t.Errorf("exit code %d for %+v", report.ExitCode, last)
	}
	encoded, err := json.Marshal(report)
	check.NoError(f.t, err)
	for _, secret := range append(f.cloud.Secrets(), testSecret, "k8s-aws-v1.", f.dev.AccessKeyID) {
		if both := text.String() + string(encoded); strings.Contains(both, secret) {
			f.t.Errorf("%q is in:\n%s", secret, both)
		}
	}
	return report, text.String()
}

// want requires that the run ends at the named step, with code and with text somewhere.
func (f *fixture) want(name string, code int, text string) Report {
	f.t.Helper()
	report, all := f.run()
	last := report.Steps[len(report.Steps)-1]
	if last.Name != name || report.ExitCode != code || !strings.Contains(all, text) || (last.Remedy == "") != (code == 0) {
		f.t.Errorf("want %s, code %d and %q; got code %d:\n%s", name, code, text, report.ExitCode, all)
	}
	return report
}

const testSecret = "planted-secret"

func flagsOf(args string) *cloud.Invocation {
	inv, err := entry.Parse(execentry.Self, strings.Fields(args), nil)
	if err != nil {
		panic(err)
	}
	return &inv
}
