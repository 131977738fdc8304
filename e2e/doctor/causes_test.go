package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// The cases run one at a time, since some change the cloud's clock or break its API.
func TestDoctor(t *testing.T) {
	e := newTestEnv(t)
	for _, tt := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"healthy EKS", e.healthyEKS},
		{"healthy GKE", e.healthyGKE},
		{"healthy through a bastion", e.healthyBastion},
		{"an entry's SSH config is followed", e.entrySSHConfig},
		{"missing keyring is a warning", e.missingKeyring},
		{"impersonation is honoured", e.impersonation},
		{"no credentials", e.noCredentials},
		{"expired SSO login", e.expiredSSO},
		{"environment keys override the profile", e.keysOverrideProfile},
		{"wrong cluster name", e.wrongClusterName},
		{"unknown principal", e.unknownPrincipal},
		{"wrong name or unknown principal", e.wrongNameOrPrincipal},
		{"signed in but forbidden", e.forbidden},
		{"clock 20 minutes off", e.clockOff},
		{"wrong CA", e.wrongCA},
		{"unreachable endpoint", e.unreachable},
		{"failed bastion", e.failedBastion},
		{"static token", e.staticToken},
		{"missing interactiveMode", e.missingInteractiveMode},
		{"gcloud and ADC differ", e.gcloudAndADCDiffer},
	} {
		t.Run(tt.name, tt.run)
	}
}

func (e *testEnv) healthyEKS(t *testing.T) {
	u := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), e.dev.Env()...)
	r := u.wantHealthy(e.dev.ARN)
	var chain []string
	for _, s := range r.Steps {
		chain = append(chain, s.Name+":"+s.Status)
	}
	const want = "kubeconfig:ok source:ok principal:ok clock:ok cache:ok tunnel:skipped tls:ok user:ok"
	if strings.Join(chain, " ") != want || !slices.Contains(r.User.Groups, lab.Admins) {
		t.Error(r.raw)
	}
	u.wantHealthy(e.dev.ARN, "eks", "--cluster-name", "prod", "--region", "eu-west-1")
	t.Log(u.MustRun(lab.Plugin, "doctor"))
}

func (e *testEnv) healthyGKE(t *testing.T) {
	login := e.Cloud.AddGoogleUser("dev@example.com")
	e.cluster.Map(login.Email, lab.Admins)
	u := e.newUser(t, e.cluster.Kubeconfig(lab.Exec("gke")))
	check.NoError(t, login.WriteGcloud(filepath.Join(u.Home, ".config/gcloud"), "default"))
	u.wantHealthy(login.Email)
	u.wantHealthy(login.Email, "gke", "--server", e.cluster.Server, "--certificate-authority", e.cluster.CAFile)
}

func (e *testEnv) newBastionUser(t *testing.T, bastion *sshlab.Bastion, flags ...string) testUser {
	entry := eksEntry("prod", append(bastion.Flags(), flags...)...)
	u := e.newUser(t, e.cluster.TunnelKubeconfig(entry, sshlab.ProxyURL()), e.dev.Env()...)
	t.Cleanup(func() { u.Run(lab.Plugin, "tunnel", "stop", "--all") })
	return u
}

func (e *testEnv) healthyBastion(t *testing.T) {
	bastion := sshlab.Start(t, sshlab.Options{})
	r := e.newBastionUser(t, bastion).wantHealthy(e.dev.ARN)
	if tunnel := r.Steps[5]; tunnel.Status != "ok" || !strings.Contains(tunnel.Summary, e.cluster.PrivateAddress) || bastion.Connections() != 1 {
		t.Errorf("%d connections: %s", bastion.Connections(), r.raw)
	}
}

func (e *testEnv) entrySSHConfig(t *testing.T) {
	dir := lab.TempDir(t)
	config, marker := filepath.Join(dir, "config"), filepath.Join(dir, "ran")
	check.NoError(t, os.WriteFile(config, []byte(`Match exec ": >`+marker+"\"\n"), 0o600))
	u := e.newBastionUser(t, sshlab.Start(t, sshlab.Options{}), "--ssh-config", config)
	u.Install("ssh", lab.Tool(t, "ssh"))
	if r := u.doctor(); r.ExitCode != 0 || r.User.Username != e.dev.ARN {
		t.Fatal(r.raw)
	}
	check.NoError(t, os.Remove(marker)) // ssh has read the config, as it would for kubectl

	u.wantHealthy(e.dev.ARN)
	if _, err := os.Stat(marker); err == nil {
		t.Error("the config's command ran although the tunnel was up")
	}
}

func (e *testEnv) missingKeyring(t *testing.T) {
	r := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod", "--cache", "keyring")), e.dev.Env()...).wantHealthy(e.dev.ARN)
	if cache := r.Steps[4]; cache.Status != "warning" || !strings.Contains(cache.Summary, "no keyring") {
		t.Error(r.raw)
	}
}

func (e *testEnv) impersonation(t *testing.T) {
	config := e.cluster.Kubeconfig(eksEntry("prod"))
	config.AuthInfos["prod"].Impersonate = "auditor"
	e.newUser(t, config, e.dev.Env()...).wantCause("user", 4, "signed in as auditor")
}

func (e *testEnv) noCredentials(t *testing.T) {
	// With the metadata server enabled, the failure shows only when it is called.
	e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod"))).wantCause("principal", 3, "no AWS credentials")
	e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), "AWS_EC2_METADATA_DISABLED=true").wantCause("source", 3, "no AWS credentials")
	e.newUser(t, e.cluster.Kubeconfig(lab.Exec("gke"))).wantCause("principal", 3, "no Google credentials", "gcloud auth login")
}

func (e *testEnv) expiredSSO(t *testing.T) {
	login := e.Cloud.AddSSOLogin(fakecloud.SSOLogin{Lifetime: -3 * time.Hour})
	u := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod", "--profile", "dev")))
	u.WriteFile(".aws/config", login.Config("dev"))
	check.NoError(t, login.WriteCache(u.Home))
	u.wantCause("principal", 3, "SSO login", "expired", "aws sso login --profile dev")
}

func (e *testEnv) keysOverrideProfile(t *testing.T) {
	entry := eksEntry("prod")
	entry.Env = []clientcmdapi.ExecEnvVar{{Name: "AWS_PROFILE", Value: "dev"}}
	u := e.newUser(t, e.cluster.Kubeconfig(entry))
	u.WriteFile(".aws/credentials", "[dev]\n"+e.dev.INI())
	u.wantHealthy(e.dev.ARN)

	stray := e.addUser("stray")
	u.Setenv(stray.Env()...)
	u.wantCause("user", 4, `keys in the environment override profile "dev"`, stray.ARN, "unset AWS_ACCESS_KEY_ID")
	e.Cloud.Revoke(stray.AccessKeyID)
	u.wantFailure(u.doctor(), "principal", 4, `keys in the environment override profile "dev"`)
}

func (e *testEnv) wrongClusterName(t *testing.T) {
	for _, name := range []string{"staging", "prdo"} {
		u := e.newUser(t, e.cluster.Kubeconfig(eksEntry(name)), e.dev.Env()...)
		u.wantCause("user", 4, "the cluster name is wrong", "--cluster-name prod")
	}
	u := e.newUser(t, clientcmdapi.NewConfig(), e.dev.Env()...)
	u.wantFailure(u.doctor("eks", "--cluster-name", "prdo", "--region", "eu-west-1"), "tls", 4, `no cluster called "prdo"`)
}

func (e *testEnv) unknownPrincipal(t *testing.T) {
	unmapped := e.addUser("unmapped")
	u := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), unmapped.Env()...)
	if s := u.wantCause("user", 4, "does not know "+unmapped.ARN, "access entry"); strings.Contains(s.Summary, "either") {
		t.Errorf("the summary is ambiguous although the EKS API was available: %s", s.Summary)
	}
}

func (e *testEnv) wrongNameOrPrincipal(t *testing.T) {
	outsider := e.Cloud.AddUser("arn:aws:iam::444455556666:user/outsider")
	e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), outsider.Env()...).
		wantCause("user", 4, `either the cluster name "prod" is wrong, or the cluster does not know `+outsider.ARN)

	e.cluster.Map(outsider.ARN, lab.Admins)
	config := e.cluster.Kubeconfig(eksEntry("staging"))
	config.Clusters[clusterARN+"prod"], config.Contexts["prod"].Cluster = config.Clusters["prod"], clusterARN+"prod"
	e.newUser(t, config, outsider.Env()...).wantCause("user", 4, "either", `the kubeconfig calls the cluster "prod"`)
}

func (e *testEnv) forbidden(t *testing.T) {
	intern := e.addUser("intern")
	e.cluster.Map(intern.ARN, "interns")
	u := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), intern.Env()...)
	u.wantCause("user", 4, "signed in as "+intern.ARN, "interns", "forbidden", "--namespace")

	// One permission in the given namespace is enough.
	admin := e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), e.dev.Env()...)
	admin.MustRun("kubectl", "-n", "kube-public", "create", "role", "reader", "--verb=get", "--resource=configmaps")
	admin.MustRun("kubectl", "-n", "kube-public", "create", "rolebinding", "reader", "--role=reader", "--group=interns")
	for deadline := time.Now().Add(lab.Timeout); u.doctor("-n", "kube-public").ExitCode != 0; {
		if time.Now().After(deadline) {
			t.Fatal("doctor never saw the new permission")
		}
	}
}

func (e *testEnv) clockOff(t *testing.T) {
	defer e.Cloud.SetClockOffset(0)
	key := e.Cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
	e.cluster.Map(key.Email, lab.Admins)
	for offset, direction := range map[time.Duration]string{20 * time.Minute: "behind", -20 * time.Minute: "ahead of"} {
		e.Cloud.SetClockOffset(offset)
		// Use a new user, since the API server caches the tokens that it has accepted.
		user := e.addUser(fmt.Sprint("clock", offset.Minutes()))
		e.cluster.Map(user.ARN, lab.Admins)
		e.newUser(t, e.cluster.Kubeconfig(eksEntry("prod")), user.Env()...).wantCause("clock", 2, "clock is 20 minutes "+direction)

		u := e.newUser(t, e.cluster.Kubeconfig(lab.Exec("gke")))
		u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.WriteFile("key.json", string(key.JSON())))
		u.wantFailure(u.doctor(), "clock", 2, "clock is 20 minutes "+direction)
	}
}

func (e *testEnv) wrongCA(t *testing.T) {
	config := e.cluster.Kubeconfig(eksEntry("prod"))
	config.Clusters["prod"].CertificateAuthorityData, _ = lab.NewCertificate(t, "127.0.0.1")
	e.newUser(t, config, e.dev.Env()...).wantCause("tls", 2, "CA is wrong", "intercepts TLS")
}

func (e *testEnv) unreachable(t *testing.T) {
	config := e.cluster.Kubeconfig(eksEntry("prod"))
	config.Clusters["prod"].Server = fmt.Sprint("https://127.0.0.1:", lab.FreePort())
	e.newUser(t, config, e.dev.Env()...).wantCause("tls", 5, "cannot reach 127.0.0.1", "connection refused", "--bastion")
}

func (e *testEnv) failedBastion(t *testing.T) {
	bastion := sshlab.Start(t, sshlab.Options{})
	bastion.Stop()
	e.newBastionUser(t, bastion).wantCause("tunnel", 6, "cannot reach the bastion "+bastion.Address)
}

func (e *testEnv) staticToken(t *testing.T) {
	config := e.cluster.Kubeconfig(eksEntry("prod"))
	config.AuthInfos["prod"].Token = e.Cloud.AddAccessToken("former@example.com")
	e.newUser(t, config, e.dev.Env()...).wantCause("kubeconfig", 2, "static token, which disables its exec entry")
}

func (e *testEnv) missingInteractiveMode(t *testing.T) {
	entry := eksEntry("prod")
	entry.InteractiveMode = ""
	e.newUser(t, e.cluster.Kubeconfig(entry), e.dev.Env()...).wantCause("kubeconfig", 2, "interactiveMode: IfAvailable")

	entry.APIVersion = lab.V1beta1 // which has a default
	e.newUser(t, e.cluster.Kubeconfig(entry), e.dev.Env()...).wantHealthy(e.dev.ARN)
}

func (e *testEnv) gcloudAndADCDiffer(t *testing.T) {
	personal, work := e.Cloud.AddGoogleUser("personal@example.com"), e.Cloud.AddGoogleUser("work@example.com")
	e.cluster.Map(work.Email, lab.Admins)
	e.cluster.Map(personal.Email) // GKE signs in any Google account
	u := e.newUser(t, e.cluster.Kubeconfig(lab.Exec("gke")))
	check.NoError(t, personal.WriteGcloud(filepath.Join(u.Home, ".config/gcloud"), "default"))
	u.WriteFile(".config/gcloud/application_default_credentials.json", string(work.JSON()))
	const cause = "gcloud is personal@example.com, and ADC is work@example.com"
	u.wantCause("user", 4, cause, "--source adc")

	u.WriteKubeconfig(e.cluster.Kubeconfig(lab.Exec("gke", "--source", "adc")))
	if r := u.wantHealthy(work.Email); r.Steps[2].Status != "warning" || !strings.Contains(r.raw, cause) {
		t.Errorf("want a warning: %s", r.raw)
	}
}
