// Package oidc gets a CI job's OIDC token, which either cloud can exchange for
// credentials.
package oidc

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// maxToken is far above the 20,000 characters that AWS accepts.
const maxToken = 64 << 10

// A Source is one reading of a job's variables or token file. Load a new one
// for each renewal. It describes itself without a secret.
type Source interface {
	// Token returns the OIDC token. Only GitHub's source uses the network, through
	// client if that is not nil, and it gets a new token on each call.
	Token(ctx context.Context, client *http.Client) (string, error)

	// Key is the same for all of one job's commands, and differs between jobs.
	Key() token.Key

	String() string
}

// Check returns an error unless spec is github, env:NAME or file:PATH. No error
// of this package quotes a bad spec, which may be the token itself.
func Check(spec string) error {
	switch kind, arg, _ := strings.Cut(spec, ":"); {
	case spec == "github", kind == "file" && arg != "", kind == "env" && isVariableName(arg):
		return nil
	}
	return token.ErrConfig.Errorf("the OIDC source is not github, env:NAME or file:PATH").
		WithRemedy("say where the token is, as in env:ID_TOKEN; do not give the token itself")
}

func isVariableName(name string) bool {
	const digits = "0123456789"
	const letters = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.IndexAny(name, letters) == 0 && strings.Trim(name, letters+digits) == ""
}

// Load reads the source that spec names, without the network. Only GitHub can be
// asked for an audience: any other token has one already.
func Load(spec, audience string, env environ.Env) (Source, error) {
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

func loadFile(path string) (Source, error) {
	if _, err := os.Stat(path); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, token.ErrConfig.Errorf("cannot read the OIDC token's file: %w", err).
			WithRemedy("check the path after file:, and that the job writes the token first")
	}
	text, err := safefile.ReadText(path, maxToken)
	if err != nil {
		return nil, err
	}
	return newFixed(text, "the OIDC token in "+path)
}

// fixed is a token that the job was given.
type fixed struct{ value, name string }

func newFixed(value, name string) (Source, error) {
	switch value = strings.TrimSpace(value); {
	case value == "":
		return nil, token.ErrLogin.Errorf("%s is missing or empty", name).
			WithRemedy("have the job put its token there; GitLab does so with id_tokens")
	case len(value) > maxToken:
		return nil, token.ErrConfig.Errorf("%s is larger than the limit of %s", name, safefile.FormatSize(maxToken)).
			WithRemedy("check that it is the input you meant")
	case strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }):
		return nil, token.ErrConfig.Errorf("%s contains a space, a quote or a character that is not ASCII", name).
			WithRemedy("give the bare token, on one line")
	}
	return fixed{value, name}, nil
}

func (f fixed) Token(context.Context, *http.Client) (string, error) { return f.value, nil }
func (f fixed) Key() token.Key                                      { return token.NewKey("oidc/token", f.value) }
func (f fixed) String() string                                      { return f.name }

// WithAbsolutePath returns a spec that means the same in any directory.
func WithAbsolutePath(spec string, env environ.Env) string {
	if path, ok := strings.CutPrefix(spec, "file:"); ok {
		return "file:" + env.Abs(path)
	}
	return spec
}
