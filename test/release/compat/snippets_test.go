package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestReleasedSnippetsCompileOrHaveAnUpgradeStep(t *testing.T) {
	t.Parallel()
	for _, message := range withoutUpgradeStep(compileSnippets(t), check.ReadFile(t, "../../../CHANGELOG.md")) {
		t.Errorf("the latest release's docs no longer compile, and CHANGELOG.md has no upgrade step: %s", message)
	}
}

func TestARenamedNameNeedsAnUpgradeStep(t *testing.T) {
	t.Parallel()
	original, err := filepath.Abs("../../../pkg/connect/kubeconfig.go")
	check.NoError(t, err)
	renamed, overlay := filepath.Join(t.TempDir(), "renamed.go"), filepath.Join(t.TempDir(), "overlay.json")
	check.NoError(t, os.WriteFile(renamed, []byte(strings.Replace(check.ReadFile(t, original), ") Kubeconfig(", ") Renamed(", 1)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: renamed}})
	check.NoError(t, err)
	check.NoError(t, os.WriteFile(overlay, replacements, 0o600))
	messages := compileSnippets(t, "-overlay="+overlay)

	const step = "- `connect.Conn.Kubeconfig` is now `Renamed`.\n"
	for changelog, wantFailure := range map[string]bool{
		"\n## Unreleased\n### Upgrade steps\n" + step:                             false,
		"\n## Unreleased\n### Upgrade steps\n- Call `connect.Conn.Kubeconfig`.\n": true,
		"\n## Unreleased\n### Upgrade steps\n### Added\n" + step:                  true,
		"\n## Unreleased\n## v1.0.0\n### Upgrade steps\n" + step:                  true,
	} {
		failures := withoutUpgradeStep(messages, changelog)
		if slices.ContainsFunc(failures, func(m string) bool { return strings.Contains(m, "Kubeconfig undefined") }) != wantFailure {
			t.Errorf("with the changelog %q, the failures are %q", changelog, failures)
		}
	}
}

// compileSnippets returns the compiler's errors.
func compileSnippets(t *testing.T, flags ...string) []string {
	args := slices.Concat([]string{"test", "-c", "-vet=off", "-gcflags=-e", "-o", t.TempDir()}, flags, []string{"./testdata/snippets"})
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	out = regexp.MustCompile(`"[\w./-]+/(\w+)"\.`).ReplaceAll(out, []byte("$1.")) // an ambiguous package is given by its path
	messages := regexp.MustCompile(`(?m)^\S*snippets_test\.go:\d+:\d+: .*`).FindAllString(string(out), -1)
	if err != nil && len(messages) == 0 {
		t.Fatalf("%v\n%s", err, out)
	}
	return messages
}

// Each finds the full name that an error of the compiler is about.
var subjects = []*regexp.Regexp{
	regexp.MustCompile(`unknown field (?P<name>\w+) in struct literal of type (?P<owner>[\w.]+)`),
	regexp.MustCompile(`\(type \*?(?P<owner>[\w.]+) has no field or method (?P<name>\w+)`),
	regexp.MustCompile(`(?:undefined:|in call to|in argument to|but) (?P<owner>\w+)\.(?P<name>\w+)`),
}

func withoutUpgradeStep(messages []string, changelog string) []string {
	_, latest, _ := strings.Cut(changelog, "\n## ")
	latest, _, _ = strings.Cut(latest, "\n## ")
	_, steps, _ := strings.Cut(latest, "### Upgrade steps")
	steps, _, _ = strings.Cut(steps, "\n### ")
	return slices.DeleteFunc(slices.Clone(messages), func(message string) bool {
		return slices.ContainsFunc(subjects, func(subject *regexp.Regexp) bool {
			match := subject.FindStringSubmatchIndex(message)
			return match != nil && strings.Contains(steps, string(subject.ExpandString(nil, "- `${owner}.${name}`", message, match)))
		})
	})
}
