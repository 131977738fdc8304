package gke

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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	accountPrefix   = "projects/-/serviceAccounts/"
	defaultLifetime = 3600 // seconds; longer needs a policy of the organization

	// Less skew than this may be only a slow reply.
	noticeableSkew = 30 * time.Second
)

// A hop is one call that trades a token for a service account's.
type hop struct {
	url       string
	target    string
	delegates []string
	lifetime  int // seconds
}

// hops lists the impersonations in order: those of the file, then the caller's.
func (id *identity) hops() []hop {
	if id.method == byGcloud {
		return nil // gcloud has made them
	}
	var hops []hop
	if n := len(id.impersonate); n > 0 {
		target := id.impersonate[n-1]
		url := join(cmp.Or(id.gcloud.IAMURL.Value, googleIAMURL), "v1/"+accountPrefix+target+":generateAccessToken")
		hops = append(hops, hop{url: url, target: target, delegates: id.impersonate[:n-1]})
	}
	for f := id.file; f != nil && f.Target() != ""; f = f.Source {
		hops = append(hops, hop{url: f.ImpersonationURL, target: f.Target(), delegates: f.Delegates, lifetime: f.Impersonation.LifetimeSeconds})
	}
	slices.Reverse(hops)
	return hops
}

func (m *minter) actAs(ctx context.Context, caller *oauth2.Token, h hop) (*oauth2.Token, error) {
	type generated struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	m.cfg.Logger.DebugContext(ctx, "impersonating", "target", h.target)
	header := http.Header{"Authorization": {"Bearer " + caller.AccessToken}, "Content-Type": {"application/json"}}
	reply, err := api.JSON[generated](ctx, m.client, api.Request{Method: http.MethodPost, URL: h.url, Header: header, Body: h.body()})
	if refusal := api.Denial(err); refusal != nil {
		return nil, m.cannotActAs(h, refusal)
	}
	if err != nil {
		return nil, err
	}
	t := &oauth2.Token{AccessToken: reply.AccessToken, Expiry: reply.ExpireTime}
	if !api.Usable(t) {
		return nil, api.Garbled(api.Host(h.url))
	}
	if m.client.Skew.Abs() > noticeableSkew { // that time is by Google's clock
		t.Expiry = t.Expiry.Add(m.client.Skew)
	}
	return t, nil
}

func (h hop) body() string {
	request := struct {
		Delegates []string `json:"delegates,omitempty"`
		Scope     []string `json:"scope"`
		Lifetime  string   `json:"lifetime"`
	}{Scope: scopes(), Lifetime: strconv.Itoa(cmp.Or(h.lifetime, defaultLifetime)) + "s"}
	for _, name := range h.delegates {
		request.Delegates = append(request.Delegates, accountPrefix+strings.TrimPrefix(name, accountPrefix))
	}
	body, _ := json.Marshal(request) // strings cannot fail
	return string(body)
}

func (m *minter) cannotActAs(h hop, refusal *api.Refusal) error {
	if refusal.Status == http.StatusUnauthorized {
		return m.tokenRefused(refusal)
	}
	failure := token.ErrDenied.Errorf("cannot impersonate %s with %s: %w", h.target, m.source, refusal)
	switch {
	case refusal.Reason == "SERVICE_DISABLED":
		return failure.WithRemedy("run: gcloud services enable iamcredentials.googleapis.com")
	case refusal.Reason == "ACCESS_TOKEN_SCOPE_INSUFFICIENT":
		return failure.WithRemedy("give the caller, or its machine, the cloud-platform scope")
	case len(h.delegates) > 0:
		return failure.WithRemedy("check the names, and grant each account roles/iam.serviceAccountTokenCreator on the next")
	default:
		return failure.WithRemedy("check the name, and grant the caller roles/iam.serviceAccountTokenCreator on it")
	}
}
