package faults

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func awsWithCABundle(u *clitest.User) signIn {
	u.Setenv("AWS_CA_BUNDLE=" + u.Write("ca.pem", string(u.CAPEM)))
	return awsRole(u)
}

func gcloudTokenFile(u *clitest.User) signIn {
	u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=" + u.Write("access-token", u.AddAccessToken(devEmail)))
	return signIn{User: u, args: gke(), who: devEmail}
}

func TestFileIsReadUpToItsLimitAndRefusedPastIt(t *testing.T) {
	t.Parallel()
	type input struct {
		login login
		file  string
		limit int64
	}
	runEach(t, map[string]input{
		"AWS config":           {awsRole, ".aws/config", 8 * mib},
		"AWS credentials":      {awsRole, ".aws/credentials", 8 * mib},
		"CA bundle":            {awsWithCABundle, "ca.pem", 8 * mib},
		"SSO login":            {awsSSO, ".aws/sso/cache/*.json", mib},
		"console login":        {awsLoginRenewal, ".aws/login/cache/*.json", mib},
		"web identity token":   {awsWebIdentity, "oidc-token", mib},
		"container token":      {awsContainer, "pod-token", mib},
		"Google credentials":   {googleWorkforce, "adc.json", mib},
		"subject token":        {googleFederation, "oidc-token", mib},
		"gcloud login":         {gcloudUser, "gcloud/legacy_credentials/*/adc.json", mib},
		"gcloud configuration": {gcloudUser, "gcloud/configurations/config_default", 8 * mib},
		"gcloud active_config": {gcloudUser, "gcloud/active_config", 4 * kib},
		"gcloud access token":  {gcloudTokenFile, "access-token", 32 * kib},
	}, func(t *testing.T, in input) {
		s := in.login(clitest.New(t))
		path := glob(t, s.Home, in.file)[0]
		pad(t, path, in.limit)
		s.wantToken("--cache", "none")
		check.NoError(t, os.Truncate(path, in.limit+1))
		s.WantFailure(s.run(), ExitConfig, path, "limit of "+safefile.FormatSize(in.limit))
	})
}

// pad brings a file to the size with white space.
func pad(t *testing.T, path string, size int64) {
	t.Helper()
	text := check.ReadFile(t, path)
	check.NoError(t, os.WriteFile(path, []byte(text+strings.Repeat(" ", int(size)-len(text))), 0o600))
}

func TestOversizeKubeconfigAndInspectInputAreRefused(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	path := u.Write("large", "")
	check.NoError(t, os.Truncate(path, 32*mib+1))
	u.WantFailure(u.Run("kubeconfig", "convert", "--kubeconfig", path), ExitConfig, path, "limit of 32 MiB")
	if r := u.Run("doctor", "--kubeconfig", path); r.Code != ExitConfig || !strings.Contains(output(r), "limit of 32 MiB") {
		t.Errorf("doctor: %+v", r)
	}

	u.WantFailure(u.Run("inspect", path), ExitConfig, path, "limit of 1 MiB")
	cmd := u.Command("inspect")
	cmd.Stdin = rand.Reader // which never ends
	u.WantFailure(u.Start(cmd)(), ExitConfig, "limit of 1 MiB")
}

func TestOversizeReplyIsRefusedByName(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]login{"eks": awsRole, "gke": gcloudUser}, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(s.op, fakecloud.Endless())
		s.WantFailure(s.run(), ExitUnreachable, "limit of 16 MiB")
	})
}

func TestOversizeTokenIsNotHandedOut(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	keys := u.AddUser(devARN)
	keys.SessionToken = strings.Repeat("x", 4*kib)
	u.WantFailure(u.With(keys.Env()...).Run(eks()...), ExitConfig, "4096")

	s := gcloudUser(u)
	reply := fmt.Sprintf(`{"access_token": %q, "expires_in": 3600}`, strings.Repeat("x", 32*kib+1))
	u.Break(s.op, fakecloud.Reply(http.StatusOK, "application/json", reply))
	u.WantFailure(s.run(), ExitUnreachable)
}

func TestOversizeCacheFilesAreReplaced(t *testing.T) {
	t.Parallel()
	s := awsRole(clitest.New(t))
	s.wantToken()
	for _, path := range glob(t, s.CacheDir(), "*.entry") {
		check.NoError(t, os.Truncate(path, 32*mib))
	}
	s.wantToken()
	s.wantToken()
	if calls := s.Count(s.op); calls != 2 {
		t.Errorf("%d calls, want one for the first run and one for the repair", calls)
	}
}
