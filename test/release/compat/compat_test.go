// Package compat checks that the commands, flags and variables of every release
// still work, and that the Go code in the latest one's docs still compiles.
//
// In a testdata/*.cli file, a line that starts with "command" names a command
// that has a help page, and one that starts with "arguments" is a request for a
// token. The indented words under it are what it must accept:
//
//	--flag        a flag with no value
//	--flag=       a flag that takes a value
//	--flag=VALUE  a flag with this value
//	NAME=VALUE    a variable that changes the request
package compat

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func TestReleasedCommandLines(t *testing.T) {
	baselines, _ := filepath.Glob("testdata/*.cli")
	if len(baselines) == 0 {
		t.Fatal("there are no baselines")
	}
	for _, path := range baselines {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			checkBaseline(t, path)
		})
	}
}

func checkBaseline(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	user := clitest.New(t)
	var current command
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "command":
			current = command{user.As(words[1]), words[1], words[2:]}
			current.wantHelpPage()
		case words[0] == "arguments":
			current = command{user.As(words[1]), words[1], words[2:]}
		default:
			for _, word := range words {
				if strings.HasPrefix(word, "-") {
					current.wantFlag(word)
				} else {
					current.wantVariable(word)
				}
			}
		}
	}
}

type command struct {
	user    *clitest.User
	program string
	args    []string
}

func (c command) String() string { return strings.Join(append([]string{c.program}, c.args...), " ") }

func (c command) run(more ...string) clitest.Result {
	return c.user.Run(slices.Concat(c.args, more)...)
}

// For an unknown subcommand, cobra prints the help page of its parent.
func (c command) wantHelpPage() {
	if !regexp.MustCompile(`Usage:\s+` + c.String() + `\s`).MatchString(c.run("--help").Stdout) {
		c.user.T.Errorf("%s: the command was removed", c)
	}
}

// wantFlag ends the command line with a mistake, so that the command never runs.
// The parser reports that mistake only if it accepts the flag.
func (c command) wantFlag(flag string) {
	args, want := []string{flag, "--no-such-flag"}, "unknown flag: --no-such-flag"
	if name, takesValue := strings.CutSuffix(flag, "="); takesValue {
		args, want = []string{name}, "flag needs an argument"
	}
	if c.String() == "kube-cloud-auth token" && !strings.Contains(c.run(args...).Stderr, want) {
		args = append([]string{"--context=any"}, args...) // without it, the flags are aws-iam-authenticator's
	}
	if stderr := c.run(args...).Stderr; !strings.Contains(stderr, want) {
		firstLine, _, _ := strings.Cut(stderr, "\n")
		c.user.T.Errorf("%s: %s is no longer accepted: %s", c, flag, firstLine)
	}
}

func (c command) wantVariable(variable string) {
	without, _ := entry.Parse(execentry.Program(c.program), c.args, nil)
	with, err := entry.Parse(execentry.Program(c.program), c.args, []string{variable})
	if err != nil {
		c.user.T.Errorf("%s: %s is no longer accepted: %v", c, variable, err)
	} else if reflect.DeepEqual(with, without) {
		c.user.T.Errorf("%s: %s no longer has an effect", c, variable)
	}
}
