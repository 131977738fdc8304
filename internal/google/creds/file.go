package gke

import (
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"
	"golang.org/x/oauth2/jwt"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/subject"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Google refuses a signed assertion from a clock that is about this far off.
const maxSkew = 5 * time.Minute

func (m *minter) fromFile(ctx context.Context) (*oauth2.Token, error) {
	switch f := m.base(); f.Type {
	case credfile.ServiceAccount:
		return m.fromKey(ctx, f)
	case credfile.External:
		return m.fromExternal(ctx, f)
	default:
		return m.fromRefreshToken(ctx, f)
	}
}

func (m *minter) fromKey(ctx context.Context, f *credfile.File) (*oauth2.Token, error) {
	key := &jwt.Config{
		Email:        f.ClientEmail,
		PrivateKey:   []byte(f.PrivateKey),
		PrivateKeyID: f.PrivateKeyID,
		Scopes:       scopes(),
		TokenURL:     m.tokenURL(),
	}
	t, err := m.client.Grant(ctx, func(ctx context.Context) (*oauth2.Token, error) { return key.TokenSource(ctx).Token() })
	if errors.Is(err, api.ErrNotSent) {
		return nil, token.ErrConfig.Errorf("%s: private_key is not an RSA key in PEM form", m.fileName).
			WithRemedy("download the key again, and keep its \\n escapes as they are")
	}
	if refusal := api.Denial(err); refusal != nil && m.client.Skew.Abs() >= maxSkew {
		return nil, token.ErrLogin.Errorf("Google refused %s, and this machine's clock is %s off: %w", m.source, m.client.Skew.Abs(), refusal).
			WithRemedy("set the clock")
	}
	return t, m.refused(err)
}

func (m *minter) fromRefreshToken(ctx context.Context, f *credfile.File) (*oauth2.Token, error) {
	app := &oauth2.Config{
		ClientID:     f.ClientID,
		ClientSecret: f.ClientSecret,
		Endpoint:     oauth2.Endpoint{TokenURL: m.tokenURL(), AuthStyle: oauth2.AuthStyleInParams},
	}
	if f.Type == credfile.ExternalUser {
		app.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	t, err := m.client.Grant(ctx, func(ctx context.Context) (*oauth2.Token, error) {
		return app.TokenSource(ctx, &oauth2.Token{RefreshToken: f.RefreshToken}).Token()
	})
	refusal := api.Denial(err)
	switch {
	case refusal == nil || !refusal.NeedsReauth():
		return t, m.refused(err)
	case m.account != "":
		// The proof of the last reauthentication is only in gcloud's database, so
		// this refusal does not yet mean that the user has to do anything.
		return m.fromGcloud(ctx, "needs reauthentication ("+refusal.Error()+")", nil)
	default:
		return nil, token.ErrLogin.Errorf("%s needs reauthentication: %w", m.source, refusal).WithRemedy("%s", m.loginRemedy())
	}
}

// refused explains a token endpoint's denial, and passes other errors on.
func (m *minter) refused(err error) error {
	refusal := api.Denial(err)
	if refusal == nil {
		return err
	}
	switch refusal.Code {
	case "invalid_grant", "invalid_client", "unauthorized_client", "deleted_client", "disabled_client":
		return token.ErrLogin.Errorf("Google no longer accepts %s: %w", m.source, refusal).WithRemedy("%s", m.loginRemedy())
	default:
		return token.ErrDenied.Errorf("Google refused %s: %w", m.source, refusal).
			WithRemedy("check the token endpoint, and whether a policy of the organization blocks this sign-in")
	}
}

func (m *minter) fromExternal(ctx context.Context, f *credfile.File) (_ *oauth2.Token, err error) {
	trade := externalaccount.Config{
		Audience:                 f.Audience,
		SubjectTokenType:         f.SubjectTokenType,
		ClientID:                 f.ClientID,
		ClientSecret:             f.ClientSecret,
		WorkforcePoolUserProject: f.UserProject,
	}
	subjectToken := m.subjectToken
	switch f.Subject.Kind() {
	case credfile.FromURL:
		subjectToken, err = subject.FromURL(ctx, m.client, f.Subject)
	case credfile.FromExecutable:
		subjectToken, err = subject.FromExecutable(ctx, m.cfg.Helpers, m.env, f)
	case credfile.FromAWS:
		trade.AwsSecurityCredentialsSupplier, err = subject.FromAWS(ctx, m.client, m.env, f.Subject)
	}
	if err != nil {
		return nil, err
	}
	if subjectToken != "" {
		trade.SubjectTokenSupplier = fixedSubject(subjectToken)
	}
	return m.exchange(ctx, trade)
}

func (m *minter) exchange(ctx context.Context, trade externalaccount.Config) (*oauth2.Token, error) {
	trade.TokenURL, trade.Scopes = m.tokenURL(), scopes()
	t, err := m.client.Grant(ctx, func(ctx context.Context) (*oauth2.Token, error) {
		src, err := externalaccount.NewTokenSource(ctx, trade)
		if err != nil {
			return nil, err
		}
		return src.Token()
	})
	refusal := api.Denial(err)
	switch {
	case errors.Is(err, api.ErrNotSent):
		return nil, token.ErrConfig.Errorf("%s is not usable", m.source).
			WithRemedy("check that only a workforce pool has workforce_pool_user_project, and any AWS region")
	case refusal == nil:
		return t, err
	case refusal.Code == "invalid_grant":
		return nil, token.ErrLogin.Errorf("Google refused the subject token of %s: %w", m.source, refusal).
			WithRemedy("get a fresh subject token, and check its issuer and audience against %s", trade.Audience)
	default:
		return nil, token.ErrDenied.Errorf("Google refused %s: %w", m.source, refusal).
			WithRemedy("check the settings of %s", trade.Audience)
	}
}

// A fixedSubject is a subject token that has been fetched already.
type fixedSubject string

func (s fixedSubject) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(s), nil
}
