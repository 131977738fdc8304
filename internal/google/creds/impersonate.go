package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	accountPrefix   = "projects/-/serviceAccounts/"
	defaultLifetime = 3600 // seconds; longer needs a policy of the organization

	// A clock that is ahead by less than this only shortens a token's life a little.
	noticeableSkew = 30 * time.Second
)

// An impersonation is one call that exchanges a token for a service account's.
type impersonation struct {
	url       string
	target    string
	delegates []string
	lifetime  int // seconds
}

// impersonations lists the calls in order: those of the file, then the caller's.
func (c *chain) impersonations() (steps []impersonation) {
	if c.NeedsGcloud != "" {
		return nil // gcloud makes them
	}
	if n := len(c.Impersonate); n > 0 {
		target := c.Impersonate[n-1]
		steps = append(steps, impersonation{url: c.APIURL("iamcredentials", accountPrefix+target+":generateAccessToken"), target: target, delegates: c.Impersonate[:n-1]})
	}
	// A token from gcloud has been through those of the file.
	for f := &c.File; f != nil && f.Target() != "" && !c.ranGcloud; f = f.Source {
		steps = append(steps, impersonation{url: f.ImpersonationURL, target: f.Target(), delegates: f.Delegates, lifetime: f.Impersonation.LifetimeSeconds})
	}
	slices.Reverse(steps)
	return steps
}

func (c *chain) impersonate(ctx context.Context, caller *oauth2.Token, step impersonation) (*oauth2.Token, error) {
	type generated struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	c.API.Logger.DebugContext(ctx, "impersonating", "target", step.target)
	header := http.Header{"Authorization": {"Bearer " + caller.AccessToken}, "Content-Type": {"application/json"}}
	response, err := gcpapi.JSON[generated](ctx, c.API, gcpapi.Request{Method: http.MethodPost, URL: step.url, Header: header, Body: step.body()})
	if denial := gcpapi.AsDenied(err); denial != nil {
		return nil, c.impersonationError(step, denial)
	}
	if err != nil {
		return nil, err
	}
	t := &oauth2.Token{AccessToken: response.AccessToken, Expiry: response.ExpireTime}
	if !gcpapi.IsValidToken(t) {
		return nil, gcpapi.BadResponse(httpx.Host(step.url))
	}
	if c.API.Skew < 0 || c.API.Skew > noticeableSkew { // that time is by Google's clock
		t.Expiry = t.Expiry.Add(c.API.Skew)
	}
	return t, nil
}

func (step impersonation) body() string {
	request := struct {
		Delegates []string `json:"delegates,omitempty"`
		Scope     []string `json:"scope"`
		Lifetime  string   `json:"lifetime"`
	}{Scope: scopes(), Lifetime: strconv.Itoa(cmp.Or(step.lifetime, defaultLifetime)) + "s"}
	for _, name := range step.delegates {
		request.Delegates = append(request.Delegates, accountPrefix+strings.TrimPrefix(name, accountPrefix))
	}
	body, _ := json.Marshal(request) // strings cannot fail
	return string(body)
}

func (c *chain) impersonationError(step impersonation, denial *gcpapi.APIError) error {
	if denial.Status == http.StatusUnauthorized {
		return c.TokenRejected(denial)
	}
	failure := token.ErrDenied.Errorf("cannot impersonate %s with %s: %w", step.target, c.Description, denial)
	switch remedy := denial.Remedy("iamcredentials", ""); {
	case remedy != "":
		return failure.WithRemedy("%s", remedy)
	case len(step.delegates) > 0:
		return failure.WithRemedy("check the names, and grant each account roles/iam.serviceAccountTokenCreator on the next")
	default:
		return failure.WithRemedy("check the name, and grant the caller roles/iam.serviceAccountTokenCreator on it")
	}
}
