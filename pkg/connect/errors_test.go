package connect_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestErrorsHaveTheSameKindInBothClouds(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.addGoogleUser()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{eksARN, gkeName} {
		_, err := connect.Open(t.Context(), name+"-missing", connect.Options{})
		if !errors.Is(err, token.ErrNotFound) || token.KindOf(err) != token.ErrNotFound || token.Remedy(err) == "" {
			t.Errorf("a missing %s: got %v, of kind %q", name, err, token.KindOf(err))
		}
		_, err = connect.Open(cancelled, name, connect.Options{})
		if !errors.Is(err, context.Canceled) || errors.Is(err, token.ErrUnreachable) {
			t.Errorf("a cancelled look-up of %s: got %v, of kind %q", name, err, token.KindOf(err))
		}
	}
}

func TestTheTextOfAnErrorHasItsRemedy(t *testing.T) {
	e := newTestEnv(t)
	e.Write(".aws/config", "[default]\nrole_arn = "+roleARN+"\nsource_profile = gone\n")
	second := func(_ any, err error) error { return err }
	eksSource, err := eks.New(eks.Config{Cluster: eksARN})
	check.NoError(t, err)
	gkeSource, err := gke.New(gke.Config{})
	check.NoError(t, err)
	conn := e.fromRESTConfig(e.restConfig("gke-gcloud-auth-plugin"), connect.Options{})
	_, _, requestErr := get(conn.Config)
	for i, err := range []error{
		requestErr, conn.KubeconfigAt(e.Path("missing/kubeconfig")),
		second(connect.Open(t.Context(), eksARN, connect.Options{})), second(connect.Open(t.Context(), gkeName, connect.Options{})),
		second(eks.New(eks.Config{})), second(eksSource.Token(t.Context())), second(eksSource.Cluster(t.Context())),
		second(gke.New(gke.Config{Login: "other"})), second(gkeSource.Token(t.Context())), second(gkeSource.ListClusters(t.Context(), "shop", "", "")),
	} {
		if remedy := token.Remedy(err); remedy == "" || strings.Count(err.Error(), remedy) != 1 {
			t.Errorf("error %d is %q, and its remedy %q", i, err, remedy)
		}
	}
}

// recordingStore keeps every entry that was saved.
type recordingStore struct {
	cache.Store
	mu    sync.Mutex
	saved []cache.Entry
}

func (s *recordingStore) Save(ctx context.Context, e cache.Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = append(s.saved, e)
	return s.Store.Save(ctx, e)
}

func TestOutageSavesNothingInTheCallersStore(t *testing.T) {
	e := newTestEnv(t)
	e.addGoogleUser()
	e.Break(fakecloud.GoogleToken, fakecloud.Status(503))
	store := &recordingStore{Store: cache.NewMemory(0)}

	_, err := connect.Open(t.Context(), gkeName, connect.Options{Store: store, GKE: gke.Config{Timeout: 100 * time.Millisecond}})
	e.WantError(err, token.ErrUnreachable)
	if len(store.saved) > 0 {
		t.Errorf("the store was given %v", store.saved)
	}
}
