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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// The cases take turns, since some change the cloud's clock or break its API.
func TestDoctor(t *testing.T) {
	w := newWorld(t)
	for _, tt := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"healthy EKS", w.healthyEKS},
		{"healthy GKE", w.healthyGKE},
		{"healthy through a bastion", w.healthyBastion},
		{"an entry's SSH config is left to kubectl", w.entrysSSHConfig},
		{"missing keyring is a warning", w.missingKeyring},
		{"impersonation is honoured", w.impersonation},
		{"no credentials", w.noCredentials},
		{"expired SSO login", w.expiredSSO},
		{"environment keys override the profile", w.keysOverrideProfile},
		{"wrong cluster name", w.wrongClusterName},
		{"unknown principal", w.unknownPrincipal},
		{"wrong name or unknown principal", w.wrongNameOrPrincipal},
		{"signed in but forbidden", w.forbidden},
		{"clock 20 minutes off", w.clockOff},
		{"wrong CA", w.wrongCA},
		{"unreachable endpoint", w.unreachable},
		{"failed bastion", w.failedBastion},
		{"static token", w.staticToken},
		{"missing interactiveMode", w.missingInteractiveMode},
		{"gcloud and ADC differ", w.gcloudAndADCDiffer},
	} {
		t.Run(tt.name, tt.run)
	}
}

func (w *world) healthyEKS(t *testing.T) {
	p := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), w.dev.Env()...)
	r := p.wantHealthy(w.dev.ARN)
	var chain []string
	for _, s := range r.Steps {
		chain = append(chain, s.Name+":"+s.Status)
	}
	const want = "kubeconfig:ok source:ok principal:ok clock:ok cache:ok tunnel:skipped tls:ok user:ok"
	if strings.Join(chain, " ") != want || !slices.Contains(r.User.Groups, lab.Admins) {
		t.Error(r.raw)
	}
	p.wantHealthy(w.dev.ARN, "eks", "--cluster-name", "prod", "--region", "eu-west-1")
	t.Log(p.MustRun(lab.Plugin, "doctor"))
}

func (w *world) healthyGKE(t *testing.T) {
	login := w.Cloud.AddGoogleUser("dev@example.com")
	w.cluster.Map(login.Email, lab.Admins)
	p := w.patient(t, w.cluster.Kubeconfig(lab.Exec("gke")))
	must(t, login.WriteGcloud(filepath.Join(p.Home, ".config/gcloud"), "default"))
	p.wantHealthy(login.Email)
	p.wantHealthy(login.Email, "gke", "--server", w.cluster.Server, "--certificate-authority", w.cluster.CAFile)
}

func (w *world) behind(t *testing.T, bastion *sshlab.Bastion, flags ...string) patient {
	entry := eksEntry("prod", append(bastion.Flags(), flags...)...)
	p := w.patient(t, w.cluster.TunnelKubeconfig(entry, sshlab.ProxyURL()), w.dev.Env()...)
	t.Cleanup(func() { p.Run(lab.Plugin, "tunnel", "stop", "--all") })
	return p
}

func (w *world) healthyBastion(t *testing.T) {
	bastion := sshlab.Start(t, sshlab.Options{})
	r := w.behind(t, bastion).wantHealthy(w.dev.ARN)
	if tunnel := r.Steps[5]; tunnel.Status != "ok" || !strings.Contains(tunnel.Summary, w.cluster.PrivateAddress) || bastion.Connections() != 1 {
		t.Errorf("%d connections: %s", bastion.Connections(), r.raw)
	}
}

func (w *world) entrysSSHConfig(t *testing.T) {
	dir := lab.TempDir(t)
	config, mark := filepath.Join(dir, "config"), filepath.Join(dir, "ran")
	must(t, os.WriteFile(config, []byte(`Match exec ": >`+mark+"\"\n"), 0o600))
	p := w.behind(t, sshlab.Start(t, sshlab.Options{}), "--ssh-config", config)
	p.Install("ssh", lab.Tool(t, "ssh"))
	p.wantFailure(p.doctor(), "tunnel", 2, "names an SSH config")
	if _, err := os.Stat(mark); err == nil {
		t.Fatal("doctor ran the config's command")
	}

	p.WhoAmI()
	must(t, os.Remove(mark)) // which shows that the trap works
	p.wantHealthy(w.dev.ARN)
	if _, err := os.Stat(mark); err == nil {
		t.Error("the config's command ran although the tunnel was up")
	}
}

func (w *world) missingKeyring(t *testing.T) {
	r := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod", "--cache", "keyring")), w.dev.Env()...).wantHealthy(w.dev.ARN)
	if cache := r.Steps[4]; cache.Status != "warning" || !strings.Contains(cache.Summary, "no keyring") {
		t.Error(r.raw)
	}
}

func (w *world) impersonation(t *testing.T) {
	config := w.cluster.Kubeconfig(eksEntry("prod"))
	config.AuthInfos["prod"].Impersonate = "auditor"
	w.patient(t, config, w.dev.Env()...).wantCause("user", 4, "signed in as auditor")
}

func (w *world) noCredentials(t *testing.T) {
	// Only asking the metadata server shows that it has none either.
	w.patient(t, w.cluster.Kubeconfig(eksEntry("prod"))).wantCause("principal", 3, "no AWS credentials")
	w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), "AWS_EC2_METADATA_DISABLED=true").wantCause("source", 3, "no AWS credentials")
	w.patient(t, w.cluster.Kubeconfig(lab.Exec("gke"))).wantCause("principal", 3, "no Google credentials", "gcloud auth login")
}

func (w *world) expiredSSO(t *testing.T) {
	login := w.Cloud.AddSSOLogin(fakecloud.SSOLogin{Lifetime: -3 * time.Hour})
	p := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod", "--profile", "dev")))
	p.WriteFile(".aws/config", login.Config("dev"))
	must(t, login.WriteCache(p.Home))
	p.wantCause("principal", 3, "SSO login", "expired", "aws sso login --profile dev")
}

func (w *world) keysOverrideProfile(t *testing.T) {
	entry := eksEntry("prod")
	entry.Env = []clientcmdapi.ExecEnvVar{{Name: "AWS_PROFILE", Value: "dev"}}
	p := w.patient(t, w.cluster.Kubeconfig(entry))
	p.WriteFile(".aws/credentials", "[dev]\n"+w.dev.INI())
	p.wantHealthy(w.dev.ARN)

	stray := w.addUser("stray")
	p.Setenv(stray.Env()...)
	p.wantCause("user", 4, `keys in the environment override profile "dev"`, stray.ARN, "unset AWS_ACCESS_KEY_ID")
	w.Cloud.Revoke(stray.AccessKeyID)
	p.wantFailure(p.doctor(), "principal", 4, `keys in the environment override profile "dev"`)
}

func (w *world) wrongClusterName(t *testing.T) {
	for _, name := range []string{"staging", "prdo"} {
		p := w.patient(t, w.cluster.Kubeconfig(eksEntry(name)), w.dev.Env()...)
		p.wantCause("user", 4, "the cluster name is wrong", "--cluster-name prod")
	}
	p := w.patient(t, clientcmdapi.NewConfig(), w.dev.Env()...)
	p.wantFailure(p.doctor("eks", "--cluster-name", "prdo", "--region", "eu-west-1"), "tls", 4, `no cluster called "prdo"`)
}

func (w *world) unknownPrincipal(t *testing.T) {
	stranger := w.addUser("stranger")
	p := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), stranger.Env()...)
	if s := p.wantCause("user", 4, "does not know "+stranger.ARN, "access entry"); strings.Contains(s.Summary, "either") {
		t.Errorf("EKS could tell, and yet: %s", s.Summary)
	}
}

func (w *world) wrongNameOrPrincipal(t *testing.T) {
	outsider := w.Cloud.AddUser("arn:aws:iam::444455556666:user/outsider")
	w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), outsider.Env()...).
		wantCause("user", 4, `either the cluster name "prod" is wrong, or the cluster does not know `+outsider.ARN)

	w.cluster.Map(outsider.ARN, lab.Admins)
	config := w.cluster.Kubeconfig(eksEntry("staging"))
	config.Clusters[clusterARN+"prod"], config.Contexts["prod"].Cluster = config.Clusters["prod"], clusterARN+"prod"
	w.patient(t, config, outsider.Env()...).wantCause("user", 4, "either", `the kubeconfig calls the cluster "prod"`)
}

func (w *world) forbidden(t *testing.T) {
	intern := w.addUser("intern")
	w.cluster.Map(intern.ARN, "interns")
	p := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), intern.Env()...)
	p.wantCause("user", 4, "signed in as "+intern.ARN, "interns", "forbidden", "--namespace")

	// Even one narrow right, in the namespace that is asked about, is enough.
	admin := w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), w.dev.Env()...)
	admin.MustRun("kubectl", "-n", "kube-public", "create", "role", "reader", "--verb=get", "--resource=configmaps")
	admin.MustRun("kubectl", "-n", "kube-public", "create", "rolebinding", "reader", "--role=reader", "--group=interns")
	for deadline := time.Now().Add(lab.Timeout); p.doctor("-n", "kube-public").ExitCode != 0; {
		if time.Now().After(deadline) {
			t.Fatal("the right was never seen")
		}
	}
}

func (w *world) clockOff(t *testing.T) {
	defer w.Cloud.SetClockOffset(0)
	key := w.Cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
	w.cluster.Map(key.Email, lab.Admins)
	for offset, direction := range map[time.Duration]string{20 * time.Minute: "behind", -20 * time.Minute: "ahead of"} {
		w.Cloud.SetClockOffset(offset)
		// A user of its own, since the server remembers a token that it has let in.
		user := w.addUser(fmt.Sprint("clock", offset.Minutes()))
		w.cluster.Map(user.ARN, lab.Admins)
		w.patient(t, w.cluster.Kubeconfig(eksEntry("prod")), user.Env()...).wantCause("clock", 2, "clock is 20 minutes "+direction)

		p := w.patient(t, w.cluster.Kubeconfig(lab.Exec("gke")))
		p.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + p.WriteFile("key.json", string(key.JSON())))
		p.wantFailure(p.doctor(), "clock", 2, "clock is 20 minutes "+direction)
	}
}

func (w *world) wrongCA(t *testing.T) {
	config := w.cluster.Kubeconfig(eksEntry("prod"))
	config.Clusters["prod"].CertificateAuthorityData, _ = lab.NewCertificate(t, "127.0.0.1")
	w.patient(t, config, w.dev.Env()...).wantCause("tls", 2, "CA is wrong", "intercepts TLS")
}

func (w *world) unreachable(t *testing.T) {
	config := w.cluster.Kubeconfig(eksEntry("prod"))
	config.Clusters["prod"].Server = fmt.Sprint("https://127.0.0.1:", lab.FreePort())
	w.patient(t, config, w.dev.Env()...).wantCause("tls", 5, "cannot reach 127.0.0.1", "connection refused", "--bastion")
}

func (w *world) failedBastion(t *testing.T) {
	bastion := sshlab.Start(t, sshlab.Options{})
	bastion.Stop()
	w.behind(t, bastion).wantCause("tunnel", 6, "cannot reach the bastion "+bastion.Address)
}

func (w *world) staticToken(t *testing.T) {
	config := w.cluster.Kubeconfig(eksEntry("prod"))
	config.AuthInfos["prod"].Token = w.Cloud.AddAccessToken("former@example.com")
	w.patient(t, config, w.dev.Env()...).wantCause("kubeconfig", 2, "static token, which disables its exec entry")
}

func (w *world) missingInteractiveMode(t *testing.T) {
	entry := eksEntry("prod")
	entry.InteractiveMode = ""
	w.patient(t, w.cluster.Kubeconfig(entry), w.dev.Env()...).wantCause("kubeconfig", 2, "interactiveMode: IfAvailable")

	entry.APIVersion = lab.V1beta1 // which has a default
	w.patient(t, w.cluster.Kubeconfig(entry), w.dev.Env()...).wantHealthy(w.dev.ARN)
}

func (w *world) gcloudAndADCDiffer(t *testing.T) {
	personal, work := w.Cloud.AddGoogleUser("personal@example.com"), w.Cloud.AddGoogleUser("work@example.com")
	w.cluster.Map(work.Email, lab.Admins)
	w.cluster.Map(personal.Email) // GKE signs in any Google account
	p := w.patient(t, w.cluster.Kubeconfig(lab.Exec("gke")))
	must(t, personal.WriteGcloud(filepath.Join(p.Home, ".config/gcloud"), "default"))
	p.WriteFile(".config/gcloud/application_default_credentials.json", string(work.JSON()))
	const cause = "gcloud is personal@example.com, and ADC is work@example.com"
	p.wantCause("user", 4, cause, "--source adc")

	p.WriteKubeconfig(w.cluster.Kubeconfig(lab.Exec("gke", "--source", "adc")))
	if r := p.wantHealthy(work.Email); r.Steps[2].Status != "warning" || !strings.Contains(r.raw, cause) {
		t.Errorf("want a warning: %s", r.raw)
	}
}
