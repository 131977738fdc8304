package gke

import (
	"context"
	"errors"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// fromGcloud runs gcloud for a login that cannot be used without it. The token
// has the snapshot's key like any other, so a cache spares the next command.
func (m *minter) fromGcloud(ctx context.Context, why string, impersonate []string) (*oauth2.Token, error) {
	if m.cfg.Helpers == nil {
		return nil, token.ErrLogin.Errorf("%s %s; that takes gcloud, but %w", m.source, why, api.ErrNoHelpers).
			WithRemedy("%s", m.loginRemedy())
	}
	helpers := *m.cfg.Helpers
	if m.renewing {
		helpers.Stdin = nil
	}
	m.cfg.Logger.DebugContext(ctx, "running gcloud", "because", "the login "+why)
	request := gcloud.Request{Account: m.account, Project: m.cfg.Project, Impersonate: impersonate, Force: m.renewing}
	t, err := m.gcloud.Token(ctx, helpers, m.env, request)
	if failure, ok := errors.AsType[*token.Error](err); ok && failure.Kind != token.ErrUnreachable {
		return nil, token.ErrLogin.Errorf("%s %s, and %w", m.source, why, failure.Err).WithRemedy("%s", m.loginRemedy())
	}
	return t, err
}
