package kubeconfig_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAGKEEntryIgnoresLaterSettings(t *testing.T) {
	u := googleUser(t)
	const robot = "admin@acme.iam.gserviceaccount.com"
	u.Cloud.AllowImpersonation(robot, devEmail)
	admin := u.Write("admin.json", string(u.Cloud.AddGoogleUser(adminEmail).JSON()))
	u.Write("gcloud/application_default_credentials.json", string(u.Cloud.AddGoogleUser(devEmail).JSON()))
	kubeconfig(u, "add gke --alias gcloud", prodID)
	kubeconfig(u, "add gke --alias adc --source adc", prodID)
	kubeconfig(u.With("GCLOUD_KEYFILE_JSON="+u.Path("gcloud/application_default_credentials.json")), "add gke --alias terraform --source terraform", prodID)

	u.Write("gcloud/configurations/config_default", "[core]\naccount = "+devEmail+"\n[auth]\nimpersonate_service_account = "+robot+
		"\ncredential_file_override = "+admin+"\naccess_token_file = "+u.Write("token", "other")+"\n")
	u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=other", "GOOGLE_APPLICATION_CREDENTIALS="+admin, "GOOGLE_CREDENTIALS="+admin,
		"GOOGLE_OAUTH_ACCESS_TOKEN=other", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT="+robot)
	for _, context := range []string{"gcloud", "adc", "terraform"} {
		wantSigner(u, context, "", devEmail)
	}
	kubeconfig(u, "set adc --account", devEmail)
	wantSigner(u, "adc", "", devEmail)
}

func TestAnEKSEntryIgnoresTheFilesOfALaterShell(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	other := u.Write("other", "[dev]\n"+u.Cloud.AddUser("arn:aws:iam::111122223333:user/admin").INI())
	wantSigner(u.With("AWS_SHARED_CREDENTIALS_FILE="+other), prodARN, "prod", devARN)
}

func TestAnEntryNeedsTheSecretThatItWasAddedWith(t *testing.T) {
	u := awsUser(t)
	keys := u.Cloud.AddUser("arn:aws:iam::111122223333:user/keys")
	kubeconfig(u.With(keys.Env()...), "add eks prod")
	wantSigner(u.With(keys.Env()...), prodARN, "prod", keys.ARN)
	u.WantFailure(runEntry(u), 3, "AWS_ACCESS_KEY_ID="+keys.AccessKeyID, "kubeconfig set")
	u.WantFailure(runEntry(u.With(u.Cloud.AddUser("arn:aws:iam::111122223333:user/admin").Env()...)), 3, keys.AccessKeyID)
	u.WantFailure(u.Run("token", "--context", prodARN), 3, "AWS_ACCESS_KEY_ID")
	kubeconfig(u, "set --profile dev", prodARN)
	wantSigner(u, prodARN, "prod", devARN)

	u.Cloud.AddGKECluster(prodOnGKE)
	check.NoError(t, u.Cloud.AddGoogleUser(adminEmail).WriteGcloud(u.Path(".config/gcloud"), "default"))
	u.Write(".config/gcloud/application_default_credentials.json", string(u.Cloud.AddGoogleUser(adminEmail).JSON()))
	job := u.With("GOOGLE_CREDENTIALS=" + string(u.Cloud.AddGoogleUser(devEmail).JSON()))
	kubeconfig(job, "add gke --source terraform", prodID)
	accessToken := u.WantCredential(runEntry(job)).Token
	u.WantFailure(runEntry(u), 3, "GOOGLE_CREDENTIALS")

	job = u.With("CLOUDSDK_AUTH_ACCESS_TOKEN=" + accessToken)
	kubeconfig(job, "add gke --alias token", prodID)
	wantSigner(job, "token", "", devEmail)
	u.WantFailure(runEntry(u), 3, "CLOUDSDK_AUTH_ACCESS_TOKEN")
	u.WantNoSecret(check.ReadFile(t, u.Path(config)))
}

func TestAnEntryNeedsTheMachineRoleThatItWasAddedWith(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	u.Cloud.SetInstance("arn:aws:iam::111122223333:role/node", "eu-west-1")
	ci := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/ci", OIDCSubjects: []string{"job"}})
	shells := map[string]*clitest.User{
		"instance-role":  u,
		"container-role": u.With(u.Cloud.AddContainer("arn:aws:iam::111122223333:role/task").Env()...),
		"AWS_ROLE_ARN":   u.With("AWS_ROLE_ARN="+ci.ARN, "AWS_WEB_IDENTITY_TOKEN_FILE="+u.Write("token", u.Cloud.AddOIDCToken("job", "sts.amazonaws.com"))),
	}
	for context, adder := range shells {
		kubeconfig(adder, "add eks --alias "+context, prodARN)
		for name, shell := range shells {
			if r := runContext(shell, context); name == context {
				u.WantCredential(r)
			} else {
				u.WantFailure(r, 3, context)
			}
		}
	}
	u.Write(".aws/credentials", "[default]\n"+u.Cloud.AddUser(defaultARN).INI())
	u.WantFailure(runContext(u, "instance-role"), 3, "instance-role")
}

func TestAnEntryFollowsTheFileOfGooglesAction(t *testing.T) {
	u := googleUser(t)
	const ci = "ci@example.com"
	credentials := string(u.Cloud.AddGoogleUser(ci).JSON())
	action := func(name string) []string {
		path := u.Write(name, credentials)
		return []string{"GOOGLE_GHA_CREDS_PATH=" + path, "GOOGLE_APPLICATION_CREDENTIALS=" + path, "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + path}
	}
	for _, source := range []string{"auto", "adc", "terraform"} {
		kubeconfig(u.With(action("first.json")...), "add gke --source "+source+" --alias "+source, prodID)
		check.NoError(t, os.Remove(u.Path("first.json")))
		wantSigner(u.With(action("second.json")...), source, "", ci)
		u.WantFailure(runEntry(u), 3, "GOOGLE_GHA_CREDS_PATH")
	}
}

func TestATerraformBlockHasOnlyTheIdentityThatWasTyped(t *testing.T) {
	u := awsUser(t)
	u.Setenv("CLOUDSDK_CONFIG="+u.Path("gcloud"), "AWS_CONFIG_FILE="+u.Write("config", ""))
	check.NoError(t, u.Cloud.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "default"))
	u.Cloud.AddGKECluster(prodOnGKE)
	for line, want := range map[string]string{
		"eks prod":                                 "eks --cluster-name prod --region eu-west-1",
		"eks --all --profile default":              "eks --cluster-name prod --region eu-west-1 --profile default",
		"eks prod --role-arn " + readerRole:        "eks --cluster-name prod --region eu-west-1 --role-arn " + readerRole,
		"gke " + prodID:                            "gke --source terraform",
		"gke " + prodID + " --source gcloud":       "gke --source gcloud",
		"gke " + prodID + " --account " + devEmail: "gke --account " + devEmail,
	} {
		block := kubeconfig(u, "add "+line+" -o terraform").Stdout
		check.Contains(t, block, `["`+strings.ReplaceAll(want, " ", `", "`)+`"]`)
		wantNone(t, block, u.Home)
	}
}
