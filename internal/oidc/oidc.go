// Package oidc gets a CI job's OIDC token, which either cloud can exchange for
// credentials.
package oidc

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// maxToken is far above the 20,000 characters that AWS accepts.
const maxToken = 64 << 10

// A Source is one reading of a job's variables or token file. Load a new one
// for each renewal. It describes itself without a secret.
type Source struct {
	name   string
	secret string // the token, or the job's own bearer for url
	url    string // of a GitHub Actions or Forgejo job's token endpoint, with the audience
	env    environ.Env
}

// Key is the same for all of one job's commands, and differs between jobs.
func (s *Source) Key() token.Key { return token.NewKey("oidc", s.url, s.secret) }

func (s *Source) String() string { return s.name }

// Check returns an error unless spec is github, env:NAME or file:PATH. No error
// of this package quotes a bad spec, which may be the token itself.
func Check(spec string) error {
	switch kind, arg, _ := strings.Cut(spec, ":"); {
	case spec == "github", kind == "file" && arg != "", kind == "env" && shellword.IsPlain(arg, "_") && !unicode.IsDigit(rune(arg[0])):
		return nil
	}
	return token.ErrConfig.Errorf("the OIDC source is not github, env:NAME or file:PATH").
		WithRemedy("say where the token is, as in env:ID_TOKEN; do not give the token itself")
}

// Load reads the source that spec names, without the network. Only GitHub can be
// asked for an audience: any other token has one already.
func Load(spec, audience string, env environ.Env) (*Source, error) {
	if err := Check(spec); err != nil {
		return nil, err
	}
	switch kind, arg, _ := strings.Cut(spec, ":"); kind {
	case "env":
		return newFixed(env.Get(arg), "the OIDC token in the variable "+arg)
	case "file":
		return loadFile(env.ExpandHome(arg))
	}
	return loadGitHub(audience, env)
}

func loadFile(path string) (*Source, error) {
	if _, err := os.Stat(path); err != nil { // its text has the path, which may be the token
		return nil, token.ErrConfig.Errorf("cannot read the OIDC token's file: %w", errors.Unwrap(err)).
			WithRemedy("check the path after file:, and that the job writes the token first")
	}
	text, err := safefile.ReadText(path, maxToken)
	if err != nil {
		return nil, err
	}
	return newFixed(text, "the OIDC token in "+path)
}

// newFixed returns the source of a token that the job was given.
func newFixed(value, name string) (*Source, error) {
	switch value = strings.TrimSpace(value); {
	case value == "":
		return nil, token.ErrLogin.Errorf("%s is missing or empty", name).
			WithRemedy("have the job put its token there; GitLab does so with id_tokens")
	case len(value) > maxToken:
		return nil, safefile.TooLarge(name, maxToken)
	case strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }):
		return nil, token.ErrConfig.Errorf("%s contains a space, a quote or a character that is not ASCII", name).
			WithRemedy("give the bare token, on one line")
	}
	return &Source{name: name, secret: value}, nil
}

// WithClaims adds to a cloud's refusal of a token the claims that a trust policy
// tests, which are no secret. It returns any other error as it is.
func WithClaims(err error, jwt string) error {
	parts := strings.Split(jwt, ".")
	if kind := token.KindOf(err); len(parts) != 3 || kind != token.ErrLogin && kind != token.ErrDenied {
		return err
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	var claims struct{ Iss, Aud, Sub json.RawMessage }
	if json.Unmarshal(payload, &claims) != nil {
		return err
	}
	show := func(claim json.RawMessage) string {
		return cmp.Or(oneline.Of(oneline.Clip(string(claim), 400)), "none")
	}
	return fmt.Errorf("%w (the token has iss %s, aud %s and sub %s)", err, show(claims.Iss), show(claims.Aud), show(claims.Sub))
}

// WithAbsolutePath returns a spec that means the same in any directory.
func WithAbsolutePath(spec string, env environ.Env) string {
	if path, ok := strings.CutPrefix(spec, "file:"); ok {
		return "file:" + env.Abs(path)
	}
	return spec
}

const (
	urlVariable    = "ACTIONS_ID_TOKEN_REQUEST_URL"
	bearerVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// InGitHubJob reports whether env is that of a GitHub Actions or Forgejo job.
func InGitHubJob(env environ.Env) bool { return env.Get(urlVariable, "GITHUB_ACTIONS") != "" }

func loadGitHub(audience string, env environ.Env) (*Source, error) {
	endpoint, bearer := strings.TrimSpace(env.Get(urlVariable)), strings.TrimSpace(env.Get(bearerVariable))
	if endpoint == "" || bearer == "" {
		return nil, token.ErrLogin.Errorf("the job cannot request an OIDC token: %s and %s are not both set", urlVariable, bearerVariable).
			WithRemedy("give the job the permission id-token: write, or in Forgejo enable-openid-connect: true; pass both variables to any container that it starts")
	}
	if !httpx.IsURL(endpoint) {
		return nil, token.ErrConfig.Errorf("%s is not an HTTP URL", urlVariable).WithRemedy("leave it as the runner sets it")
	}
	u, _ := url.Parse(endpoint)
	query := u.Query()
	query.Set("audience", audience)
	u.RawQuery = query.Encode()
	return &Source{name: "the GitHub Actions job's OIDC token", secret: bearer, url: u.String(), env: env}, nil
}

// Token returns the OIDC token. Only GitHub's source uses the network, through
// client if that is not nil, and it gets a new token on each call.
func (s *Source) Token(ctx context.Context, client *http.Client) (_ string, err error) {
	if s.url == "" {
		return s.secret, nil
	}
	if client != nil {
		client = httpx.Limit(client)
	} else if client, err = httpx.NewClient(s.env, ""); err != nil {
		return "", err
	}
	call := httpx.Call{
		Logger:    slog.New(slog.DiscardHandler), // the caller announces a long wait
		Timeout:   httpx.DefaultTimeout,
		Transient: func(err error) bool { return errors.Is(err, token.ErrUnreachable) },
	}
	return httpx.Do(ctx, call, func(ctx context.Context) (string, error) { return s.request(ctx, client) })
}

// request quotes no part of a reply, which may contain either token.
func (s *Source) request(ctx context.Context, client *http.Client) (string, error) {
	unreachable := func(why string) error {
		return token.ErrUnreachable.Errorf("cannot get an OIDC token from %s: %s", httpx.Host(s.url), why).
			WithRemedy("check the runner's network and HTTPS_PROXY, then run the job again")
	}
	var reply struct{ Value string }
	resp, err := httpx.Send(ctx, client.Do, httpx.Request{URL: s.url, Header: http.Header{"Authorization": {"Bearer " + s.secret}}})
	switch {
	case err != nil:
		return "", unreachable(httpx.Cause(err).Error())
	case resp.StatusCode/100 == 4 && resp.StatusCode != http.StatusTooManyRequests:
		return "", token.ErrLogin.Errorf("%s refused the job an OIDC token with HTTP %d", httpx.Host(s.url), resp.StatusCode).
			WithRemedy("check that the job is still running, and has the permission id-token: write")
	case resp.StatusCode != http.StatusOK:
		return "", unreachable(fmt.Sprintf("the server answered HTTP %d", resp.StatusCode))
	case json.Unmarshal(resp.Body, &reply) != nil || reply.Value == "":
		return "", unreachable("the reply contains no token")
	}
	return reply.Value, nil
}
