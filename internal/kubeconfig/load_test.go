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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func listOf(paths ...string) environ.Env {
	return environ.Env{"KUBECONFIG=" + strings.Join(paths, string(os.PathListSeparator))}
}

func TestLoadMergesAsClientGoDoes(t *testing.T) {
	first := editorOf(t, "users:\n- name: static\n  user: {tokenFile: token.txt}\n").Path
	paths := []string{first, "", filepath.Join(t.TempDir(), "missing"), editorOf(t, fixture(t, "peers.yaml")).Path, first}

	got := load(t, Editor{Env: listOf(paths...)})
	want, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	check(t, err)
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

var faults = map[string]struct{ text, want string }{
	"indentation":     {"users:\n- name: a\n  user:\n    token: planted\n   as: b\n", "config:5: did not find expected key"},
	"tab":             {"users:\n- name: a\n\tuser: planted\n", "config:3: found a tab"},
	"open quote":      {"kind: Config\nusers: \"planted\n", "config:2: "},
	"first line":      {"a: planted: c\n", "config:1: "},
	"cut JSON":        {"{\n\"users\": [\n{\"name\": \"planted\"", "config:3: "},
	"repeated name":   {"users:\n- name: a\n  user: {token: planted}\n- name: a\n", `config:4: the name "a" is used twice`},
	"number for text": {"users:\n- name: a\n- name: b\n  user:\n    as: x\n    token: 1234567\n", "config:6: token has a value of the wrong type"},
	"number in args":  {"users:\n- name: a\n  user:\n    exec:\n      args:\n      - 1234567\n", "config:5: args has"},
	"bad base64":      {"users:\n- name: a\n  user:\n    client-key-data: planted!\n", "config:4: client-key-data is not base64"},
	"unknown alias":   {"users:\n- name: a\n  user:\n    password: *planted\n", "config:4: an alias"},
	"another kind":    {"apiVersion: v1\nkind: planted\n", "config:2: kind has to be Config"},
	"another version": {"kind: Config\napiVersion: planted\n", "config:2: apiVersion has to be v1"},
	"code fence":      {"```yaml\nkind: planted\n", "config:1: found character that cannot start"},
	"only text":       {"planted\n", "config:1: not a kubeconfig"},
	"Latin-1":         {"kind: Config\n# caf\xe9 planted\n", "config:2: a control character, or text that is not UTF-8"},
	"binary":          {"planted\x00", "config: not text"},
}

func TestAFaultGivesItsLineAndNoValue(t *testing.T) {
	for name, tt := range faults {
		t.Run(name, func(t *testing.T) {
			e := editorOf(t, tt.text)
			_, loadErr := Load(e.Path, nil)
			_, editErr := e.Add(t.Context(), []Entry{entry("new")}, true, lowestPort)
			for _, err := range []error{loadErr, editErr} {
				wantError(t, err, tt.want)
				cause := strings.TrimPrefix(err.Error(), e.Path)
				if !errors.Is(err, token.ErrConfig) || strings.Contains(cause, "planted") || strings.Contains(cause, "1234567") {
					t.Errorf("got %v", err)
				}
			}
			wantText(t, e.Path, tt.text)
		})
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	e := editorOf(t, "")
	check(t, os.Truncate(e.Path, MaxSize+1))
	_, err := Load(e.Path, nil)
	wantError(t, err, "limit of 32 MiB")
	_, err = e.Convert(t.Context(), self, nil)
	wantError(t, err, "limit of 32 MiB")
}

func FuzzDecode(f *testing.F) {
	for _, tt := range faults {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := decode("config", []byte(text)); err != nil && (!errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("got %q", err)
		}
	})
}
