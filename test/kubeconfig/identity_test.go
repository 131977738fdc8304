package kubeconfig_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestASecondAliasWithOtherAWSCredentialsLeavesTheFirst(t *testing.T) {
	u := awsUser(t)
	admin := u.Cloud.AddUser("arn:aws:iam::111122223333:user/admin")
	asAdmin := u.With("AWS_SHARED_CREDENTIALS_FILE=" + u.Write("admin", "[dev]\n"+admin.INI()))
	kubeconfig(u, "add eks prod --alias reader")
	kubeconfig(asAdmin, "add eks prod --alias admin")
	wantSigner(u, "reader", "prod", devARN)
	wantSigner(u, "admin", "prod", admin.ARN)

	// Two contexts that share a user part ways when one of them is named.
	kubeconfig(u, "add eks prod --alias twin --user-alias reader")
	kubeconfig(asAdmin, "add eks prod --alias twin --profile dev")
	wantSigner(u, "reader", "prod", devARN)
	wantSigner(u, "twin", "prod", admin.ARN)

	u.WantFailure(asAdmin.Run("kubeconfig", "add", "eks", "prod", "--alias", "third", "--user-alias", "reader"), 2, `"reader"`, "another context needs")
	kubeconfig(asAdmin, "add eks --all")
	wantSigner(u, "reader", "prod", devARN)
}

func TestASecondAliasWithAnotherGoogleKeyLeavesTheFirst(t *testing.T) {
	u := googleUser(t)
	names := []string{"reader", "admin"}
	for _, name := range names {
		key := u.Write(name+".json", string(u.Cloud.AddServiceAccountKey(name+"@acme.iam.gserviceaccount.com").JSON()))
		kubeconfig(u.With("GOOGLE_APPLICATION_CREDENTIALS="+key), "add gke prod --project acme --location europe-west1 --source adc --alias", name)
	}
	for _, name := range names {
		wantSigner(u, name, "", name+"@acme.iam.gserviceaccount.com")
	}
}

func TestAGuessedRegionIsNeverPinned(t *testing.T) {
	u := awsUser(t)
	u.Unsetenv("AWS_REGION")
	ca := u.Write("ca.pem", string(u.Cloud.CAPEM))
	for server, want := range map[string]string{
		"https://eks.example.com":                     "eks --cluster-name prod --profile dev",
		"https://abc.gr7.us-east-1.eks.amazonaws.com": "eks --cluster-name prod --region us-east-1 --profile dev",
	} {
		check.NoError(t, os.RemoveAll(u.Path(config))) // an existing context keeps its region
		kubeconfig(u, "add eks prod --certificate-authority", ca, "--server", server)
		if got := strings.Join(load(u).AuthInfos["prod"].Exec.Args, " "); got != want {
			t.Errorf("%s gave %q, want %q", server, got, want)
		}
	}
}

func TestADeniedLookUpNamesTheFlagForItsRole(t *testing.T) {
	u := awsUser(t)
	admin := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{devARN}})
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, Denied: []string{devARN}})
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "prod", "--role-arn", admin.ARN), 4, "--assume-role-arn "+admin.ARN)
	check.Contains(t, u.Run("kubeconfig", "add", "eks", "--all", "--role-arn", admin.ARN).Stderr, "--assume-role-arn "+admin.ARN)
	kubeconfig(u, "add eks prod --role-arn", admin.ARN, "--assume-role-arn", admin.ARN)
}

func TestAddLooksUpAsTheRoleOfAnOIDCTokenAndFindsItsFileFromAnyDirectory(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	role := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/ci", OIDCSubjects: []string{"job"}})
	u.Write("token", u.Cloud.AddOIDCToken("job", "sts.amazonaws.com"))
	for _, which := range []string{"prod", "--all"} {
		r := kubeconfig(u, "add eks --region eu-west-1 --oidc file:token --session-name ci", which, "--role-arn", role.ARN)
		args := load(u).AuthInfos[prodARN].Exec.Args
		if path := strings.TrimPrefix(args[slices.Index(args, "--oidc")+1], "file:"); !filepath.IsAbs(path) || strings.Contains(r.Stderr, "pinned") {
			t.Errorf("got %q and %+v", args, r)
		}
		wantSigner(u, prodARN, "prod", role.SessionARN("ci"))
	}
}
