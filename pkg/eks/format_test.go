package eks_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// These tests spell out the stored format. If one fails, an upgrade would lose
// users their sessions, and cost each of them an MFA code.

func digest(parts ...string) token.Key {
	h := sha256.New()
	for _, part := range parts {
		h.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(part))), part...))
	}
	return token.Key(h.Sum(nil))
}

func TestKeyDerivationIsStable(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv("AWS_ENDPOINT_URL=https://vpc.example", "PATH=/bin")
	e.Write("oidc", "a.b.c\n")
	e.Write(".aws/sso/cache/ee0bfd2552fbd840c02cc48b6e823320543c450f.json", "SSO file")
	e.Write(".aws/login/cache/3f3af1ecebbd1410ab417ec0d27bbfcb5d340e177ae159b59fc8626c2dfd9175.json",
		`{"dpopKey":"PEM","accessToken":{"accessKeyId":"a","secretAccessKey":"b","sessionToken":"c","expiresAt":"2030-01-31T12:00:00Z"}}`)
	const keys = "aws_access_key_id = ID\naws_secret_access_key = SECRET\naws_session_token = SESSION"
	ofKeys, role := digest("aws/keys", "ID", "SECRET", "SESSION"), roleARN("admin")
	want := func(identity token.Key, cfg eks.Config) {
		t.Helper()
		cfg.CacheOpaque = true
		if e.key(cfg) != digest("eks/token", identity.String(), "prod", "us-east-1", "false", "false") {
			t.Error("the key has changed")
		}
	}

	e.config("[default]", keys)
	want(ofKeys, eks.Config{})
	e.config("[default]", keys, "role_arn = "+role, "source_profile = default", "external_id = EXT", "mfa_serial = MFA")
	want(digest("aws/role", ofKeys.String(), "https://vpc.example", role, "EXT", profileSession, "MFA", "3600", "false"), eks.Config{})
	e.config("[default]", "role_arn = "+role, "web_identity_token_file = ~/oidc")
	want(digest("aws/web-identity", digest("aws/oidc-token", "a.b.c").String(), "https://vpc.example", role, "", profileSession, "", "3600", "false"), eks.Config{})
	want(digest("aws/web-identity", digest("aws/oidc-callback", "job").String(), "https://vpc.example", role, "", optionSession, "", "3600", "false"),
		eks.Config{WebIdentity: oidc("unused"), RoleARNs: []string{role}, CacheKey: "job"})
	want(digest("aws/provider", "tenant"), eks.Config{Credentials: dynamic(nil), CacheKey: "tenant"})
	e.config("[default]", "sso_session = corp", "sso_account_id = 1", "sso_role_name = Dev", "[sso-session corp]", "sso_start_url = https://sso.example", "sso_region = eu-west-1")
	want(digest("aws/sso", "SSO file", "https://vpc.example", "eu-west-1", "1", "Dev"), eks.Config{})
	e.config("[default]", "login_session = session")
	want(digest("aws/login", "session", "PEM"), eks.Config{})
	e.config("[default]")
	want(digest("aws/instance", e.URL), eks.Config{})
	e.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI="+e.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN=AUTH")
	want(digest("aws/container", e.URL, "AUTH"), eks.Config{})
	e.config("[default]", "credential_process = helper --json")
	e.Env = []string{"HOME=" + e.Home, "USERPROFILE=" + e.Home, "PATH=/bin", "AWS_Z=1", "AWS_A=0", "AWS_A=2", "AWS_REGION=us-east-1"}
	want(digest("aws/process", "default", e.Home, "/bin", "2", "helper", "--json", "AWS_A=2", "AWS_Z=1"), eks.Config{})
}

type recordingStore struct {
	cache.Store
	saved []cache.Entry
}

func (r *recordingStore) Save(ctx context.Context, e cache.Entry) error {
	r.saved = append(r.saved, e)
	return r.Store.Save(ctx, e)
}

func TestStoredCredentialsAreStable(t *testing.T) {
	e := newTestEnv(t)
	dev, role := e.user("dev"), e.role("admin")
	e.Setenv(dev.Env()...)
	key := digest("aws/role", digest("aws/keys", dev.AccessKeyID, dev.SecretAccessKey, "").String(), e.URL, role.ARN, "", optionSession, "", "3600", "false")
	store := &recordingStore{Store: cache.NewMemory(0)}
	cfg := eks.Config{Store: store, RoleARNs: []string{role.ARN}}

	id := e.verify(e.wantSigner(cfg, role.SessionARN(optionSession)), "prod").AccessKeyID
	if len(store.saved) != 1 {
		t.Fatalf("%d entries were saved", len(store.saved))
	}
	if got := store.saved[0].Token; got.Key != key || got.Subject != "AWS credentials for role "+role.ARN ||
		!strings.HasPrefix(got.Value, `{"accessKeyId":"`+id+`","secretAccessKey":"`) || !strings.Contains(got.Value, `","sessionToken":"`) {
		t.Errorf("the entry for %q is written in another form", got.Subject)
	}

	old := e.AddSession(role.SessionARN("stored"), time.Hour)
	value := `{"accessKeyId":"` + old.AccessKeyID + `","secretAccessKey":"` + old.SecretAccessKey + `","sessionToken":"` + old.SessionToken + `"}`
	check.NoError(t, store.Save(t.Context(), cache.Entry{Token: token.Token{Key: key, Value: value, Expiry: old.Expiry}, Minted: time.Now().Add(-20 * time.Minute)}))
	e.wantSigner(cfg, old.ARN)
	e.WantCalls(fakecloud.AssumeRole, 1)

	// An entry in any other form is a miss.
	check.NoError(t, store.Save(t.Context(), cache.Entry{Token: token.Token{Key: key, Value: "{}", Expiry: old.Expiry}, Minted: time.Now()}))
	e.wantSigner(cfg, role.SessionARN(optionSession))
}
