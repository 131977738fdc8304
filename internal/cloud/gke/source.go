package gke

import (
	"context"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Source implements [cloud.Provider].
func (Provider) Source(req cloud.Request) (token.Renewer, error) {
	cfg := Config(req)
	src, err := gke.New(cfg)
	if err != nil || req.Store == nil {
		return src, err
	}
	return source{src, cfg, req.Store}, nil
}

// A source keeps a gcloud login by federation working after a job has deleted the
// file with its subject token, as gcloud does. That file is part of the key, so
// each token is also stored under the key that the login has without it.
type source struct {
	*gke.Source
	cfg   gke.Config
	store cache.Store // its errors are ignored, since gcloud is the fallback
}

func (s source) Token(ctx context.Context) (token.Token, error) {
	setup, err := resolve(s.cfg)
	if err != nil {
		return token.Token{}, err
	}
	if key := setup.KeyWithoutSubjectToken(); !key.IsZero() && key == setup.Key() {
		// An entry is still sealed if it was saved with the keyring and is read without.
		if stored, found, _ := s.store.Load(ctx, key); found && !stored.Sealed && time.Until(stored.Token.Expiry) > time.Minute {
			return stored.Token, nil
		}
	}
	t, err := s.Source.Token(ctx)
	s.saveCopy(ctx, setup, t)
	return t, err
}

func (s source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	setup, err := resolve(s.cfg)
	if err != nil {
		return token.Token{}, err
	}
	t, err := s.Source.Renew(ctx, rejected)
	s.saveCopy(ctx, setup, t)
	return t, err
}

// saveCopy does nothing unless t was minted from the same files as setup.
func (s source) saveCopy(ctx context.Context, setup *gcpconfig.Setup, t token.Token) {
	if key := setup.KeyWithoutSubjectToken(); !key.IsZero() && t.Key == setup.Key() {
		t.Key = key
		_ = s.store.Save(ctx, cache.Entry{Token: t, Minted: time.Now().Round(0)})
	}
}
