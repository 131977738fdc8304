package shellword_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

// With PRINT_ARGS set, the test binary is a program that prints its arguments.
func TestMain(m *testing.M) {
	if os.Getenv("PRINT_ARGS") != "" {
		_ = json.NewEncoder(os.Stdout).Encode(os.Args[1:])
		return
	}
	m.Run()
}

// runInCmd gives line to cmd, and returns the arguments that program receives.
func runInCmd(t *testing.T, program, line string) (args []string) {
	t.Helper()
	self, err := os.ReadFile(os.Args[0])
	dir := t.TempDir()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, program+".exe"), self, 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Getenv("COMSPEC"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /d /s /c "` + line + `"`}
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PRINT_ARGS=1", "PATH="+dir)
	if out, err := cmd.Output(); err != nil || json.Unmarshal(out, &args) != nil {
		t.Fatalf("%s printed %q: %v", line, out, err)
	}
	return args
}

func TestCmdReadsBackTheSameWords(t *testing.T) {
	words := []string{"arn:aws:iam::1:role/a", `C:\Users\A B\x`, `C:\A B\`, "it's", "a;b", "a&b", "a|b", "a^b", "(a)", "a,b", "-o=a.b"}
	line := shellword.Command{Args: append([]string{"program"}, words...)}.String()
	if got := runInCmd(t, "program", line); !slices.Equal(got, words) {
		t.Errorf("%s gave %q", line, got)
	}
}

// e2e/shell checks what PowerShell then does with the script.
func TestCmdPassesTheScriptToPowerShellUnchanged(t *testing.T) {
	line := shellword.Command{
		Env:           []string{`A=C:\Users\A & B\%PATH%`},
		Args:          []string{`C:\Program Files\program.exe`, `say "a" | b`, "^"},
		DiscardOutput: true,
	}.String()
	_, script, _ := strings.Cut(strings.TrimSuffix(line, `"`), `"`)
	if got := runInCmd(t, "powershell", line); !slices.Equal(got, []string{"-NoProfile", "-Command", script}) {
		t.Errorf("%s gave %q", line, got)
	}
}
