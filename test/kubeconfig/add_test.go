package kubeconfig_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAddEKSPinsTheProfileItsFileAndTheRegion(t *testing.T) {
	u := awsUser(t)
	check.NoError(t, os.Rename(u.Path(".aws/credentials"), u.Path("keys")))
	r := kubeconfig(u.With("AWS_SHARED_CREDENTIALS_FILE="+u.Path("keys")), "add eks --name prod")
	check.Contains(t, r.Stdout, prodARN, `profile "dev"`, "Wrote ")
	if got := load(u); got.CurrentContext != prodARN || !bytes.Equal(got.Clusters[prodARN].CertificateAuthorityData, u.Cloud.CAPEM) {
		t.Errorf("got %s", check.ReadFile(t, u.Path(config)))
	}

	u.Setenv(u.Cloud.AddUser("arn:aws:iam::111122223333:user/other").Env()...)
	u.Setenv("AWS_PROFILE=default", "AWS_REGION=us-west-2")
	if _, who := u.WantPrincipal(runEntry(u), devARN); !strings.Contains(who.Host, "eu-west-1") {
		t.Errorf("signed for %s", who.Host)
	}
}

func TestAddEKSDoesNotPinAProfileThatKeysOverrode(t *testing.T) {
	u := awsUser(t)
	keys := u.Cloud.AddUser("arn:aws:iam::111122223333:user/other")
	u.Setenv(keys.Env()...)
	check.Contains(t, kubeconfig(u, "add eks --name prod").Stdout, "the keys in the environment")
	u.WantPrincipal(runEntry(u), keys.ARN)
	if strings.Contains(check.ReadFile(t, u.Path(config)), keys.SecretAccessKey) {
		t.Error("the secret key was written")
	}
}

func TestAddEKSLooksUpAsOneRoleAndSignsInAsAnother(t *testing.T) {
	u := awsUser(t)
	admin := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{devARN}})
	reader := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/reader", Trust: []string{devARN}})
	kubeconfig(u, "add eks --name prod --role-arn", admin.ARN)
	kubeconfig(u, "add eks --name prod --alias p --user-alias me --role-arn", admin.ARN, "--assume-role-arn", reader.ARN)

	calls := u.Cloud.Calls(fakecloud.EKSDescribeCluster)
	if calls[0].Caller != devARN || calls[1].Caller != reader.SessionARN("EKSGetTokenAuth") {
		t.Errorf("looked up as %s and %s", calls[0].Caller, calls[1].Caller)
	}
	if got := load(u); got.CurrentContext != "p" || got.Contexts["p"].AuthInfo != "me" || got.Contexts["p"].Cluster != prodARN {
		t.Errorf("got %s", check.ReadFile(t, u.Path(config)))
	}
	u.WantPrincipal(runEntry(u), admin.SessionARN("EKSGetTokenAuth"))
}

func TestAddEKSOnOutpostsSignsForTheID(t *testing.T) {
	u := awsUser(t)
	const id = "11111111-2222-3333-4444-555555555555"
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, OutpostID: id})
	kubeconfig(u, "add eks", prodARN)
	_, err := u.Cloud.VerifyEKS(u.WantCredential(runEntry(u)).Token, id)
	check.NoError(t, err)
}

func TestAddAllEKSKeepsWhatItFindsAndReportsTheRest(t *testing.T) {
	u := awsUser(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "2"})
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "3", Denied: []string{devARN}})
	r := u.Run("kubeconfig", "add", "eks", "--all", "--bastion", "dev@127.0.0.1")
	got := load(u)
	if r.Code != 4 || !strings.Contains(r.Stderr, "prod3") || len(got.Contexts) != 2 || got.CurrentContext != "" {
		t.Fatalf("got %+v and:\n%s", r, check.ReadFile(t, u.Path(config)))
	}
	if a, b := got.Clusters[prodARN].ProxyURL, got.Clusters[prodARN+"2"].ProxyURL; a == b || !strings.HasPrefix(a, "http://127.0.0.1:") {
		t.Errorf("the tunnels are at %q and %q", a, b)
	}
}

func TestAddWithABastionKeepsItsPortAndFindsItsKeyFromAnyDirectory(t *testing.T) {
	u := awsUser(t)
	const line = "add eks --name prod --bastion dev@127.0.0.1 --ssh-key id --ssh-config none"
	kubeconfig(u, line)
	check.Contains(t, kubeconfig(u, line).Stdout, "up to date", "through a tunnel at http://127.0.0.1:")
	args := load(u).AuthInfos[prodARN].Exec.Args
	if key := args[slices.Index(args, "--ssh-key")+1]; !filepath.IsAbs(key) || args[len(args)-1] != "none" {
		t.Errorf("got %q", args)
	}
}

func TestAServerAndACASkipTheLookUp(t *testing.T) {
	u := awsUser(t)
	ca := u.Write("ca.pem", "\uFEFF"+string(u.Cloud.CAPEM)+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	kubeconfig(u, "add gke --name other --server https://gke.example.com --certificate-authority", ca)
	kubeconfig(u, "add eks --name prod --server https://eks.example.com --certificate-authority", ca)
	got := load(u)
	if u.Cloud.Count(fakecloud.Any) != 0 || got.Clusters["other"].Server != "https://gke.example.com" ||
		!bytes.Equal(got.Clusters["prod"].CertificateAuthorityData, u.Cloud.CAPEM) {
		t.Errorf("got %v and:\n%s", u.Cloud.Calls(fakecloud.Any), check.ReadFile(t, u.Path(config)))
	}
	u.WantPrincipal(runEntry(u), devARN)
}

func TestAddNamesTheProgramSoThatItIsFound(t *testing.T) {
	u := awsUser(t)
	for want, run := range map[string]func(){
		"kube-cloud-auth": func() { kubeconfig(u.With("PATH="+filepath.Dir(clitest.Binary())), "add eks prod") },
		"shim":            func() { kubeconfig(u, "add eks prod --command shim") },
		u.Path("bin/x"):   func() { kubeconfig(u, "add eks prod --command ~/bin/x") },
	} {
		check.NoError(t, os.RemoveAll(u.Path(config)))
		if run(); load(u).AuthInfos[prodARN].Exec.Command != want {
			t.Errorf("want the command %s in:\n%s", want, check.ReadFile(t, u.Path(config)))
		}
	}
}

func TestAddGKEPinsTheAccount(t *testing.T) {
	u := googleUser(t)
	kubeconfig(u, "add gke --name prod --location europe-west1 --project acme")
	if got := load(u); got.CurrentContext != prodGKE || got.Clusters[prodGKE].Server != "https://192.0.2.1" {
		t.Errorf("got %s", check.ReadFile(t, u.Path(config)))
	}
	check.NoError(t, u.Cloud.AddGoogleUser("other@example.com").WriteGcloud(u.Path("gcloud"), "other"))
	u.Unsetenv("CLOUDSDK_CONFIG")
	u.WantPrincipal(runEntry(u), devEmail)
}

func TestAddGKEPinsAKeyFileAndImpersonation(t *testing.T) {
	u := googleUser(t)
	const ci, admin = "ci@acme.iam.gserviceaccount.com", "admin@acme.iam.gserviceaccount.com"
	u.Cloud.AllowImpersonation(admin, ci)
	key := u.Write("key.json", string(u.Cloud.AddServiceAccountKey(ci).JSON()))
	kubeconfig(u.With("GOOGLE_APPLICATION_CREDENTIALS="+key),
		"add gke projects/acme/locations/europe-west1/clusters/prod --source adc --impersonate-service-account", admin)
	u.WantPrincipal(runEntry(u), admin)
}

func TestAddGKEChoosesTheEndpoint(t *testing.T) {
	u := googleUser(t)
	u.Setenv("CLOUDSDK_CORE_PROJECT=acme", "CLOUDSDK_COMPUTE_REGION=europe-west1")
	kubeconfig(u, "add gke prod --internal-ip")
	if got := load(u).Clusters[prodGKE]; got.Server != "https://192.0.2.2" || len(got.CertificateAuthorityData) == 0 {
		t.Errorf("got %+v", got)
	}
	// A DNS endpoint has a public certificate, so the cluster's CA has to go.
	kubeconfig(u, "add gke prod --dns-endpoint")
	if got := load(u).Clusters[prodGKE]; got.Server != "https://gke-1.europe-west1.gke.goog" || len(got.CertificateAuthorityData) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAddAllGKECoversEveryLocation(t *testing.T) {
	u := googleUser(t)
	u.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "acme", Location: "us-east1-b", Name: "test"})
	var report struct {
		Contexts []struct{ Name string }
		Files    []struct{ Path string }
	}
	check.NoError(t, json.Unmarshal([]byte(kubeconfig(u, "add gke --all --project acme -o json").Stdout), &report))
	names := slices.Sorted(maps.Keys(load(u).Contexts))
	if !slices.Equal(names, []string{prodGKE, "gke_acme_us-east1-b_test"}) || len(report.Contexts) != 2 || report.Files[0].Path != u.Path(config) {
		t.Errorf("got %v and %+v", names, report)
	}
}

func TestADryRunAndTerraformWriteNothing(t *testing.T) {
	u := awsUser(t)
	preview, err := clientcmd.Load([]byte(kubeconfig(u, "add eks prod --dry-run").Stdout))
	check.NoError(t, err)
	check.NoError(t, clientcmd.ConfirmUsable(*preview, prodARN))
	check.Contains(t, kubeconfig(u, "add eks prod --bastion dev@127.0.0.1 -o terraform").Stdout,
		`provider "kubernetes"`, `"--server", "https://`, `"--proxy-url", "http://127.0.0.1:`, "proxy_url")
	wantNoKubeconfig(u)
}

func TestAddSaysWhatIsWrongAndWritesNothing(t *testing.T) {
	u := awsUser(t)
	check.NoError(t, u.Cloud.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "default"))
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	for _, tt := range []struct {
		line string
		code int
		want string
	}{
		{"eks", 2, "--name"},
		{"eks a --name b", 2, `"a"`},
		{"eks --all --alias a", 2, "one cluster"},
		{"eks --all --alias {{.Owner}}", 2, ".Owner"},
		{"eks --all --alias {{.Name", 2, "not a field"},
		{"eks --all --alias {{.Role}}", 2, "lacks"},
		{"eks --all --region europe", 2, "not an AWS region"},
		{"eks --all --sso-role Admin", 2, "--sso-session"},
		{"eks --all --sso-session nobody", 2, "nobody"},
		{"eks --all --profile nobody", 2, "nobody"},
		{"eks --all --prune -o terraform", 2, "--prune"},
		{"eks prod --prune", 2, "--prune"},
		{"eks prod --region eu-west-1 --region us-east-1", 2, "--region is given 2 times"},
		{"eks prod --profile dev --profile default", 2, "--profile is given 2 times"},
		{"gke prod --project acme --project shop", 2, "--project is given 2 times"},
		{"eks prod -o yaml", 2, "terraform"},
		{"eks prod --token-only", 2, "token-only"},
		{"eks prod --server http://eks.example.com", 2, "https"},
		{"eks prod --server https://dev:word@eks.example.com", 2, "password"},
		{"eks prod --kubeconfig=~/.kube/config", 2, "$HOME"},
		{"eks prod --proxy-url ftp://proxy.example.com", 2, "--proxy-url"},
		{"eks prod --bastion dev@127.0.0.1 --proxy-url http://proxy.example.com:80", 2, "127.0.0.1"},
		{"eks prod --external-id x", 2, "role"},
		{"eks prod --profile nobody", 2, "nobody"},
		{"eks prod --certificate-authority .aws/credentials", 2, "no PEM certificate"},
		{"eks missing", 4, "missing"},
		{"gke prod --location europe-west1", 2, "--project"},
		{"gke prod --project acme", 2, "--location"},
		{"gke prod --internal-ip --dns-endpoint", 2, "both"},
		{"gke prod --zone a --region b", 2, "zone"},
	} {
		u.WantFailure(u.Run(strings.Fields("kubeconfig add "+tt.line)...), tt.code, tt.want)
	}
	wantNoKubeconfig(u)
}
