// Package creds obtains an access token for the identity that package gcpconfig
// has selected: first from its root credentials, then through any impersonation.
// It also looks clusters up with that token.
package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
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
	API gcpapi.Client // set by mint

	renewing       bool // gcloud may neither prompt nor use its token cache
	ranGcloud      bool
	machineAccount string // set if the metadata server gave the token
}

func (c *chain) mint(ctx context.Context) (_ token.Token, err error) {
	if c.API, err = newClient(ctx, c.Resolved); err != nil {
		return token.Token{}, err
	}
	c.API.Logger.DebugContext(ctx, "using "+c.Description, "because", c.Reason)

	var t *oauth2.Token
	wait.AgainIfSuspended(time.Now, func() (expiry time.Time) {
		if t, err = c.finalToken(ctx); err == nil {
			expiry = t.Expiry
		}
		return expiry
	})
	if err != nil {
		return token.Token{}, err
	}
	expiry := t.Expiry.Round(0) // the monotonic clock stops during sleep
	if !expiry.IsZero() && !expiry.After(time.Now()) {
		return token.Token{}, token.ErrLogin.Errorf("%s gave a token that expired at %s", c.Description, expiry.UTC().Format(time.RFC3339)).
			WithRemedy("check this machine's clock; if it is right, %s", c.LoginRemedy())
	}

	minted := token.Token{Value: t.AccessToken, Expiry: expiry, Subject: cmp.Or(c.Name(), c.machineAccount, c.Description)}
	if c.machineAccount == "" || c.Config.CacheOpaque {
		minted.Key = c.Key()
	}
	if want := c.RequiredPrincipal(); want != "" {
		if name, err := c.bearer(ctx, minted); err != nil {
			return token.Token{}, err
		} else if name != want {
			return token.Token{}, source.OtherPrincipal(want, name)
		}
	}
	return minted, nil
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
	switch {
	case c.NeedsGcloud != "":
		return c.fromGcloud(ctx, c.NeedsGcloud, c.Impersonate)
	case c.AccessToken != "":
		return &oauth2.Token{AccessToken: c.AccessToken}, nil
	case c.TokenSource != nil:
		return c.fromTokenSource(ctx, c.TokenSource)
	case c.Exchange != nil:
		return c.fromFederation(ctx, *c.Exchange)
	case c.Machine != nil:
		return c.fromMachine(ctx, *c.Machine)
	default:
		return c.fromFile(ctx, c.File.Base())
	}
}

// fromMachine asks the metadata server. If a gcloud account was selected and the
// machine has another, the login can only be in gcloud's database.
func (c *chain) fromMachine(ctx context.Context, server gcpapi.MetadataServer) (*oauth2.Token, error) {
	local := c.API.Local()
	account, err := server.Account(ctx, local)
	isOtherAccount := c.Account != "" && account != c.Account
	switch {
	case err != nil:
		return nil, err
	case isOtherAccount && c.Gcloud.HasDatabase():
		return c.fromGcloud(ctx, "has no readable file", nil)
	case isOtherAccount:
		return nil, c.LoginErrorf("gcloud has no login for %s", c.Account)
	case account == "":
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
	t, err := c.GcloudToken(ctx, helpers, impersonate, c.renewing)
	if failure, ok := errors.AsType[*token.Error](err); ok && failure.Kind != token.ErrUnreachable {
		return nil, c.LoginErrorf("%s %s, and %w", c.Description, why, failure.Err)
	}
	return t, err
}

// errNoHelpers is the cause of a failure that [token.Helpers] might have avoided.
var errNoHelpers = remedy.WithText(errors.ErrUnsupported, "this source is not allowed to run programs")

// Google refuses a signed assertion from a clock that is about this far off.
const maxSkew = 5 * time.Minute

func (c *chain) fromFile(ctx context.Context, f *gcpconfig.Credentials) (*oauth2.Token, error) {
	if f.Type == gcpconfig.TypeExternal {
		t, err := c.fromExternalAccount(ctx, f)
		if errors.Is(err, token.ErrLogin) && c.Account != "" && c.Config.Helpers != nil {
			// gcloud keeps its access token for an hour, which outlasts most subject tokens.
			return c.fromGcloud(ctx, "could not be renewed ("+err.Error()+")", nil)
		}
		return t, err
	}
	var proof url.Values
	if f.Type == gcpconfig.TypeUser && f.ReauthToken != "" {
		proof = url.Values{"rapt": {f.ReauthToken}}
	}
	t, err := c.API.OAuth(ctx, c.TokenURL(), proof, func(ctx context.Context) (oauth2.TokenSource, error) { return c.googleSource(ctx, *f) })
	denial, isKey := gcpapi.AsDenied(err), f.Type == gcpconfig.TypeServiceAccount
	switch {
	case isKey && errors.Is(err, gcpapi.ErrNotSent):
		return nil, token.ErrConfig.Errorf("%s: private_key is not an RSA key in PEM form", c.File.Name).
			WithRemedy("download the key again, and keep its \\n escapes as they are")
	case denial == nil:
		return t, err
	case isKey && c.API.Skew.Abs() >= maxSkew:
		return nil, token.ErrLogin.Errorf("Google refused %s, and this machine's clock is %s off: %w", c.Description, c.API.Skew.Abs(), denial).
			WithRemedy("set the clock")
	case denial.NeedsReauth() && c.Account != "":
		// gcloud's database may hold a newer proof of reauthentication, in which
		// case the user does not have to do anything.
		return c.fromGcloud(ctx, "needs reauthentication ("+denial.Error()+")", nil)
	case denial.NeedsReauth():
		return nil, c.LoginErrorf("%s needs reauthentication: %w", c.Description, denial)
	}
	switch denial.Code {
	case "invalid_grant", "invalid_client", "unauthorized_client", "deleted_client", "disabled_client":
		return nil, c.LoginErrorf("Google no longer accepts %s: %w", c.Description, denial)
	}
	return nil, token.ErrDenied.Errorf("Google refused %s: %w", c.Description, denial).
		WithRemedy("check the token endpoint, and whether a policy of the organization blocks this sign-in")
}

// googleSource returns x/oauth2's source for a key or a user's login. It gets f
// encoded again, so that it sees our endpoint and no field that we did not check.
func (c *chain) googleSource(ctx context.Context, f gcpconfig.Credentials) (oauth2.TokenSource, error) {
	f.TokenURI, f.TokenURL = c.TokenURL(), c.TokenURL()
	f.Audience = google.JWTTokenURL // even a private endpoint accepts no other in a key's JWT
	data, _ := json.Marshal(f)      // it came from JSON
	found, err := google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(f.Type), scopes()...)
	if err != nil {
		return nil, err
	}
	return found.TokenSource, nil
}

const (
	accountPrefix   = "projects/-/serviceAccounts/"
	defaultLifetime = 3600 // seconds; longer needs a policy of the organization

	// A clock that is ahead by less than this only shortens a token's life a little.
	noticeableSkew = 30 * time.Second
)

// impersonations lists the calls in order: those of the file, then the caller's. Each
// exchanges a token for a service account's.
func (c *chain) impersonations() (steps []*gcpconfig.Credentials) {
	if c.NeedsGcloud != "" {
		return nil // gcloud makes them
	}
	if n := len(c.Impersonate); n > 0 {
		target := c.APIURL("iamcredentials", accountPrefix+c.Impersonate[n-1]+":generateAccessToken")
		steps = append(steps, &gcpconfig.Credentials{Type: gcpconfig.TypeImpersonated, ImpersonationURL: target, Delegates: c.Impersonate[:n-1]})
	}
	// A token from gcloud has been through those of the file.
	for f := &c.File; f != nil && f.Target() != "" && !c.ranGcloud; f = f.Source {
		steps = append(steps, f)
	}
	slices.Reverse(steps)
	return steps
}

func (c *chain) impersonate(ctx context.Context, caller *oauth2.Token, step *gcpconfig.Credentials) (*oauth2.Token, error) {
	c.API.Logger.DebugContext(ctx, "impersonating", "target", step.Target())
	header := http.Header{"Authorization": {"Bearer " + caller.AccessToken}, "Content-Type": {"application/json"}}
	request := httpx.Request{Method: http.MethodPost, URL: step.ImpersonationURL, Header: header, Body: impersonationBody(step)}
	t, err := gcpapi.Do(ctx, &c.API, request, parseGenerated)
	if denial := gcpapi.AsDenied(err); denial != nil {
		return nil, c.impersonationError(step, denial)
	}
	if err == nil && (c.API.Skew < 0 || c.API.Skew > noticeableSkew) { // that time is by Google's clock
		t.Expiry = t.Expiry.Add(c.API.Skew)
	}
	return t, err
}

func impersonationBody(step *gcpconfig.Credentials) string {
	request := struct {
		Delegates []string `json:"delegates,omitempty"`
		Scope     []string `json:"scope"`
		Lifetime  string   `json:"lifetime"`
	}{Scope: scopes(), Lifetime: strconv.Itoa(cmp.Or(step.Impersonation.LifetimeSeconds, defaultLifetime)) + "s"}
	for _, name := range step.Delegates {
		request.Delegates = append(request.Delegates, accountPrefix+strings.TrimPrefix(name, accountPrefix))
	}
	body, _ := json.Marshal(request) // strings cannot fail
	return string(body)
}

func parseGenerated(_ http.Header, body []byte) (*oauth2.Token, bool) {
	var generated struct {
		AccessToken string
		ExpireTime  time.Time
	}
	err := json.Unmarshal(body, &generated)
	t := &oauth2.Token{AccessToken: generated.AccessToken, Expiry: generated.ExpireTime}
	return t, err == nil && gcpapi.IsValidToken(t)
}

func (c *chain) impersonationError(step *gcpconfig.Credentials, denial *gcpapi.APIError) error {
	if denial.Status == http.StatusUnauthorized {
		return c.TokenRejected(denial)
	}
	advice := "check the name, and grant the caller roles/iam.serviceAccountTokenCreator on it"
	if len(step.Delegates) > 0 {
		advice = "check the names, and grant each account roles/iam.serviceAccountTokenCreator on the next"
	}
	return token.ErrDenied.Errorf("cannot impersonate %s with %s: %w", step.Target(), c.Description, denial).
		WithRemedy("%s", cmp.Or(denial.Remedy("iamcredentials", ""), advice))
}
