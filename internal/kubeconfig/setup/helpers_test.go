package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

const self = string(execentry.Self)

// fixture reads a test file, with the line endings that it has in git.
func fixture(t testing.TB, name string) string {
	return strings.ReplaceAll(check.ReadFile(t, filepath.Join("testdata", name)), "\r\n", "\n")
}

func editorOf(t testing.TB, text string) kubeconfig.Editor {
	return kubeconfig.Editor{Path: check.TempFile(t, "config", text)}
}

func load(t testing.TB, e kubeconfig.Editor) *clientcmdapi.Config {
	t.Helper()
	config, err := kubeconfig.Load(e.Path, e.Env)
	check.NoError(t, err)
	return config
}

func convert(t testing.TB, e kubeconfig.Editor) Conversion {
	t.Helper()
	report, err := Convert(t.Context(), e, convertOptions())
	check.NoError(t, err)
	return report
}

func revert(t testing.TB, e kubeconfig.Editor) Conversion {
	t.Helper()
	report, err := Revert(t.Context(), e, nil, false)
	check.NoError(t, err)
	return report
}

func newEntry(name string) Entry {
	inv, _ := entry.Parse(execentry.Self, []string{"eks", "--cluster-name", name}, nil)
	return Entry{
		Cluster: name, User: name, Context: name, address: address{Server: "https://" + name + ".example.com", caData: []byte("ca")},
		inv: inv, found: cloud.Cluster{EndpointNamed: true}, request: request{command: Command{self, self}, named: true, setsIdentity: true},
	}
}

func withBastion(e Entry) Entry {
	e.inv.Common.Tunnel.Bastion = "dev@bastion.example.com"
	e.typed = flagsOf(e.inv.Common.Args())
	return e
}

func lowestPort(_ execentry.Tunnel, taken []string) (string, error) {
	for port := 20000; ; port++ {
		if url := fmt.Sprintf("http://127.0.0.1:%d", port); !slices.Contains(taken, url) {
			return url, nil
		}
	}
}

func tryAdd(t testing.TB, e kubeconfig.Editor, entries ...Entry) (Addition, error) {
	return Writer{e, lowestPort}.Add(t.Context(), Found{Entries: entries}, false)
}

func replacing(e Entry) Entry {
	e.replace = true
	return e
}

func add(t testing.TB, e kubeconfig.Editor, entries ...Entry) Addition {
	t.Helper()
	report, err := tryAdd(t, e, entries...)
	check.NoError(t, err)
	return report
}

func listOf(paths ...string) environ.Env {
	return environ.Env{"KUBECONFIG=" + strings.Join(paths, string(os.PathListSeparator))}
}

func convertOptions(only ...string) ConvertOptions {
	return ConvertOptions{Command: Command{Name: self}, Only: only}
}
