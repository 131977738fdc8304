package setup

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// savedAs rewrites a kubeconfig in the ways that people and their tools do.
var savedAs = map[string]func(t testing.TB, text string) string{
	"as it is":         func(_ testing.TB, text string) string { return text },
	"CRLF":             func(_ testing.TB, text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"byte order mark":  func(_ testing.TB, text string) string { return "\uFEFF" + text },
	"no final newline": func(_ testing.TB, text string) string { return strings.TrimSuffix(text, "\n") },
	"trailing spaces":  func(_ testing.TB, text string) string { return strings.ReplaceAll(text, "\n", "  \n") },
	"UTF-16": func(_ testing.TB, text string) string {
		data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+text)))
		return string(data)
	},
	"JSON on one line": toJSON,
	"JSON with tabs": func(t testing.TB, text string) string {
		var out bytes.Buffer
		check.NoError(t, json.Indent(&out, []byte(toJSON(t, text)), "", "\t"))
		return out.String()
	},
	"four spaces": func(t testing.TB, text string) string { return restyle(t, text, 4, func(*yaml.Node) {}) },
}

func toJSON(t testing.TB, text string) string {
	data, err := kubeyaml.YAMLToJSON([]byte(text))
	check.NoError(t, err)
	return string(data)
}

func restyle(t testing.TB, text string, indent int, change func(*yaml.Node)) string {
	var doc yaml.Node
	check.NoError(t, yaml.Unmarshal([]byte(text), &doc))
	var walk func(n *yaml.Node)
	walk = func(n *yaml.Node) {
		change(n)
		for _, inner := range n.Content {
			walk(inner)
		}
	}
	walk(doc.Content[0])
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(indent)
	check.NoError(t, encoder.Encode(&doc))
	return out.String()
}

// wantOnlyInsertions requires every character of before in after, in order.
func wantOnlyInsertions(t *testing.T, before, after string) {
	t.Helper()
	rest := after
	for i := range len(before) {
		_, tail, found := strings.Cut(rest, before[i:i+1])
		if rest = tail; !found {
			t.Fatalf("text was lost from:\n%s\nin:\n%s", before, after)
		}
	}
}

func checkNothingIsLost(t *testing.T, text string) {
	e := editorOf(t, text)
	if report := convert(t, e); len(report.Changed) != 4 {
		t.Fatalf("got %+v for:\n%s", report, text)
	}
	before := safefile.DecodeText([]byte(text))
	after := safefile.DecodeText([]byte(check.ReadFile(t, e.Path)))
	if json.Valid([]byte(before)) && !json.Valid([]byte(after)) {
		t.Errorf("it is no longer JSON:\n%s", after)
	}
	if strings.Contains(before, "\r\n") && strings.Count(after, "\n") != strings.Count(after, "\r\n") {
		t.Errorf("the line ends are mixed: %q", after)
	}
	revert(t, e)
	check.File(t, e.Path, text)

	added := newEntry("new")
	added.named = false // so that the current context stays
	_, err := tryAdd(t, e, added)
	check.NoError(t, err)
	wantOnlyInsertions(t, text, check.ReadFile(t, e.Path))
	config := load(t, e)
	if config.Clusters["new"] == nil || config.Clusters["prod"].CertificateAuthority != filepath.Join(filepath.Dir(e.Path), "certs", "prod.crt") {
		t.Errorf("got %+v", config.Clusters)
	}
}

func TestEverythingSurvivesAnEditHoweverTheFileIsSaved(t *testing.T) {
	for name, save := range savedAs {
		t.Run(name, func(t *testing.T) { checkNothingIsLost(t, save(t, fixture(t, "peers.yaml"))) })
	}
}

func TestEverythingSurvivesAnEditInRandomLayouts(t *testing.T) {
	plain := toJSON(t, fixture(t, "peers.yaml"))
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			text := restyle(t, plain, 2+random.IntN(4), func(n *yaml.Node) { randomizeStyle(random, n) })
			checkNothingIsLost(t, addComments(random, text))
		})
	}
}

func randomizeStyle(random *rand.Rand, n *yaml.Node) {
	n.Style = 0
	switch {
	case n.Tag == "!!str":
		n.Style = []yaml.Style{0, 0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle}[random.IntN(4)]
	case n.Kind != yaml.ScalarNode && random.IntN(8) == 0:
		n.Style = yaml.FlowStyle
	}
	if n.Kind == yaml.MappingNode {
		pairs := slices.Collect(slices.Chunk(n.Content, 2))
		random.Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
		n.Content = slices.Concat(pairs...)
	}
}

// addComments adds comments and empty lines.
func addComments(random *rand.Rand, text string) string {
	endings := []string{"\n", "\n", "\n", " # é: [note]\n", "\n\n", "\n# - 'note\n", "\n      # note\n"}
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.TrimSuffix(line, "\n") + endings[random.IntN(len(endings))])
	}
	return out.String()
}

// FuzzConvert needs no disk: a conversion that is not refused must revert exactly.
func FuzzConvert(f *testing.F) {
	for _, save := range savedAs {
		f.Add(save(f, fixture(f, "peers.yaml")))
	}
	f.Add(userFile(gcpUser(gcloudToken)))
	f.Add(userFile("\n    auth-provider: # old\n      name: gcp\n    extensions:"))
	f.Fuzz(func(t *testing.T, text string) {
		converted, err := editInMemory(text, func(u *userEdit) error { return u.convert(new(plan), convertOptions()) })
		if err != nil || strings.Contains(text, "revert") {
			return
		}
		if reverted, err := editInMemory(converted, (*userEdit).revert); err != nil || reverted != text {
			t.Errorf("%q\nbecame %q\nand then %q, %v", text, converted, reverted, err)
		}
	})
}

func editInMemory(text string, change func(*userEdit) error) (string, error) {
	f, err := kubeconfig.Parse("config", []byte(text))
	if err != nil {
		return "", err
	}
	f.Exists = true
	if err := new(Conversion).editUsers(newPlan(f.Config, []*kubeconfig.File{f}, nil), nil, change); err != nil {
		return "", err
	}
	doc, err := f.Document()
	if err != nil {
		return "", err
	}
	after, err := doc.Bytes()
	if err == nil {
		_, err = kubeconfig.Parse(f.Path, after)
	}
	return string(after), err
}
