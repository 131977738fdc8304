// Package kubeconfig reads kubeconfigs as client-go does, and edits them without
// losing what client-go's own writer would: comments, order, unknown fields.
package kubeconfig

import (
	"maps"
	"path/filepath"
	"runtime"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/homedir"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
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
