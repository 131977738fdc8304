package gcpconfig

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A UserLogin is a person's login that gcloud can start in a browser.
type UserLogin struct {
	ADC     bool   // Application Default Credentials, not gcloud's own login
	Account string // of gcloud's own login, or "" if it has none yet
}

// UserLogin returns the login that would replace the credentials, or supply them
// if there are none. There is none for a key, a token, federation, or a file that
// gcloud does not write.
func (s *Resolved) UserLogin() (_ UserLogin, ok bool) {
	file := &s.File
	if file.Name != "" && file.Type != TypeUser || s.Gcloud.Dir == "" {
		return UserLogin{}, false
	}
	if s.Account != "" {
		isPerson := !strings.HasSuffix(s.Account, ".gserviceaccount.com") && !strings.HasPrefix(s.Account, "principal:")
		return UserLogin{Account: s.Account}, isPerson && isAccount(s.Account)
	}
	if s.Machine != nil {
		return UserLogin{ADC: s.Config.Login.isForApplications()}, true
	}
	return UserLogin{ADC: true}, file.Name == s.Gcloud.adcFile()
}

// Command returns gcloud's command for an action, which is "login" or "revoke".
func (l UserLogin) Command(action string) []string {
	switch {
	case l.ADC:
		return []string{"gcloud", "auth", "application-default", action}
	case l.Account != "":
		return []string{"gcloud", "auth", action, l.Account}
	}
	return []string{"gcloud", "auth", action}
}

// Remedy gives the commands that start the login.
func (l UserLogin) Remedy() string {
	flag := "--source gcloud"
	if l.ADC {
		flag = "--source adc"
	} else if l.Account != "" {
		flag = shellword.Join("--account", l.Account)
	}
	return "run: kube-cloud-auth login " + flag + "; or run: " + shellword.Join(l.Command("login")...)
}

// LoginFile returns the file in which gcloud saves a login.
func (s *Resolved) LoginFile(l UserLogin) string {
	if l.ADC {
		return s.Gcloud.adcFile()
	}
	return s.Gcloud.LoginFile(l.Account)
}

// NoCredentialsError reports that no source is set and no metadata server helps.
func (s *Resolved) NoCredentialsError(metadataState string) error {
	err := token.ErrLogin.Errorf("no Google credentials: %s, and %s", s.Reason, metadataState).
		WithRemedy("%s", UserLogin{ADC: s.Config.Login.isForApplications()}.Remedy())
	if oidc.InGitHubJob(s.Env) {
		return err.WithRemedy("to sign in as this job, use Config.OIDC=github Config.WorkloadIdentityProvider=NAME")
	}
	return err
}

// LoginErrorf returns a [token.ErrLogin] with the [Resolved.LoginRemedy].
func (s *Resolved) LoginErrorf(format string, args ...any) error {
	var id string
	// Which login to start is for the user to choose, if none has been chosen yet.
	if login, ok := s.UserLogin(); ok && (s.Account != "" || s.File.Name != "") {
		id = s.LoginFile(login)
	}
	return remedy.NeedsLogin(token.ErrLogin.Errorf(format, args...).WithRemedy("%s", s.LoginRemedy()), id)
}

// LoginRemedy says how to replace the credentials.
func (s *Resolved) LoginRemedy() string {
	if login, ok := s.UserLogin(); ok {
		return login.Remedy()
	}
	file := &s.File
	switch {
	case s.AccessToken != "":
		return "replace " + s.Description + " with a fresh one, or remove it"
	case s.Account != "" && file.SubjectKind() != "":
		return "get a fresh subject token for " + file.Base().Audience + ", or run: gcloud auth login --cred-file=FILE"
	case strings.HasSuffix(s.Account, ".gserviceaccount.com"):
		return "run: gcloud auth activate-service-account " + shellword.Join(s.Account) + " --key-file=KEY_FILE"
	case strings.HasPrefix(s.Account, "principal:"):
		return "run: gcloud auth login --login-config=LOGIN_CONFIG_FILE"
	case s.Login == "":
		return "supply new credentials"
	case s.Account != "" || file.Name == "":
		return "run: " + shellword.Join(UserLogin{Account: s.Account}.Command("login")...)
	case file.Base().RefreshToken == "":
		return "replace " + file.Name + " with working credentials"
	}
	command := "run: gcloud auth application-default login"
	if target := file.Target(); target != "" {
		command += " --impersonate-service-account=" + shellword.Join(target)
	}
	if file.Name != s.Gcloud.adcFile() {
		command += ", and copy the file that it writes to " + file.Name
	}
	return command
}

// TokenRejected is the error for an API that does not accept the token at all.
func (s *Resolved) TokenRejected(denial error) error {
	return s.LoginErrorf("Google does not accept %s: %w", s.Description, denial)
}

const loginsDir = "legacy_credentials"

// isAccount reports whether name could be one of gcloud's accounts: an email
// address, or a federated principal's URL. The path of its login is then inside
// gcloud's directory.
func isAccount(name string) bool {
	parts := strings.FieldsFunc(directoryName(name), func(r rune) bool { return r == '/' || r == '\\' })
	isParent := func(part string) bool { return strings.TrimRight(part, " ") == ".." } // Windows ignores the spaces
	return isAccountName(name) && name[0] != '-' && !slices.ContainsFunc(parts, isParent)
}

// LoginFile returns the path of the copy of an account's login that gcloud keeps
// beside its database, or "" if it has no directory.
func (c *Gcloud) LoginFile(account string) string {
	return c.path(loginsDir, directoryName(account), "adc.json")
}

func directoryName(account string) string { return strings.ReplaceAll(account, ":", "") }

// HasDatabase reports whether gcloud could hold a login that has no file.
func (c *Gcloud) HasDatabase() bool { return exists(c.path("credentials.db")) }

// adcFile returns the path that `gcloud auth application-default login` writes,
// or "" if gcloud has no directory.
func (c *Gcloud) adcFile() string { return c.path("application_default_credentials.json") }

// Accounts returns the email addresses that gcloud has a login file for.
func (c *Gcloud) Accounts() (accounts []string) {
	entries, _ := os.ReadDir(c.path(loginsDir)) // it is missing before the first login
	for _, entry := range entries {
		if strings.Contains(entry.Name(), "@") {
			accounts = append(accounts, entry.Name())
		}
	}
	return accounts
}

// gcloud replaces a token that has less than 5 minutes left.
const printedLifetime = 5 * 60 // seconds

// GcloudToken has gcloud print a token. With force, it is not from gcloud's own cache.
func (s *Resolved) GcloudToken(ctx context.Context, h token.Helpers, impersonate []string, force bool) (*oauth2.Token, error) {
	c, env := s.Gcloud, s.Env
	argv := []string{"gcloud", "config", "config-helper", "--format=json"}
	if force {
		argv = append(argv, "--force-auth-refresh")
	}
	// With a credentials file, config-helper would save it as the login of the
	// active account. The other command changes nothing, but gives no expiry.
	isBare := c.Get(credentialFileProperty) != "" && len(impersonate) == 0
	if isBare {
		argv = []string{"gcloud", "auth", "print-access-token"}
	}
	// Everything that selects the identity is pinned, in case the files have
	// changed since they were read. Variables, unlike arguments, are safe from
	// the batch file that gcloud is on Windows.
	env = env.With(
		"CLOUDSDK_CONFIG="+c.Dir,
		nameVariable+"="+c.Name,
		"CLOUDSDK_AUTH_ACCESS_TOKEN_FILE="+env.ExpandHome(c.Get(tokenFileProperty)),
		"CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE="+env.ExpandHome(c.Get(credentialFileProperty)),
		"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT="+strings.Join(impersonate, ","),
	)
	if s.Account != "" { // an empty one would hide the machine's account
		env = env.With("CLOUDSDK_CORE_ACCOUNT=" + s.Account)
	}
	if s.Config.Project != "" {
		env = env.With("CLOUDSDK_CORE_PROJECT=" + s.Config.Project)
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
