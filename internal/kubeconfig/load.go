// Package kubeconfig reads kubeconfigs as client-go does, and edits them without
// losing what client-go's own writer would: comments, order, unknown fields.
package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/homedir"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// MaxSize is the size limit of one file. 5,000 EKS clusters take about 12 MiB.
const MaxSize = 32 << 20

// Paths returns the files that client-go would read, in order of precedence:
// explicit if it is given, else those in KUBECONFIG, else ~/.kube/config.
func Paths(explicit string, env environ.Env) ([]string, error) {
	if explicit != "" {
		return []string{explicit}, nil
	}
	if list := env.Get(clientcmd.RecommendedConfigPathEnvVar); list != "" {
		var paths []string
		for _, path := range filepath.SplitList(list) {
			if path != "" && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
		if len(paths) == 0 {
			return nil, token.ErrConfig.Errorf("KUBECONFIG names no file").WithRemedy("unset it, or pass --kubeconfig")
		}
		return paths, nil
	}

	home := env.Home()
	if runtime.GOOS == "windows" && env.Get("HOME") != "" {
		home = homedir.HomeDir() // it chooses among three variables there
	}
	if home == "" {
		return nil, token.ErrConfig.Errorf("there is no home directory to hold a kubeconfig").
			WithRemedy("set KUBECONFIG, or pass --kubeconfig")
	}
	return []string{filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)}, nil
}

// Load merges the files of [Paths] as client-go does: the first to define a name
// wins, relative paths are resolved, and only an explicit file has to exist.
// Each entry's LocationOfOrigin names its file. Errors are of kind
// [token.ErrConfig]; they name the file, give a line where the parser has one,
// and quote no value.
func Load(explicit string, env environ.Env) (*clientcmdapi.Config, error) {
	paths, err := Paths(explicit, env)
	if err != nil {
		return nil, err
	}
	files := make([]*File, len(paths))
	for i, path := range paths {
		if files[i], err = read(path, explicit != ""); err != nil {
			return nil, err
		}
	}
	merged := Merge(files)
	if err := clientcmd.ResolveLocalPaths(merged); err != nil {
		return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("give the kubeconfig's absolute path")
	}
	return merged, nil
}

// Merge combines the files as client-go does: the first to define a name wins.
func Merge(files []*File) *clientcmdapi.Config {
	merged := clientcmdapi.NewConfig()
	for _, f := range slices.Backward(files) {
		config := f.Config
		maps.Copy(merged.Clusters, config.Clusters)
		maps.Copy(merged.AuthInfos, config.AuthInfos)
		maps.Copy(merged.Contexts, config.Contexts)
		maps.Copy(merged.Extensions, config.Extensions)
		if config.CurrentContext != "" {
			merged.CurrentContext = config.CurrentContext
		}
	}
	return merged
}

// A File is a kubeconfig as it was read, with the changes planned for it.
type File struct {
	Path   string // as the user gave it
	Exists bool
	Config *clientcmdapi.Config // before the changes

	target string // absolute, with symbolic links followed
	before []byte
	doc    *yamledit.Document // parsed on demand, as most files of a list need no edit
	after  []byte
	logger *slog.Logger
}

// Parse returns the file that holds data. Its errors are those of [Load].
func Parse(path string, data []byte) (*File, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s", explain(path, safefile.DecodeText(data), err)).
			WithRemedy("correct the file; kubectl cannot read it either")
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	for _, context := range config.Contexts {
		context.LocationOfOrigin = path
	}
	return &File{Path: path, Config: config, before: data}, nil
}

// read treats a missing file as an empty one, unless it is required.
func read(path string, required bool) (*File, error) {
	data, readErr := safefile.Read(path, MaxSize)
	if readErr != nil && (required || !errors.Is(readErr, fs.ErrNotExist)) {
		return nil, readErr
	}
	f, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	f.Exists = readErr == nil
	return f, nil
}

// explain replaces an error of client-go's loader, because some of those quote
// the file: the one for a repeated name prints every token.
func explain(path, text string, loadErr error) string {
	var lists map[string]yaml.Node
	switch err := yaml.Unmarshal([]byte(text), &lists); {
	case strings.HasPrefix(loadErr.Error(), "yaml: "):
		return SyntaxError(path, text, loadErr)
	case err != nil:
		return path + ": not a kubeconfig, which is a mapping with clusters, users and contexts"
	}
	for _, list := range []string{"clusters", "users", "contexts", "extensions"} {
		seen := map[string]bool{}
		for _, node := range lists[list].Content {
			var entry struct{ Name string }
			if node.Decode(&entry) == nil && seen[entry.Name] {
				return fmt.Sprintf("%s:%d: the name %q is used twice in one list", path, node.Line, entry.Name)
			}
			seen[entry.Name] = true
		}
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](loadErr); ok {
		return path + ": " + wrongType.Field + " has a value of the wrong type (a number, or a word such as yes, needs quotes to be text)"
	}
	if _, ok := errors.AsType[base64.CorruptInputError](loadErr); ok {
		return path + ": a field whose name ends in -data is not base64"
	}
	return path + ": not a valid kubeconfig, which has apiVersion v1 and kind Config"
}

// SyntaxError rewords the YAML library's error as "PATH:LINE: CAUSE". Its messages
// that come with a line number are fixed phrases, and so are safe to repeat.
func SyntaxError(path, text string, yamlErr error) string {
	rest, ok := strings.CutPrefix(yamlErr.Error(), "yaml: line ")
	number, cause, _ := strings.Cut(rest, ": ")
	line, err := strconv.Atoi(number)
	switch {
	case strings.HasPrefix(rest, "yaml: unknown anchor"):
		return path + ": an alias (*) has no anchor"
	case !ok || err != nil:
		return path + ": not valid YAML or JSON in UTF-8"
	}
	// The library's parser counts lines from 0, and its scanner from 1.
	for _, expected := range []string{"key", "node content", "'-' indicator", "',' or", "<document start>"} {
		if strings.HasPrefix(cause, "did not find expected "+expected) {
			line++
		}
	}
	lastLine := 1 + strings.Count(strings.TrimRight(text, "\r\n"), "\n")
	return fmt.Sprintf("%s:%d: %s", path, min(line, lastLine), cause)
}
