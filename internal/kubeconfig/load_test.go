package kubeconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestLoadMergesAsClientGoDoes(t *testing.T) {
	first := editorOf(t, "users:\n- name: static\n  user: {tokenFile: token.txt}\n").Path
	paths := []string{first, "", filepath.Join(t.TempDir(), "missing"), editorOf(t, sample).Path, first}

	got := load(t, Editor{Env: listOf(paths...)})
	want, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	check.NoError(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOnlyAnExplicitFileHasToExist(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	if _, err := Load(missing, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if config := load(t, Editor{Env: listOf(missing)}); len(config.Contexts) != 0 {
		t.Errorf("got %+v", config)
	}
}

var invalidFiles = map[string]struct{ text, want string }{
	"indentation":     {"users:\n- name: a\n  user:\n    token: planted\n   as: b\n", "config:5: did not find expected key"},
	"tab":             {"users:\n- name: a\n\tuser: planted\n", "config:3: found a tab"},
	"open quote":      {"kind: Config\nusers: \"planted\n", "config:2: "},
	"first line":      {"a: planted: c\n", "config: not valid YAML"},
	"cut JSON":        {"{\n\"users\": [\n{\"name\": \"planted\"", "config:3: "},
	"repeated name":   {"users:\n- name: a\n  user: {token: planted}\n- name: a\n", `config:4: the name "a" is used twice`},
	"number for text": {"users:\n- name: a\n- name: b\n  user:\n    as: x\n    token: 1234567\n", "config: users.user.token has a value of the wrong type"},
	"number in args":  {"users:\n- name: a\n  user:\n    exec:\n      args:\n      - 1234567\n", "config: users.user.exec.args has"},
	"bad base64":      {"users:\n- name: a\n  user:\n    client-key-data: planted!\n", "config: a field whose name ends in -data is not base64"},
	"unknown alias":   {"users:\n- name: a\n  user:\n    password: *planted\n", "config: an alias"},
	"another kind":    {"apiVersion: v1\nkind: planted\n", "config: not a valid kubeconfig"},
	"another version": {"kind: Config\napiVersion: planted\n", "config: not a valid kubeconfig"},
	"code fence":      {"```yaml\nkind: planted\n", "config: not valid YAML"},
	"only text":       {"planted\n", "config: not a kubeconfig"},
	"Latin-1":         {"kind: Config\n# caf\xe9 planted\n", "config: not valid YAML or JSON in UTF-8"},
	"binary":          {"planted\x00", "config: not "},
}

func TestAnErrorNamesTheFileAndQuotesNoValue(t *testing.T) {
	for name, tt := range invalidFiles {
		t.Run(name, func(t *testing.T) {
			e := editorOf(t, tt.text)
			_, loadErr := Load(e.Path, nil)
			_, editErr := e.Edit(t.Context(), switchContext)
			for _, err := range []error{loadErr, editErr} {
				check.Error(t, err, tt.want)
				cause := strings.TrimPrefix(err.Error(), e.Path)
				if !errors.Is(err, token.ErrConfig) || strings.Contains(cause, "planted") || strings.Contains(cause, "1234567") {
					t.Errorf("got %v", err)
				}
			}
			check.File(t, e.Path, tt.text)
		})
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	e := editorOf(t, "")
	check.NoError(t, os.Truncate(e.Path, MaxSize+1))
	_, err := Load(e.Path, nil)
	check.Error(t, err, "limit of 32 MiB")
	_, err = e.Edit(t.Context(), noChange)
	check.Error(t, err, "limit of 32 MiB")
}

func FuzzParse(f *testing.F) {
	for _, tt := range invalidFiles {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("config", []byte(text)); err != nil && (!errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("got %q", err)
		}
	})
}
