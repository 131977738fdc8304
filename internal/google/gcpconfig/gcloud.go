package gcpconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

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

	missing  bool // Name was chosen, but there is no such configuration
	env      environ.Env
	settings ini.Settings // by section/name
}

// NewGcloud returns what the variables say. It reads no file.
func NewGcloud(env environ.Env) *Gcloud { return &Gcloud{Dir: gcloudDir(env), env: env} }

// gcloudDir returns gcloud's directory, or "" if the user has no home.
func gcloudDir(env environ.Env) string {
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

// Load puts the active configuration under what the variables say, and under that
// the installation's properties.
func (c *Gcloud) Load(memo *safefile.Memo) (err error) {
	if c.Name, err = c.activeName(memo); err != nil {
		return err
	}
	var path string
	if c.Name != noName {
		path = c.path("configurations", filePrefix+c.Name)
	}
	active, err := ini.Read(memo, path)
	if isBroken(err) {
		return err
	}
	c.missing = err != nil && c.Name != defaultConfiguration && c.Name != noName
	installation, err := ini.Read(memo, installationProperties(c.env))
	if isBroken(err) {
		return err
	}
	return c.read(installation, active)
}

// isBroken reports whether reading a file failed although it exists.
func isBroken(err error) bool { return err != nil && !errors.Is(err, fs.ErrNotExist) }

// missingError describes a configuration that is missing.
func (c *Gcloud) missingError() error {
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

func (c *Gcloud) activeName(memo *safefile.Memo) (string, error) {
	name := c.env.Get(nameVariable)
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

// The properties that select an identity or a server.
const (
	accountProperty        = "core/account"
	tokenFileProperty      = "auth/access_token_file"
	credentialFileProperty = "auth/credential_file_override"
	impersonateProperty    = "auth/impersonate_service_account"
	tokenHostProperty      = "auth/token_host"
	universeProperty       = "core/universe_domain"
	overrideOf             = "api_endpoint_overrides/" // and a service's name
)

// Get returns a property such as "core/project", or "".
func (c *Gcloud) Get(name string) string {
	value, _ := c.lookup(name)
	return value
}

// lookup also returns the variable, or the file and line, that sets the property.
func (c *Gcloud) lookup(name string) (value, from string) {
	// Even an empty variable hides the files: that is how a setting is turned off.
	variable := "CLOUDSDK_" + strings.ToUpper(strings.Replace(name, "/", "_", 1))
	if value, ok := c.env.Lookup(variable); ok {
		return strings.TrimSpace(value), variable
	}
	s := c.settings.Get(name)
	if name == "proxy/password" { // quotes and # are part of it
		s.Text = s.Raw
	}
	// gcloud escapes % for Python's configparser.
	return strings.ReplaceAll(s.Text, "%%", "%"), s.Where()
}

// is reports whether a property is set, and gcloud would read it as want.
func (c *Gcloud) is(name string, want bool) bool {
	value := strings.ToLower(c.Get(name))
	return value != "" && slices.Contains([]string{"1", "true", "on", "yes", "y"}, value) == want
}

// read takes the sections that affect signing in and finding a cluster from files, of
// which the last wins. It then checks the properties that go in a path, a URL or a header.
func (c *Gcloud) read(files ...*ini.File) error {
	c.settings = ini.Settings{}
	for _, file := range files {
		for _, section := range []string{"core", "auth", "context_aware", "api_endpoint_overrides", "billing", "compute", "proxy"} {
			settings, err := file.Lookup(section, strings.EqualFold)
			if err != nil {
				return err
			}
			for name, s := range settings {
				c.settings[section+"/"+name] = s
			}
		}
	}
	return cmp.Or(
		c.check(isAccount, accountProperty),
		c.check(isChain, impersonateProperty),
		c.check(httpx.IsURL, tokenHostProperty, overrideOf+"iamcredentials", overrideOf+"sts", overrideOf+"container"),
		c.check(gcpapi.IsWord, universeProperty, "billing/quota_project"),
	)
}

func (c *Gcloud) check(valid func(string) bool, names ...string) error {
	for _, name := range names {
		if value, from := c.lookup(name); value != "" && !valid(value) {
			return token.ErrConfig.Errorf("%s: the value of %s is malformed", from, name).
				WithRemedy("correct it there, or run: gcloud config set %s VALUE", name)
		}
	}
	return nil
}

func isChain(text string) bool {
	return !slices.ContainsFunc(trimEach(strings.Split(text, ",")), func(name string) bool { return !isServiceAccount(name) })
}

func trimEach(items []string) (trimmed []string) {
	for _, item := range items {
		trimmed = append(trimmed, strings.TrimSpace(item))
	}
	return trimmed
}

// HTTPClient returns a client that follows gcloud's CA settings, and its proxy
// settings or else those of env.
func (c *Gcloud) HTTPClient(env environ.Env) (*http.Client, error) {
	kind, host, port := c.Get("proxy/type"), c.Get("proxy/address"), c.Get("proxy/port")
	if kind != "" && host != "" && port != "" {
		proxy := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
		if strings.HasPrefix(strings.ToLower(kind), "socks") {
			proxy.Scheme = "socks5"
		}
		if user := c.Get("proxy/username"); user != "" {
			proxy.User = url.UserPassword(user, c.Get("proxy/password"))
		}
		env = env.With("HTTPS_PROXY="+proxy.String(), "HTTP_PROXY="+proxy.String())
	}
	return httpx.NewClient(env, env.ExpandHome(c.Get("core/custom_ca_certs_file")), env.Get("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
}
