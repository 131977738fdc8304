// Package shell_test pastes the commands that hints give on Windows into a real
// PowerShell. The tests of package shellword do the same with cmd.
package shell_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func TestPowerShellRunsTheCommandAsMeant(t *testing.T) {
	user := lab.New(t).NewUser(t)
	// The package's bin/pwsh is a script that does not work through a link.
	user.Install("powershell", filepath.Join(filepath.Dir(lab.Tool(t, "pwsh")), "../powershell/pwsh"))
	user.Setenv("POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	program := user.WriteFile("my tools/program", "#!/bin/sh\nprintf '%s\\n' \"$A\" \"$@\" >received\necho output\n")
	if err := os.Chmod(program, 0o700); err != nil {
		t.Fatal(err)
	}
	user.Install("program", program)

	plain := []string{"arn:aws:iam::1:role/a", `C:\Users\A B\x`, "it's", "a;b", "a&b", "(a)", "a,b", "-o=a.b", "--a=b.c", "@a", "#a", "dev@host", "007", "1kb", "é"}
	special := []string{"$HOME", "$(exit 1)", "%PATH%", "a`b", "it’s", `"a"`, "a!"}
	value := `C:\Users\O'Neil & Co\$x %y% “z”`
	for _, command := range []shellword.Command{
		{Args: append([]string{"program"}, plain...)},
		{Args: append([]string{"program"}, special...)},
		{Env: []string{"A=" + value}, Args: append([]string{program}, plain...), DiscardOutput: true},
	} {
		line, want, wantOutput := command.Windows(), slices.Clone(command.Args), "output"
		want[0] = ""
		if command.DiscardOutput {
			want[0], wantOutput = value, ""
		}
		// The second line shows that the variable is not left in the session.
		script := user.WriteFile("pasted.ps1", line+"\n$env:A\n")
		if output := user.MustRun("powershell", "-NoProfile", "-File", script); output != wantOutput {
			t.Errorf("%s printed %q, want %q", line, output, wantOutput)
		}
		received, err := os.ReadFile(user.Home + "/received")
		if err != nil || string(received) != strings.Join(want, "\n")+"\n" {
			t.Errorf("%s\ngave the program %q (%v), want %q", line, received, err, want)
		}
	}
}
