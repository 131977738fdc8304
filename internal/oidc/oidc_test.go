package oidc_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const subject = "repo:acme/app:ref:refs/heads/main"

func load(s *testenv.Sandbox, spec, audience string) *oidc.Source {
	s.T.Helper()
	src, err := oidc.Load(spec, audience, s.Env)
	check.NoError(s.T, err)
	s.WantNoSecret(src.String())
	return src
}

func fetch(s *testenv.Sandbox, src *oidc.Source) string {
	s.T.Helper()
	value, err := src.Token(s.T.Context(), nil)
	check.NoError(s.T, err)
	return value
}

func TestGitHubGivesNewTokensUnderTheJobsKey(t *testing.T) {
	s := testenv.New(t)
	s.Setenv(s.AddGitHubJob(subject).Env()...)
	const audience = "https://example.com/a b&c=d"
	src := load(s, "github", audience)
	if first, second := fetch(s, src), fetch(s, src); first == second {
		t.Error("got the same token twice")
	}
	if got := s.Calls(fakecloud.GitHubIDToken)[0].Target; got != audience {
		t.Errorf("asked for the audience %q", got)
	}
	if load(s, "github", audience).Key() != src.Key() || load(s, "github", "other").Key() == src.Key() {
		t.Error("the key does not follow the audience alone")
	}
	s.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + s.AddGitHubJob(subject).RequestToken)
	if load(s, "github", audience).Key() == src.Key() {
		t.Error("two jobs have the same key")
	}
}

func TestFileAndVariableAreReadAsPeopleSaveThem(t *testing.T) {
	s := testenv.New(t)
	value := s.AddOIDCToken(subject, "any")
	s.Setenv("ID_TOKEN= " + value + "\n")
	s.Write("token", "\ufeff"+value+"\r\n")
	before := load(s, "file:~/token", "")
	if fetch(s, before) != value || fetch(s, load(s, "env:ID_TOKEN", "")) != value {
		t.Error("the token was changed")
	}
	s.Write("token", s.AddOIDCToken(subject, "any"))
	if load(s, "file:~/token", "").Key() == before.Key() {
		t.Error("two tokens have the same key")
	}
}

func TestBadSourcesAreExplainedWithoutTheToken(t *testing.T) {
	s := testenv.New(t)
	value := s.AddOIDCToken(subject, "any")
	s.Setenv("JSON="+`{"value": "`+value+`"}`, "HUGE="+strings.Repeat("a", 65<<10))
	for _, tc := range []struct {
		spec   string
		kind   token.Kind
		phrase string
	}{
		{value, token.ErrConfig, "env:NAME"},
		{"env:" + value, token.ErrConfig, "env:NAME"},
		{"file:", token.ErrConfig, "file:PATH"},
		{"file:" + value, token.ErrConfig, "cannot read"},
		{"file:" + s.Home, token.ErrConfig, "not a regular file"},
		{"file:" + s.Write("empty", "\n"), token.ErrLogin, "empty"},
		{"env:UNSET", token.ErrLogin, "UNSET"},
		{"env:JSON", token.ErrConfig, "bare token"},
		{"env:HUGE", token.ErrConfig, "64 KiB"},
		{"github", token.ErrLogin, "id-token: write"},
	} {
		_, err := oidc.Load(tc.spec, "any", s.Env)
		s.WantError(err, tc.kind, tc.phrase)
	}
}

func TestGitHubFailures(t *testing.T) {
	for name, tc := range map[string]struct {
		fault fakecloud.Fault
		kind  token.Kind
	}{
		"refused":  {fakecloud.Echo(401), token.ErrLogin},
		"outage":   {fakecloud.Echo(503), token.ErrUnreachable},
		"garbage":  {fakecloud.Garbage(), token.ErrUnreachable},
		"not HTTP": {fakecloud.NotHTTP(), token.ErrUnreachable},
		"hang":     {fakecloud.Hang(), token.ErrUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testenv.New(t)
			s.Setenv(s.AddGitHubJob(subject).Env()...)
			src := load(s, "github", "any")
			s.Break(fakecloud.GitHubIDToken, fakecloud.Status(500).Times(1))
			fetch(s, src)

			s.Break(fakecloud.GitHubIDToken, tc.fault)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			_, err := src.Token(ctx, nil)
			s.WantError(err, tc.kind, "OIDC token")
		})
	}
}
