package kubeconfig

import (
	"os"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

const sample = `# mine
clusters:
- name: prod
  cluster: {server: "https://prod.example.com", certificate-authority: certs/prod.crt}
contexts:
- name: prod
  context: {cluster: prod, user: static}
users:
- name: static
  user: {token: second}
current-context: prod
`

func editorOf(t testing.TB, text string) Editor {
	return Editor{Path: check.TempFile(t, "config", text)}
}

func listOf(paths ...string) environ.Env {
	return environ.Env{"KUBECONFIG=" + strings.Join(paths, string(os.PathListSeparator))}
}

func load(t testing.TB, e Editor) *clientcmdapi.Config {
	t.Helper()
	config, err := Load(e.Path, e.Env)
	check.NoError(t, err)
	return config
}

// switchContext is a plan that makes "new" the current context of the first file.
func switchContext(files []*File) error {
	doc, err := files[0].Document()
	if err != nil {
		return err
	}
	return doc.Apply(doc.Root().Merge(yamledit.Map{{Key: "current-context", Value: yamledit.Text("new")}})...)
}

func noChange([]*File) error { return nil }
