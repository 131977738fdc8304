package ini_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func section(text, name string) (map[string]string, error) {
	file, err := ini.Parse("config", text)
	if err != nil {
		return nil, err
	}
	settings, err := file.Section(name)
	plain := map[string]string{}
	for key := range settings {
		plain[key] = settings.Get(key).Text
	}
	return plain, err
}

func TestReadsAsTheCleanFile(t *testing.T) {
	want := map[string]string{"role_arn": "arn:aws:iam::1:role/a#b", "region": "eu"}
	for name, text := range map[string]string{
		"clean":              "[x]\nz=1\n[a]\nrole_arn = arn:aws:iam::1:role/a#b\nregion = eu\n[y]\nregion = us\n",
		"CRLF":               "[a]\r\nrole_arn = arn:aws:iam::1:role/a#b\r\nregion = eu\r\n",
		"CR":                 "[a]\rrole_arn = arn:aws:iam::1:role/a#b\rregion = eu",
		"spaces and case":    " [ a ] \n\tROLE_ARN\t=arn:aws:iam::1:role/a#b  \n\n\tRegion: eu\u00a0\n",
		"comments":           "; c\n[a] # see [b]\n# region = us\nrole_arn = arn:aws:iam::1:role/a#b # c\nregion = eu ; c\n",
		"quotes":             "[a]\nrole_arn = \"arn:aws:iam::1:role/a#b\" # c\nregion = 'eu'\n",
		"defaults":           "[DEFAULT]\nregion = eu\nrole_arn = no\n[a]\nrole_arn = arn:aws:iam::1:role/a#b\n",
		"next line":          "[a]\nrole_arn =\n  arn:aws:iam::1:role/a#b\nregion = eu\n",
		"joined files":       "[x]\nz = 1\n\uFEFF[a]\nrole_arn = arn:aws:iam::1:role/a#b\nregion = eu\nregion = eu\n",
		"odd text elsewhere": "[x] old\nnotes\nrun = sh -c\n  [ $a = b ] && c\n[a]\nrole_arn = arn:aws:iam::1:role/a#b\nregion = eu\n",
		"others repeat":      "[x]\n[x]\nz=1\nz=2\n  [a]\n  role_arn = arn:aws:iam::1:role/a#b\n  region = eu\n",
	} {
		if got, err := section(text, "a"); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestNestedBlock(t *testing.T) {
	got, err := section("[a]\nsts =\n  endpoint_url = https://b\nregion = eu\n", "a")
	if want := map[string]string{"sts": "", "sts.endpoint_url": "https://b", "region": "eu"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRefusesByLineWithoutQuotingIt(t *testing.T) {
	for text, line := range map[string]string{
		"[a]\nkey = 1\n" + strings.Repeat(" SECRET\n", 101): "line 2",
		"key = SECRET\n[a]\n":                               "line 1",
		"[\x00a\x00]\x00\n\x00":                             "line 1", // UTF-16 with no byte order mark
		"\x00[\x00a\x00]\x00\n":                             "line 1",
		"[a]\n\nSECRET\n":                                   "line 3",
		"[a\nkey = SECRET\n":                                "line 1",
		"[x]\na]\nkey = SECRET\n":                           "line 2",
		"[a] key = SECRET\n":                                "line 1",
		"[a]\nkey = SECRET\nkey = SECRET2":                  "line 3",
		"[a]\nkey = 1\n  other = SECRET\n":                  "line 3",
		"[a]\nkey = SECRET\n[b]\n[a]\nk=1\n":                "line 4",
	} {
		_, err := section(text, "a")
		if !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), "config, "+line) ||
			strings.Contains(strings.ToUpper(err.Error()), "SECRET") || token.Remedy(err) == "" {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[a] ; c\nk = 'v' # c\nsts =\n  u: 1\n  more\n[DEFAULT]\nd=\n")
	f.Add("[")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ini.Parse("config", text)
		if err != nil || strings.Contains(text, "\r") {
			return
		}
		for _, s := range file.Sections {
			want, wantErr := section(text, s.Name)
			got, err := section(strings.ReplaceAll(text, "\n", " \r\n"), s.Name)
			if (err == nil) != (wantErr == nil) || !maps.Equal(got, want) {
				t.Errorf("line endings turn %v, %v into %v, %v", want, wantErr, got, err)
			}
		}
	})
}

func BenchmarkOneProfileOf500(b *testing.B) {
	var text strings.Builder
	for i := range 500 {
		fmt.Fprintf(&text, "[profile team-%d]\nrole_arn = arn:aws:iam::%012d:role/admin\nsource_profile = keys\nregion = eu-west-1\noutput = json\n\n", i, i)
	}
	for b.Loop() {
		if _, err := section(text.String(), "profile team-7"); err != nil {
			b.Fatal(err)
		}
	}
}
