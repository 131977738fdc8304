package kubeconfig_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	readOnlySession = "arn:aws:sts::111122223333:assumed-role/ro/"
	adminSession    = "arn:aws:sts::111122223333:assumed-role/admin/"
)

// inSession is a shell as under aws-vault exec.
func inSession(u *clitest.User, principal string) *clitest.User {
	return u.With(u.Cloud.AddSession(principal, time.Hour).Env()...)
}

func TestTemporaryKeysMustBeOfTheRoleThatAContextWasAddedWith(t *testing.T) {
	u := awsUser(t)
	first, admin := inSession(u, readOnlySession+"1"), inSession(u, adminSession+"1")
	kubeconfig(first, "add eks --all")
	kubeconfig(first, "add eks prod --alias ro")
	kubeconfig(admin, "add eks prod --alias admin")
	wantSigner(admin, "admin", "prod", adminSession+"1") // whose token is now in the cache
	for _, line := range []string{"list", "add eks --all", "add eks prod", "set ro --cache file"} {
		admin.Run("kubeconfig", "add", "eks", "prod", "--alias", "ro")
		kubeconfig(admin, line)
		for _, context := range []string{"ro", prodARN} {
			u.WantFailure(runContext(admin, context), 3, "added as arn:aws:sts::111122223333:assumed-role/ro,", "assumed-role/admin")
		}
	}
	u.WantFailure(admin.Run("token", "--context", "ro"), 3, "assumed-role/ro")

	second := inSession(u, readOnlySession+"2")
	u.Cloud.ResetCalls()
	wantSigner(second, "ro", "prod", readOnlySession+"2")
	wantSigner(second, "ro", "prod", readOnlySession+"2")
	if n := u.Cloud.Count(fakecloud.GetCallerIdentity); n != 1 {
		t.Errorf("STS was asked %d times about one session", n)
	}
	u.WantFailure(runContext(admin.With("KUBE_CLOUD_AUTH_CACHE=none", "KUBE_CLOUD_AUTH_PRINCIPAL=any"), "ro"), 3, "assumed-role/ro")

	check.Contains(t, kubeconfig(admin, "add eks prod --alias ro --replace").Stdout, "assumed-role/ro")
	wantSigner(admin, "ro", "prod", adminSession+"1")
	kubeconfig(admin, "set ro --profile dev")
	wantSigner(admin, "ro", "prod", devARN)
}

func TestUnsettingARoleLeavesThePrincipalThatAssumedIt(t *testing.T) {
	u := awsUser(t)
	role := u.Cloud.AddRole(fakecloud.Role{ARN: readerRole, Trust: []string{devARN}})
	dev := inSession(u, devARN)
	kubeconfig(dev, "add eks prod --role-arn", role.ARN)
	wantSigner(dev, prodARN, "prod", role.SessionARN("EKSGetTokenAuth"))
	kubeconfig(u, "set --unset role-arn", prodARN)
	wantSigner(dev, prodARN, "prod", devARN)
	u.WantFailure(runEntry(inSession(u, adminSession+"1")), 3, devARN)
}

func TestAMachinesRoleMustBeTheOneThatAContextWasAddedWith(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	task := u.With(u.Cloud.AddContainer("arn:aws:iam::111122223333:role/ro").Env()...)
	kubeconfig(task, "add eks", prodARN)
	u.Cloud.ResetCalls()
	u.WantCredential(runEntry(task))
	u.WantFailure(runEntry(u.With(u.Cloud.AddContainer("arn:aws:iam::111122223333:role/admin").Env()...)), 3, "assumed-role/ro")

	u.Cloud.AddGKECluster(prodOnGKE)
	u.Cloud.SetGCEAccount("node@acme.iam.gserviceaccount.com")
	kubeconfig(u, "add gke", prodID)
	wantSigner(u, prodGKE, "", "node@acme.iam.gserviceaccount.com")
	u.Cloud.SetGCEAccount("admin@acme.iam.gserviceaccount.com")
	u.WantFailure(runEntry(u), 3, "added as node@", "admin@")
}

func TestAProfileWithNoCredentialsKeepsTheMachinesRoleThatItLedTo(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	u.Write(".aws/config", "[profile bare]\nregion = eu-west-1\n[profile other]\nregion = eu-west-1\n")
	task := u.With(u.Cloud.AddContainer("arn:aws:iam::111122223333:role/ro").Env()...)
	admin := u.With(u.Cloud.AddContainer("arn:aws:iam::111122223333:role/admin").Env()...)
	for _, profile := range []string{"bare", "bare", "other"} { // a new context, and then one that exists
		kubeconfig(task, "add eks --profile "+profile, prodARN)
		u.WantCredential(runEntry(task))
		u.WantFailure(runEntry(admin), 3, "assumed-role/ro")
	}

	u.WantFailure(admin.Run("kubeconfig", "set", prodARN, "--profile", "bare"), 2, `the profile "bare" has none`)
	u.WantFailure(runEntry(admin), 3, "assumed-role/ro")
}

func TestAGoogleSecretMustBeOfTheAccountThatAContextWasAddedWith(t *testing.T) {
	u := googleUser(t)
	const reader, admin = readerRobot, "admin@acme.iam.gserviceaccount.com"
	key := func(email string) string { return string(u.Cloud.AddServiceAccountKey(email).JSON()) }
	for context, c := range map[string]struct {
		source string
		env    func(email string) []string
	}{
		"token": {"gcloud", func(email string) []string {
			return []string{"CLOUDSDK_AUTH_ACCESS_TOKEN=" + u.Cloud.AddAccessToken(email)}
		}},
		"key": {"terraform", func(email string) []string { return []string{"GOOGLE_CREDENTIALS=" + key(email)} }},
		"user": {"terraform", func(email string) []string {
			return []string{"GOOGLE_CREDENTIALS=" + string(u.Cloud.AddGoogleUser(email).JSON())}
		}},
		"action": {"adc", func(email string) []string {
			path := u.Write("action.json", key(email))
			return []string{"GOOGLE_GHA_CREDS_PATH=" + path, "GOOGLE_APPLICATION_CREDENTIALS=" + path}
		}},
	} {
		for range 2 { // the second time, the context exists
			kubeconfig(u.With(c.env(reader)...), "add gke --source "+c.source+" --alias "+context, prodID)
		}
		wantSigner(u.With(c.env(reader)...), context, "", reader)
		other := u.With(c.env(admin)...)
		other.WantPrincipal(other.Run("gke", "--source", c.source), admin) // whose token is now in the cache
		u.WantFailure(runContext(other, context), 3, "added as "+reader, admin)
	}

	// set has no network, so it takes only a secret that names its owner.
	kubeconfig(u.With("GOOGLE_CREDENTIALS="+key(reader)), "set token --source terraform")
	u.WantFailure(runContext(u.With("GOOGLE_CREDENTIALS="+key(admin)), "token"), 3, "added as "+reader)
	u.WantFailure(u.With("CLOUDSDK_AUTH_ACCESS_TOKEN=other").Run("kubeconfig", "set", "token", "--source", "gcloud"), 2, "kubeconfig add")
}

func TestAGoogleFileMustBeOfTheAccountThatAContextWasAddedWith(t *testing.T) {
	u := googleUser(t)
	const admin = "admin@example.com"
	login := func(email string) string { return string(u.Cloud.AddGoogleUser(email).JSON()) }
	key := func(email string) string { return string(u.Cloud.AddServiceAccountKey(email).JSON()) }
	for context, c := range map[string]struct {
		source, variable, path string
		text                   func(email string) string
	}{
		"login":     {"adc", "UNUSED", "gcloud/application_default_credentials.json", login},
		"key":       {"adc", "GOOGLE_APPLICATION_CREDENTIALS", "key.json", key},
		"terraform": {"terraform", "GOOGLE_CREDENTIALS", "terraform.json", login},
		"override":  {"gcloud", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "override.json", key},
	} {
		shell := u.With(c.variable + "=" + u.Write(c.path, c.text(readerRobot)))
		kubeconfig(shell, "add gke --source "+c.source+" --alias "+context, prodID)
		wantNone(t, kubeconfig(shell, "set "+context+" --source "+c.source).Stdout, "was: ")
		u.Write(c.path, c.text(readerRobot)) // a new login or key of the same account
		wantSigner(u, context, "", readerRobot)

		u.Write(c.path, c.text(admin))
		shell.WantPrincipal(shell.Run("gke", "--source", c.source), admin) // whose token is now in the cache
		u.WantFailure(runContext(u, context), 3, "added as "+readerRobot, admin)
		shell.Run("kubeconfig", "add", "gke", "--alias", context, prodID)
		u.WantFailure(runContext(u, context), 3, "added as "+readerRobot, admin)

		check.Contains(t, kubeconfig(shell, "add gke --source "+c.source+" --alias "+context, prodID).Stdout, "was: ", admin)
		wantSigner(u, context, "", admin)
	}
}

func TestAGoogleFileIsNeverWrittenWithoutItsOwner(t *testing.T) {
	u := googleUser(t)
	const admin = "admin@example.com"
	login := func(email string) {
		u.Write("gcloud/application_default_credentials.json", string(u.Cloud.AddGoogleUser(email).JSON()))
	}
	login(readerRobot)
	kubeconfig(u, "add gke --source gcloud --alias online", prodID)
	wantRefusal(u, "set online --source adc", "kubeconfig add")

	kubeconfig(u, "add gke --source adc --alias offline --server https://192.0.2.9 --certificate-authority", u.Write("ca.pem", string(u.Cloud.CAPEM)), prodID)
	wantSigner(u, "offline", "", readerRobot)
	login(admin)
	u.WantFailure(runContext(u, "offline"), 3, "added as "+readerRobot, admin)
}

func TestAddWithNoLookUpStillNeedsThePrincipal(t *testing.T) {
	u := awsUser(t)
	add := []string{"kubeconfig", "add", "eks", "prod", "--server", "https://eks.example.com", "--certificate-authority", u.Write("ca.pem", string(u.Cloud.CAPEM))}
	reader, admin := inSession(u, readOnlySession+"1"), inSession(u, adminSession+"1")
	u.Cloud.Break(fakecloud.GetCallerIdentity, fakecloud.Status(403))
	if r := reader.Run(add...); r.Code == 0 {
		t.Error(r)
	} else {
		check.Contains(t, r.Stderr, "KUBE_CLOUD_AUTH_PRINCIPAL")
	}
	wantNoKubeconfig(u)
	kubeconfig(reader, "add eks prod -o terraform")
	u.Cloud.Restore(fakecloud.GetCallerIdentity)

	u.Cloud.ResetCalls()
	kubeconfig(reader.With("KUBE_CLOUD_AUTH_PRINCIPAL=any"), "", add[1:]...)
	wantSigner(admin, "prod", "prod", adminSession+"1")
	kubeconfig(reader.With("KUBE_CLOUD_AUTH_PRINCIPAL=arn:aws:sts::111122223333:assumed-role/ro"), "", append(add[1:], "--replace")...)
	if n := u.Cloud.Count(fakecloud.GetCallerIdentity); n != 0 {
		t.Errorf("STS was asked %d times", n)
	}
	wantSigner(reader, "prod", "prod", readOnlySession+"1")
	u.WantFailure(runEntry(admin), 3, "assumed-role/ro")
}

// A job's variable is empty when its secret is missing.
func TestAnEmptyVariableDoesNotSelectTheMachine(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	u.Cloud.SetInstance("arn:aws:iam::111122223333:role/node", "eu-west-1")
	u.Cloud.AddGKECluster(prodOnGKE)
	u.Cloud.SetGCEAccount("node@acme.iam.gserviceaccount.com")
	kubeconfig(u, "add eks", prodARN)
	kubeconfig(u, "add gke --source terraform", prodID)
	kubeconfig(u, "add gke --source adc", prodID)
	for variable, args := range map[string][]string{
		"AWS_PROFILE":                    {"eks", "--cluster-name", "prod"},
		"AWS_ACCESS_KEY_ID":              {"token", "-i", "prod"},
		"GOOGLE_APPLICATION_CREDENTIALS": {"gke"},
		"GOOGLE_CREDENTIALS":             {"gke", "--source", "terraform"},
	} {
		job := u.With(variable + "=")
		u.WantFailure(job.Run(args...), 2, variable+" is set but empty")
		u.WantCredential(runContext(job, prodARN)) // these were added with the machine's
		u.WantCredential(runContext(job, prodGKE))
	}
}
