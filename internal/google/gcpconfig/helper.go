package gcpconfig

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A GcloudToken says whose token gcloud is to print.
type GcloudToken struct {
	Account     string
	Project     string
	Impersonate []string
	Force       bool // do not take the token from gcloud's own cache
}

// gcloud replaces a token that has less than 5 minutes left.
const printedLifetime = 5 * 60 // seconds

// Token has gcloud print a token.
func (c *Gcloud) Token(ctx context.Context, h token.Helpers, env environ.Env, r GcloudToken) (*oauth2.Token, error) {
	argv := []string{"gcloud", "config", "config-helper", "--format=json"}
	if r.Force {
		argv = append(argv, "--force-auth-refresh")
	}
	// With a credentials file, config-helper would save it as the login of the
	// active account. The other command changes nothing, but gives no expiry.
	isBare := c.CredentialFile.Value != "" && len(r.Impersonate) == 0
	if isBare {
		argv = []string{"gcloud", "auth", "print-access-token"}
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
	started := httpx.BeforeSending()
	output, err := child.Output(ctx, h, env, argv)
	if err != nil {
		return nil, err
	}
	if !isBare {
		return parseHelperOutput(output)
	}
	t := &oauth2.Token{AccessToken: strings.TrimSpace(string(output)), Expiry: started.ExpiresIn(printedLifetime)}
	if !gcpapi.IsValidToken(t) {
		return nil, token.ErrConfig.Errorf("gcloud did not print a token").WithRemedy("check what this prints: gcloud auth print-access-token")
	}
	return t, nil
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
