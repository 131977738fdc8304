package gke

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/metadata"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const accessTokenVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"

// findGcloudOrADC follows gcloud's order.
func (id *identity) findGcloudOrADC(cfg *Config) error {
	g := id.gcloud
	id.login = LoginGcloud
	if len(id.impersonate) == 0 {
		id.impersonate = g.Impersonate.List()
	}
	switch {
	case id.env.Get(accessTokenVariable) != "":
		id.reason = "that variable comes before every other login"
		return id.useAccessToken(accessTokenVariable, id.env.Get(accessTokenVariable))
	case g.AccessTokenFile.Value != "":
		id.reason = "auth/access_token_file is set by " + g.AccessTokenFile.From
		return id.readNamed(g.AccessTokenFile.From, g.AccessTokenFile.Value, id.readAccessToken)
	case g.CredentialFile.Value != "":
		id.reason = "auth/credential_file_override is set by " + g.CredentialFile.From
		return id.readNamed(g.CredentialFile.From, g.CredentialFile.Value, id.readFile)
	case cfg.Account != "":
		id.reason = "that account was asked for"
		return id.useAccount(cfg.Account)
	case g.Account.Value != "":
		id.reason = "core/account is set by " + g.Account.From
		return id.useAccount(g.Account.Value)
	case g.Missing:
		return g.MissingError()
	case cfg.Login == LoginAuto:
		return id.findADC("gcloud has no active account and ")
	default:
		id.reason = "gcloud has no active account"
		return id.useMetadata(id.gcloudMetadata())
	}
}

func (id *identity) readAccessToken(path string) error {
	text, err := textfile.Read(path, api.MaxToken)
	if err != nil {
		return err
	}
	return id.useAccessToken(path, text)
}

func (id *identity) useAccessToken(from, text string) error {
	id.method, id.accessToken, id.source = byAccessToken, strings.TrimSpace(text), "the access token in "+from
	if !api.IsWord(id.accessToken) || len(id.accessToken) > api.MaxToken {
		return token.ErrConfig.Errorf("%s does not hold an access token, which is one word of at most 32 KiB", from).
			WithRemedy("put there only what this prints: gcloud auth print-access-token")
	}
	return nil
}

func (id *identity) useAccount(account string) error {
	id.account = account
	err := fs.ErrNotExist
	if path := id.gcloud.LoginFile(account); path != "" {
		err = id.readFile(path)
	}
	id.source = "gcloud's login for " + account
	if err == nil {
		return nil
	}
	// The file is only a copy. The login itself may be in gcloud's database, or be
	// the machine's account.
	id.method, id.metadata = byAccountName, id.gcloudMetadata()
	switch {
	case id.gcloud.HasDatabase():
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return token.ErrConfig.Errorf("%w", err).WithRemedy("%s", id.loginRemedy())
	case id.metadata.Host == "":
		return id.noLogin()
	}
	return nil
}

func (id *identity) gcloudMetadata() metadata.Server {
	if id.gcloud.CheckMetadata.Is(false) {
		return metadata.Server{}
	}
	return metadata.Find(id.env)
}
