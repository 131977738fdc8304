package gcpconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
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

// gcloudFromEnv returns what the CLOUDSDK variables alone say. It reads no file.
func gcloudFromEnv(env environ.Env) (*Gcloud, error) {
	c := &Gcloud{Dir: GcloudDir(env)}
	return c, c.read(env, nil)
}

// LoadGcloud returns what the variables say, over the active configuration, over the
// installation's properties.
func LoadGcloud(memo *safefile.Memo, env environ.Env) (*Gcloud, error) {
	c := &Gcloud{Dir: GcloudDir(env)}
	var err error
	if c.Name, err = activeName(memo, env, c.Dir); err != nil {
		return nil, err
	}
	active, err := readIfPresent(memo, c.path())
	if err != nil {
		return nil, err
	}
	c.Missing = active == nil && c.Name != defaultConfiguration && c.Name != noName
	installation, err := readIfPresent(memo, installationProperties(env))
	if err != nil {
		return nil, err
	}
	return c, c.read(env, []*ini.File{active, installation})
}

// MissingError describes a configuration that is [Gcloud.Missing].
func (c *Gcloud) MissingError() error {
	var names []string
	entries, _ := os.ReadDir(filepath.Join(c.Dir, "configurations"))
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), filePrefix); ok && validName(name) {
			names = append(names, name)
		}
	}
	return token.ErrConfig.Errorf("gcloud has no configuration %q (it has: %s)", c.Name, cmp.Or(strings.Join(names, ", "), "none")).
		WithRemedy("correct %s, or run: gcloud config configurations activate NAME", nameVariable)
}

func (c *Gcloud) path() string {
	if c.Dir == "" || c.Name == noName {
		return ""
	}
	return filepath.Join(c.Dir, "configurations", filePrefix+c.Name)
}

func activeName(memo *safefile.Memo, env environ.Env, dir string) (string, error) {
	name := env.Get(nameVariable)
	if name == "" && dir != "" {
		text, err := memo.ReadText(filepath.Join(dir, "active_config"), maxNameFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return ""
	}
	root := filepath.Dir(filepath.Dir(program))
	if !exists(filepath.Join(root, ".install")) {
		return ""
	}
	return filepath.Join(root, "properties")
}

func readIfPresent(memo *safefile.Memo, path string) (*ini.File, error) {
	if path == "" {
		return nil, nil
	}
	file, err := ini.Read(memo, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
