package gcpconfig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	nameVariable         = "CLOUDSDK_ACTIVE_CONFIG_NAME"
	defaultConfiguration = "default"
	noName               = "NONE" // gcloud's name for using no configuration
	filePrefix           = "config_"
	maxNameFile          = 4 << 10
)

// A Gcloud is what gcloud's variables and files say at one moment.
type Gcloud struct {
	Dir  string // gcloud's directory, or "" if there is no home
	Name string // of the active configuration
	Properties

	// Missing means that Name was chosen, but there is no such configuration.
	Missing bool
}

// GcloudDir returns gcloud's directory, or "" if the user has no home.
func GcloudDir(env environ.Env) string {
	if dir := env.Get("CLOUDSDK_CONFIG"); dir != "" {
		return env.ExpandHome(dir)
	}
	if runtime.GOOS == "windows" && env.Get("APPDATA") != "" {
		return filepath.Join(env.Get("APPDATA"), "gcloud")
	}
	if env.Home() == "" {
		return ""
	}
	return filepath.Join(env.Home(), ".config", "gcloud")
}

// path returns that of a file in gcloud's directory, or "" if it has none.
func (c *Gcloud) path(names ...string) string {
	if c.Dir == "" {
		return ""
	}
	return filepath.Join(c.Dir, filepath.Join(names...))
}

// LoadGcloud returns what the variables say, over the active configuration, over the
// installation's properties.
func LoadGcloud(memo *safefile.Memo, env environ.Env) (_ *Gcloud, err error) {
	c := &Gcloud{Dir: GcloudDir(env)}
	if c.Name, err = c.activeName(memo, env); err != nil {
		return nil, err
	}
	var path string
	if c.Name != noName {
		path = c.path("configurations", filePrefix+c.Name)
	}
	active, err := ini.Read(memo, path)
	if isBroken(err) {
		return nil, err
	}
	c.Missing = err != nil && c.Name != defaultConfiguration && c.Name != noName
	installation, err := ini.Read(memo, installationProperties(env))
	if isBroken(err) {
		return nil, err
	}
	return c, c.read(env, active, installation)
}

// isBroken reports whether reading a file failed although it exists.
func isBroken(err error) bool { return err != nil && !errors.Is(err, fs.ErrNotExist) }

// MissingError describes a configuration that is [Gcloud.Missing].
func (c *Gcloud) MissingError() error {
	var names []string
	entries, _ := os.ReadDir(c.path("configurations"))
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), filePrefix); ok && validName(name) {
			names = append(names, name)
		}
	}
	return token.ErrConfig.Errorf("gcloud has no configuration %q (it has: %s)", c.Name, cmp.Or(strings.Join(names, ", "), "none")).
		WithRemedy("correct %s, or run: gcloud config configurations activate NAME", nameVariable)
}

func (c *Gcloud) activeName(memo *safefile.Memo, env environ.Env) (string, error) {
	name := env.Get(nameVariable)
	if name == "" {
		text, err := memo.ReadText(c.path("active_config"), maxNameFile)
		if isBroken(err) {
			return "", err
		}
		if validName(strings.TrimSpace(text)) { // gcloud deletes the file otherwise
			name = text
		}
	}
	if name = cmp.Or(strings.TrimSpace(name), defaultConfiguration); !validName(name) {
		return "", token.ErrConfig.Errorf("%s does not hold the name of a gcloud configuration", nameVariable).
			WithRemedy("use a name from: gcloud config configurations list")
	}
	return name, nil
}

func validName(name string) bool {
	return name == noName || name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// installationProperties returns the file that `gcloud config set --installation`
// writes, or "" if no installation is on PATH.
func installationProperties(env environ.Env) string {
	program, err := child.LookPath(env, "gcloud")
	if err != nil {
		return ""
	}
	program, err = filepath.EvalSymlinks(program)
	root := filepath.Dir(filepath.Dir(program))
	if err != nil || !exists(filepath.Join(root, ".install")) {
		return ""
	}
	return filepath.Join(root, "properties")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

const loginsDir = "legacy_credentials"

// IsAccount reports whether name could be one of gcloud's accounts: an email
// address, or a federated principal's URL. The path of its login is then inside
// gcloud's directory.
func IsAccount(name string) bool {
	parts := strings.FieldsFunc(directoryName(name), func(r rune) bool { return r == '/' || r == '\\' })
	isParent := func(part string) bool { return strings.TrimRight(part, " ") == ".." } // Windows ignores the spaces
	return IsAccountName(name) && name[0] != '-' && !slices.ContainsFunc(parts, isParent)
}

// LoginFile returns the path of the copy of an account's login that gcloud keeps
// beside its database, or "" if it has no directory.
func (c *Gcloud) LoginFile(account string) string {
	return c.path(loginsDir, directoryName(account), "adc.json")
}

func directoryName(account string) string { return strings.ReplaceAll(account, ":", "") }

// HasDatabase reports whether gcloud could hold a login that has no file.
func (c *Gcloud) HasDatabase() bool { return exists(c.path("credentials.db")) }

// ADCFile returns the path that `gcloud auth application-default login` writes,
// or "" if gcloud has no directory.
func (c *Gcloud) ADCFile() string { return c.path("application_default_credentials.json") }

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
	isBare := c.CredentialFile.Value != "" && len(impersonate) == 0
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
