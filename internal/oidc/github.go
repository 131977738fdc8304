package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	urlVariable    = "ACTIONS_ID_TOKEN_REQUEST_URL"
	bearerVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// InGitHubJob reports whether env is that of a GitHub Actions or Forgejo job.
func InGitHubJob(env environ.Env) bool { return env.Get(urlVariable, "GITHUB_ACTIONS") != "" }

// github is the token endpoint of a GitHub Actions or Forgejo job.
type github struct {
	url    string // with the audience
	bearer string // the job's own, so it tells jobs apart
	env    environ.Env
}

func loadGitHub(audience string, env environ.Env) (Source, error) {
	endpoint, bearer := strings.TrimSpace(env.Get(urlVariable)), strings.TrimSpace(env.Get(bearerVariable))
	if endpoint == "" || bearer == "" {
		return nil, token.ErrLogin.Errorf("the job cannot request an OIDC token: %s and %s are not both set", urlVariable, bearerVariable).
			WithRemedy("give the job the permission id-token: write; pass both variables to any container that it starts")
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, token.ErrConfig.Errorf("%s is not an HTTP URL", urlVariable).WithRemedy("leave it as the runner sets it")
	}
	query := u.Query()
	query.Set("audience", audience)
	u.RawQuery = query.Encode()
	return github{u.String(), bearer, env}, nil
}

func (g github) Key() token.Key { return token.NewKey("oidc/github", g.url, g.bearer) }
func (g github) String() string { return "the GitHub Actions job's OIDC token" }

func (g github) Token(ctx context.Context, client *http.Client) (_ string, err error) {
	if client != nil {
		client = httpx.Limit(client)
	} else if client, err = httpx.NewClient(g.env, ""); err != nil {
		return "", err
	}
	call := httpx.Call{
		Logger:    slog.New(slog.DiscardHandler), // the caller announces a long wait
		Timeout:   httpx.DefaultTimeout,
		Transient: func(err error) bool { return errors.Is(err, token.ErrUnreachable) },
	}
	return httpx.Do(ctx, call, func(ctx context.Context) (string, error) { return g.request(ctx, client) })
}

// request quotes no part of a reply, which may contain either token.
func (g github) request(ctx context.Context, client *http.Client) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return "", err
	}
	unreachable := func(why string) error {
		return token.ErrUnreachable.Errorf("cannot get an OIDC token from %s: %s", req.URL.Host, why).
			WithRemedy("check the runner's network and HTTPS_PROXY, then run the job again")
	}
	req.Header.Set("Authorization", "Bearer "+g.bearer)
	resp, err := client.Do(req)
	if err != nil {
		return "", unreachable(httpx.Cause(err).Error())
	}
	defer resp.Body.Close()

	var reply struct{ Value string }
	switch status := resp.StatusCode; {
	case status/100 == 4 && status != http.StatusTooManyRequests:
		return "", token.ErrLogin.Errorf("%s refused the job an OIDC token with HTTP %d", req.URL.Host, status).
			WithRemedy("check that the job is still running, and has the permission id-token: write")
	case status != http.StatusOK:
		return "", unreachable(fmt.Sprintf("the server answered HTTP %d", status))
	case json.NewDecoder(resp.Body).Decode(&reply) != nil || reply.Value == "":
		return "", unreachable("the reply contains no token")
	}
	return reply.Value, nil
}
