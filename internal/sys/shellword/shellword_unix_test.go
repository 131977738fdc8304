//go:build unix

package shellword_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func TestShellReadsBackTheSameWords(t *testing.T) {
	words := []string{"arn:aws:iam::1:role/a", "", "a b", "it's", "$HOME", "a;b", "*", "~", "\"\\", "#"}
	out, err := exec.Command("sh", "-c", `printf '%s\n' `+shellword.Join(words...)).Output()
	if want := strings.Join(words, "\n") + "\n"; string(out) != want || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestCommandSetsVariablesAndDiscardsOutput(t *testing.T) {
	command := shellword.Command{
		Env:           []string{"A=it's $HOME", "B=x=y"},
		Args:          []string{"sh", "-c", `echo secret; echo "$A|$B|$0" >&2`, "a b"},
		DiscardOutput: true,
	}
	out, err := exec.Command("sh", "-c", command.String()+`; echo "$A"`).CombinedOutput()
	if want := "it's $HOME|x=y|a b\n\n"; string(out) != want || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}
