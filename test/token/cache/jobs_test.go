package cache

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// jobs are the ways to sign in whose secret is gone when the job ends.
var jobs = map[string]func(*testing.T) signIn{
	"keys and a role": awsRole,
	"OIDC to AWS": func(t *testing.T) signIn {
		t.Parallel()
		u := clitest.New(t)
		u.Setenv("ID_TOKEN=some.oidc.token")
		role := u.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{"some.oidc.token"}})
		args := []string{"eks", "--cluster-name", clitest.Cluster, "--oidc", "env:ID_TOKEN", "--role-arn", roleARN, "--session-name", "job"}
		return signIn{u, args, role.SessionARN("job"), fakecloud.Any}
	},
	"OIDC to Google": func(t *testing.T) signIn {
		t.Parallel()
		u := clitest.New(t)
		u.Setenv(u.AddGitHubJob("job").Env()...)
		args := []string{"gke", "--oidc", "github", "--workload-identity-provider", fakecloud.WorkloadAudience}
		return signIn{u, args, u.TrustOIDC(fakecloud.WorkloadAudience, "job"), fakecloud.GoogleExchange}
	},
	"GOOGLE_CREDENTIALS": func(t *testing.T) signIn {
		t.Parallel()
		u := clitest.New(t)
		u.Setenv("GOOGLE_CREDENTIALS=" + string(u.AddGoogleUser(devEmail).JSON()))
		return signIn{u, []string{"gke", "--source", "terraform"}, devEmail, fakecloud.GoogleToken}
	},
}

func TestTheNextJobCannotReadWhatAJobCached(t *testing.T) {
	t.Parallel()
	for name, newJob := range jobs {
		for _, mode := range []string{"auto", "file"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				s := newJob(t)
				if s.Env.Get("KUBE_CLOUD_AUTH_CACHE") == "" { // otherwise it hides the developer's keyring
					s.Setenv("KUBE_CLOUD_AUTH_CACHE=" + mode)
				}
				s.run("-v")
				tok, log := s.run("-v")
				s.wantCalls(1)

				var left string
				entries, _ := filepath.Glob(filepath.Join(s.CacheDir(), "*.entry"))
				for _, path := range filesUnder(t, s.CacheDir())[1:] {
					data, _ := os.ReadFile(path)
					left += path + "\n" + string(data) + "\n"
				}
				if s.WantNoSecret(left); len(entries) == 0 || strings.Contains(left, tok) {
					t.Errorf("%d entries; the token is among them: %v", len(entries), len(entries) > 0)
				}
				for _, digest := range regexp.MustCompile(`[0-9a-f]{64}`).FindAllString(left+log, -1) {
					wantNoKey(t, digest, entries)
				}
			})
		}
	}
}

// wantNoKey requires that digest opens no entry, as its cache key or as its cipher's.
func wantNoKey(t *testing.T, digest string, entries []string) {
	key, _ := hex.DecodeString(digest)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	_, found, err := cache.NewDir(filepath.Dir(entries[0])).Load(t.Context(), token.Key(key))
	check.NoError(t, err)
	if found || slices.ContainsFunc(entries, func(path string) bool {
		data, _ := os.ReadFile(path)
		_, err := aead.Open(nil, nil, []byte(strings.SplitN(string(data), "\n", 3)[2]), nil)
		return err == nil
	}) {
		t.Errorf("%s opens an entry", digest)
	}
}
