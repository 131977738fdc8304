package connect_test

import (
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestKnownEntriesNeedNoCommand(t *testing.T) {
	e := newTestEnv(t)
	googleUser := e.addGoogleUser()
	e.Write(".aws/credentials", "[dev]\n"+e.AddUser(devARN).INI())
	role := e.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{devARN}})

	for line, want := range map[string]string{
		"kube-cloud-auth eks --cluster-name prod":                                    devARN,
		"aws --region eu-west-1 eks get-token --cluster-name prod --role " + roleARN: role.SessionARN("EKSGetTokenAuth"),
		"/usr/local/bin/aws-iam-authenticator token -i prod -s me -r " + roleARN:     role.SessionARN("me"),
		"kube-cloud-auth gke": googleUser,
		"gke-gcloud-auth-plugin --use_application_default_credentials": googleUser,
	} {
		words := strings.Fields(line)
		build := func() *rest.Config {
			cfg := e.restConfig(words[0], words[1:]...)
			cfg.ExecProvider.Env = []clientcmdapi.ExecEnvVar{{Name: "AWS_PROFILE", Value: "dev"}}
			return cfg
		}
		original := build()
		e.ResetCalls()
		conn := e.fromRESTConfig(original, connect.Options{})
		e.WantCalls(fakecloud.Any, 0)
		e.wantUser(conn.Config, want)
		if !conn.InProcess {
			t.Errorf("%s: InProcess is false", line)
		}
		if !reflect.DeepEqual(original, build()) {
			t.Errorf("%s: the caller's configuration became %v", line, original)
		}
	}
	if got := os.Getenv("AWS_PROFILE"); got != "" {
		t.Errorf("the process now has AWS_PROFILE=%s", got)
	}
}

func TestTokenBesideAnExecEntryWinsAsInClientGo(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	const other = "other@example.com"
	cfg := e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod")
	cfg.BearerToken = e.AddAccessToken(other)

	e.wantUser(cfg, other)
	e.wantUser(e.fromRESTConfig(cfg, connect.Options{}).Config, other)
}

func TestEverythingElseIsLeftToClientGo(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.Write(".aws/config", "[profile mfa]\nsource_profile = default\nrole_arn = "+roleARN+"\nmfa_serial = arn:aws:iam::111122223333:mfa/dev\n")
	withArgs := func(args ...string) func(*rest.Config) {
		return func(c *rest.Config) { c.ExecProvider.Args = append(c.ExecProvider.Args, args...) }
	}
	changes := map[string]func(*rest.Config){
		"no entry":           func(c *rest.Config) { c.ExecProvider = nil },
		"token file":         func(c *rest.Config) { c.BearerTokenFile = "token" },
		"password":           func(c *rest.Config) { c.Username, c.Password = "dev", "made-up" },
		"client certificate": func(c *rest.Config) { c.CertFile, c.KeyData = "cert.pem", []byte("made-up") },
		"auth provider":      func(c *rest.Config) { c.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc"} },
		"plain http":         func(c *rest.Config) { c.Host = "http://" + e.address() },
		"another program":    func(c *rest.Config) { c.ExecProvider.Command = "kubelogin" },
		"unknown flag":       withArgs("--from-a-later-release"),
		"MFA":                withArgs("--profile", "mfa"),
		"login":              withArgs("--login", "always"),
		"interactive":        func(c *rest.Config) { c.ExecProvider.InteractiveMode = clientcmdapi.AlwaysExecInteractiveMode },
		"removed version":    func(c *rest.Config) { c.ExecProvider.APIVersion = "client.authentication.k8s.io/v1alpha1" },
		"SSM bastion":        withArgs("--bastion", "ssm://i-0123456789abcdef0"),
	}
	if _, ok := reflect.TypeFor[clientcmdapi.ExecConfig]().FieldByName("PluginPolicy"); ok {
		changes["plugin policy"] = func(c *rest.Config) {
			reflect.ValueOf(c.ExecProvider).Elem().FieldByName("PluginPolicy").FieldByName("PolicyType").SetString("DenyAll")
		}
	}
	for name, change := range changes {
		cfg := e.restConfig("kube-cloud-auth", "eks", "--cluster-name", "prod")
		change(cfg)
		if got := e.fromRESTConfig(cfg, connect.Options{}); got.InProcess || got.Config == cfg || !reflect.DeepEqual(got.Config, cfg) {
			t.Errorf("%s: got %v, want a copy of %v", name, got.Config, cfg)
		}
	}
}

func TestBadEntryFailsTheFirstRequestAsInClientGo(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.addGoogleUser()
	for _, cfg := range []*rest.Config{
		e.restConfig("kube-cloud-auth", "eks"),
		e.restConfig("kube-cloud-auth", "eks", "--cluster-name", "prod", "--role-arn", ""),
		e.restConfig("aws", "eks", "get-token", "--cluster-name", ""),
		e.restConfig("kube-cloud-auth", "eks", "--cluster-name", "prod", "--role-arn", "admin"),
		e.restConfig("kube-cloud-auth", "gke", "--impersonate-service-account", ""),
		e.restConfig("kube-cloud-auth", "gke", "--bastion", "dev:hunter2@example.com"),
	} {
		_, _, err := get(e.fromRESTConfig(cfg, connect.Options{}).Config)
		e.WantError(err, token.ErrConfig)
	}
	if got := len(e.server.Accepted()) + e.server.Rejected(); got != 0 {
		t.Errorf("%d requests reached the cluster", got)
	}
	_, err := connect.FromRESTConfig(t.Context(), nil, connect.Options{})
	e.WantError(err, token.ErrConfig)
}

func TestFromRESTConfigRefusesWhatItCannotApply(t *testing.T) {
	e := newTestEnv(t)
	for _, opts := range []connect.Options{
		{EKS: eks.Config{Roles: []eks.Role{{ARN: roleARN}}}},
		{EKS: eks.Config{Identity: eks.FromProvider(nil)}},
		{EKS: eks.Config{Region: "eu-west-1"}},
		{GKE: gke.Config{Impersonate: []string{"deploy@example-project.iam.gserviceaccount.com"}}},
		{GKEEndpoint: gke.EndpointPrivate},
		{Bastion: &bastion.Config{}},
		{Server: e.server.URL},
	} {
		for _, command := range []string{"gke-gcloud-auth-plugin", "another-plugin"} {
			_, err := connect.FromRESTConfig(t.Context(), e.restConfig(command), opts)
			e.WantError(err, token.ErrConfig, "connect.Open")
		}
	}
}

// Helm asks for a configuration several times in one install.
func TestRepeatedWrappingWithOneStoreMintsOnce(t *testing.T) {
	e := newTestEnv(t)
	user, opts := e.addGoogleUser(), connect.Options{Store: cache.NewMemory(0)}
	for range 5 {
		conn := e.fromRESTConfig(e.restConfig("gke-gcloud-auth-plugin", "--use_application_default_credentials"), opts)
		e.wantUser(conn.Config, user)
		e.wantUser(e.fromRESTConfig(conn.Config, opts).Config, user)
	}
	e.WantCalls(fakecloud.GoogleToken, 1)
}

func TestEntryWithABastionNeedsNoBackgroundTunnel(t *testing.T) {
	e := newTestEnv(t)
	user, server := e.addAWSUser(), e.startBastion()
	cfg := e.restConfig("kube-cloud-auth", "eks", "--cluster-name", "prod", "--timeout", sshtest.Timeout.String(),
		"--bastion", sshtest.User+"@"+server.Addr, "--ssh-key", e.Write("key", server.Key.PEM(t, "")), "--ssh-host-key", server.Pin())
	cfg.Host, cfg.ExecProvider.ProvideClusterInfo = "https://"+privateHost, true
	cfg.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: sshtest.FreeAddr(t)}) // the background tunnel's

	conn := e.fromRESTConfig(cfg, connect.Options{})
	e.wantUser(conn.Config, user)
	e.wantUser(childConfig(t, conn), user)
	if got := server.Connections.Load(); got != 1 {
		t.Errorf("%d SSH connections, want 1", got)
	}
}

func TestEveryWayToChooseAnIdentityWorksInProcess(t *testing.T) {
	e := newTestEnv(t)
	wantUser := func(want, line string) {
		t.Helper()
		words := strings.Fields(line)
		e.wantUser(e.fromRESTConfig(e.restConfig(words[0], words[1:]...), connect.Options{}).Config, want)
	}

	login := e.AddSSOLogin(fakecloud.SSOLogin{Session: "acme"})
	check.NoError(t, login.WriteCache(e.Home))
	e.Write(".aws/config", login.Config("unused"))
	wantUser(login.ARN, "kube-cloud-auth eks --cluster-name prod --sso-session acme --sso-account "+login.AccountID+" --sso-role "+login.RoleName)

	role := e.AddRole(fakecloud.Role{ARN: roleARN, OIDCSubjects: []string{"job"}})
	t.Setenv("JOB_TOKEN", e.AddOIDCToken("job", "sts.amazonaws.com"))
	wantUser(role.SessionARN("ci"), "kube-cloud-auth eks --cluster-name prod --oidc env:JOB_TOKEN --session-name ci --role-arn "+roleARN)

	adc, terraform := e.addGoogleUser(), e.AddGoogleUser("terraform@example.com")
	t.Setenv("GOOGLE_CREDENTIALS", string(terraform.JSON()))
	wantUser(adc, "kube-cloud-auth gke")
	wantUser(terraform.Email, "kube-cloud-auth gke --source terraform")

	// Only the Go SDK, and so the authenticator, reads these two names.
	profile, keys := e.addAWSUser(), e.AddUser("arn:aws:iam::111122223333:user/sdk")
	t.Setenv("AWS_ACCESS_KEY", keys.AccessKeyID)
	t.Setenv("AWS_SECRET_KEY", keys.SecretAccessKey)
	wantUser(profile, "aws eks get-token --cluster-name prod")
	wantUser(keys.ARN, "aws-iam-authenticator token -i prod")
}

func TestAClusterProfileNamesTheCluster(t *testing.T) {
	e := newTestEnv(t)
	cfg := e.restConfig("kube-cloud-auth", "eks")
	cfg.ExecProvider.Config = &runtime.Unknown{Raw: []byte(`{"clusterName": "prod"}`), ContentType: runtime.ContentTypeJSON}
	user := e.addAWSUser()
	_, _, err := get(e.fromRESTConfig(cfg, connect.Options{}).Config)
	e.WantError(err, token.ErrConfig, "no cluster is named")

	cfg.ExecProvider.ProvideClusterInfo = true
	e.wantUser(e.fromRESTConfig(cfg, connect.Options{}).Config, user)
}
