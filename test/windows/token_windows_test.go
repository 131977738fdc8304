package windows_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// signInToBoth gives u a role and a gcloud login, and requires that two runs for
// each cloud call it only once.
func signInToBoth(u *clitest.User) (gkeToken string) {
	u.T.Helper()
	dev := u.AddUser(devARN)
	role := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{dev.ARN}})
	u.Write(".aws/credentials", strings.ReplaceAll("[default]\n"+dev.INI(), "\n", "\r\n"))
	login := u.AddGoogleUser("dev@example.com")
	check.NoError(u.T, login.WriteGcloud(u.Path("AppData/Roaming/gcloud"), "default"))

	for range 2 {
		u.WantPrincipal(u.Run(eksArgs("--role-arn", role.ARN, "--session-name", "dev")...), "arn:aws:sts::111122223333:assumed-role/admin/dev")
		credential, _ := u.WantPrincipal(u.Run("gke"), login.Email)
		gkeToken = credential.Token
	}
	u.WantCalls(fakecloud.AssumeRole, 1)
	u.WantCalls(fakecloud.GoogleToken, 1)
	return gkeToken
}

func readCache(u *clitest.User) string {
	u.T.Helper()
	entries, err := os.ReadDir(u.CacheDir())
	check.NoError(u.T, err)
	var all []byte
	for _, entry := range entries {
		data, err := os.ReadFile(u.CacheDir() + `\` + entry.Name())
		check.NoError(u.T, err)
		all = append(all, data...)
	}
	return string(all)
}

func TestBothTokensAreCachedInFiles(t *testing.T) {
	u := newUser(t)
	if token := signInToBoth(u); strings.Contains(readCache(u), token) {
		t.Error("the token can be read in the cache directory")
	}
	if list := u.Run("cache", "list").Stdout; strings.Count(list, " file ") != 3 {
		t.Errorf("want two tokens and a role's keys in files, got %s", list)
	}
}

func TestCredentialManagerKeepsSecretsOffDisk(t *testing.T) {
	if os.Getenv("CI") == "" && os.Getenv("WINEPREFIX") == "" {
		t.Skip("this would write to your own Credential Manager; set CI=true to allow that")
	}
	u := newUser(t)
	u.Setenv("KUBE_CLOUD_AUTH_CACHE=keyring")
	token := signInToBoth(u)
	u.WantNoSecret(readCache(u))
	if strings.Contains(readCache(u), token) {
		t.Error("the token is on disk")
	}
	if list := u.Run("cache", "list").Stdout; strings.Count(list, " keyring ") != 3 {
		t.Errorf("want every entry sealed by the keyring, got %s", list)
	}
}

func TestCredentialProcessIsABatchFile(t *testing.T) {
	u := newUser(t)
	dev := u.AddUser(devARN)
	path := writeBatchFile(u, "helper", fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q}`, dev.AccessKeyID, dev.SecretAccessKey))
	u.Write(".aws/config", "[profile name]\ncredential_process = helper\n[profile path]\ncredential_process = \""+path+"\" \"two words\"\n")
	for _, profile := range []string{"name", "path"} {
		u.WantPrincipal(u.Run(eksArgs("--profile", profile)...), devARN)
	}
}
