package kubeconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
)

const self = string(execentry.Self)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// fixture undoes what a checkout on Windows may have done to a file's line ends.
func fixture(t testing.TB, name string) string {
	return strings.ReplaceAll(read(t, filepath.Join("testdata", name)), "\r\n", "\n")
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func editorOf(t testing.TB, text string) Editor {
	return Editor{Path: write(t, filepath.Join(t.TempDir(), "config"), text)}
}

func load(t testing.TB, e Editor) *clientcmdapi.Config {
	t.Helper()
	config, err := Load(e.Path, e.Env)
	check(t, err)
	return config
}

func convert(t testing.TB, e Editor) Conversion {
	t.Helper()
	report, err := e.Convert(t.Context(), self, nil)
	check(t, err)
	return report
}

func revert(t testing.TB, e Editor) Conversion {
	t.Helper()
	report, err := e.Revert(t.Context(), nil)
	check(t, err)
	return report
}

func entry(name string) Entry {
	return Entry{
		Cluster: name, User: name, Context: name, Server: "https://" + name + ".example.com", CAData: []byte("ca"), Command: self,
		Invocation: execentry.Invocation{Cloud: execentry.CloudEKS, EKS: execentry.EKS{Cluster: name}},
	}
}

func withBastion(e Entry) Entry {
	e.Invocation.Common.Tunnel.Bastion = "dev@bastion.example.com"
	return e
}

func lowestPort(_ execentry.Tunnel, taken []string) (string, error) {
	for port := 20000; ; port++ {
		if url := fmt.Sprintf("http://127.0.0.1:%d", port); !slices.Contains(taken, url) {
			return url, nil
		}
	}
}

func add(t testing.TB, e Editor, entries ...Entry) Addition {
	t.Helper()
	report, err := e.Add(t.Context(), entries, true, lowestPort)
	check(t, err)
	return report
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error %q lacks %q", err, text)
		}
	}
}

func wantText(t testing.TB, path, want string) {
	t.Helper()
	if got := read(t, path); got != want {
		t.Errorf("%s holds:\n%s\nwant:\n%s", path, got, want)
	}
}
