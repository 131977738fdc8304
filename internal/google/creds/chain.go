// Package creds obtains an access token for the identity that package gcpconfig
// has selected: first from its root credentials, then through any impersonation.
// It also looks clusters up with that token.
package creds

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Without the email scope, a cluster knows a service account only by its number,
// and RBAC rules that name it do not apply.
func scopes() []string {
	return []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}
}

// A chain is one run from the root credentials to the final token.
type chain struct {
	*gcpconfig.Resolved
	API *gcpapi.Client

	renewing       bool // gcloud may neither prompt nor use its token cache
	ranGcloud      bool
	machineAccount string // set if the metadata server gave the token
}

func (c *chain) mint(ctx context.Context) (token.Token, error) {
	c.API.Logger.DebugContext(ctx, "using "+c.Description, "because", c.Reason)
	var t *oauth2.Token
	var err error
	wait.AgainIfSuspended(time.Now, func() (expiry time.Time) {
		if t, err = c.finalToken(ctx); err == nil {
			expiry = t.Expiry
		}
		return expiry
	})
	if err != nil {
		return token.Token{}, err
	}
	if isExpired(t) {
		return token.Token{}, token.ErrLogin.Errorf("%s gave a token that expired at %s", c.Description, t.Expiry.UTC().Format(time.RFC3339)).
			WithRemedy("check this machine's clock; if it is right, %s", c.LoginRemedy())
	}
	minted := token.Token{Value: t.AccessToken, Expiry: t.Expiry.Round(0), Subject: cmp.Or(c.Name(), c.machineAccount, c.Description)}
	if c.machineAccount == "" || c.Config.CacheOpaque {
		minted.Key = c.Key()
	}
	return minted, nil
}

// isExpired goes by the wall clock, since the monotonic one stops during sleep.
func isExpired(t *oauth2.Token) bool {
	return !t.Expiry.IsZero() && !t.Expiry.After(time.Now().Round(0))
}

func (c *chain) finalToken(ctx context.Context) (*oauth2.Token, error) {
	c.ranGcloud = false
	t, err := c.rootToken(ctx)
	for _, step := range c.impersonations() {
		if err == nil {
			t, err = c.impersonate(ctx, t, step)
		}
	}
	return t, err
}

func (c *chain) rootToken(ctx context.Context) (*oauth2.Token, error) {
	if c.NeedsGcloud != "" {
		return c.fromGcloud(ctx, c.NeedsGcloud, c.Impersonate)
	}
	switch root := c.Root.(type) {
	case gcpconfig.AccessToken:
		return &oauth2.Token{AccessToken: string(root)}, nil
	case gcpconfig.TokenSource:
		return c.fromTokenSource(ctx, root)
	case gcpconfig.Exchange:
		return c.fromFederation(ctx, root)
	case gcpconfig.Machine:
		return c.fromMachine(ctx, root.Metadata)
	case gcpconfig.AccountWithoutFile:
		return c.fromMachine(ctx, root.Metadata)
	default:
		return c.fromFile(ctx, c.File().Base())
	}
}

// fromMachine asks the metadata server. If a gcloud account was selected and the
// machine has another, the login can only be in gcloud's database.
func (c *chain) fromMachine(ctx context.Context, server gcpapi.MetadataServer) (*oauth2.Token, error) {
	local := c.API.Local()
	account, err := server.Account(ctx, local)
	isOtherAccount := c.Account != "" && account != c.Account
	switch {
	case err != nil && !errors.Is(err, gcpapi.ErrNoMetadata):
		return nil, err
	case isOtherAccount && c.Gcloud.HasDatabase():
		return c.fromGcloud(ctx, "has no readable file", nil)
	case isOtherAccount:
		return nil, c.LoginErrorf("gcloud has no login for %s", c.Account)
	case err != nil:
		return nil, c.NoCredentialsError("no metadata server at " + server.Host + " offers an account")
	}
	t, err := server.Token(ctx, local, scopes())
	c.machineAccount, c.API.Skew = account, local.Skew
	return t, err
}

// fromGcloud runs gcloud for a login that cannot be used without it.
func (c *chain) fromGcloud(ctx context.Context, why string, impersonate []string) (*oauth2.Token, error) {
	if c.Config.Helpers == nil {
		return nil, c.LoginErrorf("%s %s; that needs gcloud, but %w", c.Description, why, errNoHelpers)
	}
	helpers := *c.Config.Helpers
	if c.renewing {
		helpers.Stdin = nil
	}
	c.API.Logger.DebugContext(ctx, "running gcloud", "because", "the login "+why)
	defer wait.Announce(ctx, c.API.Logger, "gcloud")()
	c.ranGcloud = true
	t, err := c.Gcloud.Token(ctx, helpers, c.Env, gcpconfig.GcloudToken{Account: c.Account, Project: c.Config.Project, Impersonate: impersonate, Force: c.renewing})
	if failure, ok := errors.AsType[*token.Error](err); ok && failure.Kind != token.ErrUnreachable {
		return nil, c.LoginErrorf("%s %s, and %w", c.Description, why, failure.Err)
	}
	return t, err
}

// errNoHelpers is the cause of a failure that [token.Helpers] might have avoided.
var errNoHelpers = remedy.WithText(errors.ErrUnsupported, "this source is not allowed to run programs")
