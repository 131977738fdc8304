package gcloud

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Request says whose token gcloud is to print.
type Request struct {
	Account     string
	Project     string
	Impersonate []string
	Force       bool // do not take the token from gcloud's own cache
}

// Token runs `gcloud config config-helper`.
func (c *Config) Token(ctx context.Context, h token.Helpers, env environ.Env, r Request) (*oauth2.Token, error) {
	argv := []string{"gcloud", "config", "config-helper", "--format=json"}
	if r.Force {
		argv = append(argv, "--force-auth-refresh")
	}
	// Everything that selects the identity is pinned, in case the files have
	// changed since they were read. Variables, unlike arguments, are safe from
	// the batch file that gcloud is on Windows.
	env = env.With(
		"CLOUDSDK_CONFIG="+c.Dir,
		nameVariable+"="+c.Name,
		"CLOUDSDK_AUTH_ACCESS_TOKEN_FILE="+env.ExpandHome(c.AccessTokenFile.Value),
		"CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE="+env.ExpandHome(c.CredentialFile.Value),
		"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT="+strings.Join(r.Impersonate, ","),
	)
	if r.Account != "" { // an empty one would hide the machine's account
		env = env.With("CLOUDSDK_CORE_ACCOUNT=" + r.Account)
	}
	if r.Project != "" {
		env = env.With("CLOUDSDK_CORE_PROJECT=" + r.Project)
	}
	output, err := child.Output(ctx, h, env, argv)
	if err != nil {
		return nil, err
	}
	return parseHelperOutput(output)
}

func parseHelperOutput(output []byte) (*oauth2.Token, error) {
	var printed struct {
		Credential struct {
			AccessToken string    `json:"access_token"`
			Expiry      time.Time `json:"token_expiry"`
		} `json:"credential"`
	}
	err := json.Unmarshal(output, &printed)
	t := &oauth2.Token{AccessToken: printed.Credential.AccessToken, Expiry: printed.Credential.Expiry}
	if err != nil || !gcpapi.IsValidToken(t) {
		return nil, token.ErrConfig.Errorf("gcloud did not print a token and its expiry").
			WithRemedy("check what this prints: gcloud config config-helper --format=json")
	}
	return t, nil
}
