package gcpconfig

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const accessTokenVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"

// findGcloud tries gcloud's sources in gcloud's order. If none is set, LoginAuto
// goes on to Application Default Credentials.
func (s *Resolved) findGcloud() error {
	g := s.Gcloud
	s.Login = LoginGcloud
	if len(s.Impersonate) == 0 {
		s.Impersonate = g.Impersonate.List()
	}
	switch {
	case s.Env.Get(accessTokenVariable) != "":
		s.Reason = "that variable comes before every other login"
		return s.useAccessToken(accessTokenVariable, s.Env.Get(accessTokenVariable))
	case g.AccessTokenFile.Value != "":
		s.Reason = "auth/access_token_file is set by " + g.AccessTokenFile.From
		return s.readSetting(g.AccessTokenFile.From, g.AccessTokenFile.Value, s.useAccessTokenFile)
	case g.CredentialFile.Value != "":
		s.Reason = "auth/credential_file_override is set by " + g.CredentialFile.From
		return s.readSetting(g.CredentialFile.From, g.CredentialFile.Value, s.useFile)
	case s.Config.Account != "":
		s.Reason = "that account was asked for"
		return s.useAccount(s.Config.Account)
	case g.Account.Value != "":
		s.Reason = "core/account is set by " + g.Account.From
		return s.useAccount(g.Account.Value)
	case g.Missing:
		return g.MissingError()
	case s.Config.Login == LoginAuto:
		s.Login = LoginADC
		return s.findADC("gcloud has no active account and ")
	default:
		s.Reason = "gcloud has no active account"
		return s.useMachine()
	}
}

func (s *Resolved) useAccessTokenFile(path string) error {
	text, err := s.memo.ReadText(path, gcpapi.MaxToken)
	if err != nil {
		return err
	}
	return s.useAccessToken(path, text)
}

func (s *Resolved) useAccessToken(from, text string) error {
	text = strings.TrimSpace(text)
	if !gcpapi.IsWord(text) || len(text) > gcpapi.MaxToken {
		return token.ErrConfig.Errorf("%s does not hold an access token, which is one word of at most 32 KiB", from).
			WithRemedy("put there only what this prints: gcloud auth print-access-token")
	}
	s.Root, s.Description = AccessToken(text), "the access token in "+from
	return nil
}

func (s *Resolved) useAccount(account string) error {
	err := fs.ErrNotExist
	if path := s.Gcloud.LoginFile(account); path != "" {
		err = s.useFile(path)
	}
	s.Account, s.Description = account, "gcloud's login for "+account
	if err == nil {
		return nil
	}
	server := s.Metadata()
	s.Root = AccountWithoutFile{server}
	switch {
	case s.Gcloud.HasDatabase():
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return token.ErrConfig.Errorf("%w", err).WithRemedy("%s", s.LoginRemedy())
	case server.Host == "":
		return s.LoginErrorf("gcloud has no login for %s", account)
	}
	return nil
}

func (s *Resolved) whyGcloudIsNeeded() string {
	base, isGcloud := s.File().Base(), s.Login == LoginGcloud
	switch {
	case s.IsPlainAccessToken():
		return ""
	case s.Universe() != DefaultUniverse:
		return "belongs to the universe " + s.Universe()
	case base.SubjectKind() == SubjectCertificate, isGcloud && s.Gcloud.ClientCertificate.Is(true):
		return "needs a client certificate"
	case isGcloud && base.SubjectKind() == SubjectExecutable && base.Subject.Executable.InteractiveTimeoutMillis != 0:
		return "runs an interactive program"
	case isGcloud && base.LacksWorkforceClient():
		return "names no project to bill, so it needs gcloud's own OAuth client"
	}
	return ""
}
