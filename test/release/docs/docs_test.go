// Package docs checks the links and the flags in the repository's Markdown files.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^):]+)\)`) // no colon, so not a URL
	heading     = regexp.MustCompile(`(?m)^#+ (.+)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)

	// A command line, with its continuation lines, or the arguments of an exec entry.
	commandLine = regexp.MustCompile("kube-cloud-auth ((?:\\\\\n|[^`\n])+)|args\"? *[:=] *\\[([^]]+)")
	// Flags that a sentence or a table gives without their command.
	flagSpan   = regexp.MustCompile("`(--[^`]+)`")
	longFlag   = regexp.MustCompile(`--\w[\w-]*`)
	word       = regexp.MustCompile(`[\w-]+`)
	helpFlag   = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`)
	subcommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	// This section lists other programs' flags, some of which are refused.
	otherPlugins = regexp.MustCompile(`(?s)\n## The other plugins' arguments\n.*?\n## `)
)

// pages returns the text of each Markdown file, by its path.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, dir := range []string{".", "docs", "docs/*", "examples/*"} {
		paths, _ := filepath.Glob(filepath.Join("../../..", dir, "*.md"))
		if len(paths) == 0 {
			t.Fatalf("%s has no pages", dir)
		}
		for _, path := range paths {
			texts[path] = strings.ReplaceAll(check.ReadFile(t, path), "\r\n", "\n")
		}
	}
	return texts
}

// captures returns, for each match, the text of the group that matched.
func captures(re *regexp.Regexp, text string) (found []string) {
	for _, match := range re.FindAllStringSubmatch(text, -1) {
		found = append(found, strings.Join(match[1:], ""))
	}
	return found
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, title := range captures(heading, codeBlock.ReplaceAllString(page, "")) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return names
}

func TestRelativeLinksResolve(t *testing.T) {
	texts := pages(t)
	for path, text := range texts {
		for _, target := range captures(link, codeBlock.ReplaceAllString(text, "")) {
			file, anchor, _ := strings.Cut(target, "#")
			linked := path
			if file != "" {
				linked = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(linked); err != nil {
				t.Errorf("%s: %s: no such file", path, target)
			} else if anchor != "" && !slices.Contains(anchors(texts[linked]), anchor) {
				t.Errorf("%s: %s: no such heading", path, target)
			}
		}
	}
}

// addFlags records the flags on the help pages of a command and its subcommands.
func addFlags(t *testing.T, flags map[string][]string, command string) {
	var help strings.Builder
	argv := slices.Insert(strings.Fields(command), 1, "help")
	if code := cli.Run(t.Context(), argv, nil, nil, &help, &help); code != 0 {
		t.Fatalf("%q: exit code %d: %s", argv, code, &help)
	}
	flags[command] = captures(helpFlag, help.String())
	for _, name := range captures(subcommand, help.String()) {
		addFlags(t, flags, command+" "+name)
	}
}

func TestDocumentedFlagsExist(t *testing.T) {
	flags := map[string][]string{}
	addFlags(t, flags, "kube-cloud-auth")
	var all []string
	for _, names := range flags {
		all = append(all, names...)
	}

	for path, text := range pages(t) {
		if strings.Contains(path, "examples") {
			continue // those programs have flags of their own
		}
		text = otherPlugins.ReplaceAllString(text, "")
		for _, line := range captures(commandLine, text) {
			command := "kube-cloud-auth"
			for _, name := range word.FindAllString(line, -1) {
				if _, ok := flags[command+" "+name]; ok {
					command += " " + name
				}
			}
			for _, flag := range longFlag.FindAllString(line, -1) {
				if !slices.Contains(flags[command], flag) {
					t.Errorf("%s: %s has no flag %s", path, command, flag)
				}
			}
		}
		for _, flag := range longFlag.FindAllString(strings.Join(captures(flagSpan, text), " "), -1) {
			if !slices.Contains(all, flag) {
				t.Errorf("%s: no command has the flag %s", path, flag)
			}
		}
	}
}
