package eks_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type recordingStore struct {
	cache.Store
	saved []cache.Entry
}

func (r *recordingStore) Save(ctx context.Context, e cache.Entry) error {
	r.saved = append(r.saved, e)
	return r.Store.Save(ctx, e)
}

// This spells out the stored form of credentials, which later releases must read.
func TestStoredCredentialsAreStable(t *testing.T) {
	e := newTestEnv(t)
	dev, role := e.user("dev"), e.role("admin")
	e.Setenv(dev.Env()...)
	store := &recordingStore{Store: cache.NewMemory(0)}
	cfg := eks.Config{Store: store, RoleARNs: []string{role.ARN}}

	id := e.verify(e.wantSigner(cfg, role.SessionARN(optionSession)), "prod").AccessKeyID
	if len(store.saved) != 1 {
		t.Fatalf("%d entries were saved", len(store.saved))
	}
	key := store.saved[0].Token.Key
	if got := store.saved[0].Token; got.Subject != "AWS credentials for role "+role.ARN ||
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
