//go:build unix

package login_test

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestPluginLogsInOnATerminal(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", -time.Hour)

	_, wait := u.StartOnTerminal(eksArgs("--profile", "dev", "--login", "never")...)
	u.WantFailure(wait(), plugin.ExitLogin, "expired")
	_, wait = (&user{User: u.With(clitest.ExecInfo("v1"))}).StartOnTerminal(asAcme...) // not interactive
	u.WantFailure(wait(), plugin.ExitLogin, "expired")
	u.WantCalls(fakecloud.SSORegisterClient, 0)

	_, wait = u.StartOnTerminal(asAcme...)
	u.Visit(u.NextTab().String())
	u.WantPrincipal(wait(), login.ARN)
}

func TestCtrlCLeavesThePreviousLogin(t *testing.T) {
	for _, flag := range []string{"-v", "--use-device-code"} {
		t.Run(flag, func(t *testing.T) {
			u := newUser(t)
			login := u.saveLogin("acme", time.Hour)
			before := u.read(login.CachePath(u.Home))
			keyboard, wait := u.StartOnTerminal("login", flag)
			u.NextTab()
			_, err := io.WriteString(keyboard, "\x03")
			check.NoError(t, err)
			u.WantFailure(wait(), plugin.ExitLogin, "interrupted")
			u.wantLoginUnchanged(login, before)
		})
	}
}

func TestLoginFilesArePrivateAndALinkedConfigStaysALink(t *testing.T) {
	u := newUser(t)
	target := u.Write("dotfiles/aws", "")
	check.NoError(t, os.Mkdir(u.Path(".aws"), 0o700))
	check.NoError(t, os.Symlink(target, u.Path(".aws/config")))
	u.wantSuccess(u.runWithBrowser(firstLogin...), "Logged in")

	info, err := os.Stat(fakecloud.SSOLogin{Session: "acme"}.CachePath(u.Home))
	if err != nil || info.Mode().Perm() != 0o600 || u.read(target) != acmeSection {
		t.Errorf("the login is %v, %v, and the config file %q", info, err, u.read(target))
	}
}

// afterShell runs the binary after a line of shell.
func (u *user) afterShell(line string, args ...string) *exec.Cmd {
	cmd := u.Command(args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", line + `; exec "$@"`, "sh"}, cmd.Args...)
	return cmd
}

// A shell that completes a word gives kubectl the terminal, and discards its errors.
func TestNoLoginStartsWhereItsMessagesAreDiscarded(t *testing.T) {
	u := newUser(t)
	u.saveLogin("acme", -time.Hour)
	u.saveExpiredGoogleLogins()
	u.installGcloud(gcloudLogin)
	master, tty, err := pty.Open()
	check.NoError(t, err)
	defer master.Close()
	defer tty.Close()
	for _, args := range [][]string{asAcme, {"gke"}, {"gke", "--login", "always"}} {
		cmd := u.afterShell("exec 2>/dev/null", args...)
		cmd.Stdin = tty
		if r := u.Start(cmd)(); r.Code != plugin.ExitLogin {
			t.Errorf("%q gave %+v", args, r)
		}
	}
	u.WantTabs(0)
	u.wantGcloudRuns()
}

func TestCtrlCDuringARenewalKeepsTheLogin(t *testing.T) {
	for _, command := range []string{"doctor", "token --context prod", "kubeconfig add eks web --profile dev --region eu-west-1", "kubeconfig add eks --all --sso-session acme --region eu-west-1"} {
		t.Run(command, func(t *testing.T) {
			u := newUser(t)
			login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Lifetime: -time.Hour})
			u.Write(".aws/config", login.Config("dev"))
			check.NoError(t, login.WriteCache(u.Home))
			u.writeContext(asAcme...)
			before := u.read(u.Path(".kube/config"))
			u.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:" + account + ":cluster/web"})
			u.Break(fakecloud.SSOCreateToken, fakecloud.Hang())

			cmd := u.Command(strings.Fields(command)...)
			wait := u.Start(cmd)
			u.WaitFor("the renewal", func() bool { return u.Count(fakecloud.SSOCreateToken) > 0 })
			check.NoError(t, cmd.Process.Signal(os.Interrupt))
			time.Sleep(300 * time.Millisecond)
			u.Restore(fakecloud.SSOCreateToken)
			if r := wait(); r.Code == 0 || u.read(u.Path(".kube/config")) != before {
				t.Errorf("it was not interrupted: %+v", r)
			}
			u.WantPrincipal(u.Run(asAcme...), login.ARN)
			u.WantCalls(fakecloud.SSOCreateToken, 1)
		})
	}
}

func TestBrowserIsChosenAsByTheCloudCLIs(t *testing.T) {
	for name, env := range map[string][]string{
		"quoted":       {`BROWSER="HOME/Program Files/fox.exe" --new-tab %s`},
		"background":   {`BROWSER='HOME/Program Files/fox.exe' %s &`},
		"second entry": {"BROWSER=absent::HOME/Program Files/fox.exe"},
		"WSL":          {"BROWSER=", "WSL_DISTRO_NAME=Ubuntu", "PATH=HOME/bin"},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "WSL" && runtime.GOOS != "linux" {
				t.Skip("WSL is Linux")
			}
			u := newUser(t)
			const script = "#!/bin/sh\nfor url; do :; done; echo \"$url\" >>~/tabs\n"
			u.WriteExecutable("Program Files/fox.exe", script)
			u.WriteExecutable("bin/wslview", script)
			u.WriteExecutable("bin/xdg-open", "#!/bin/sh\nexit 3\n")
			for _, entry := range env {
				u.Setenv(strings.ReplaceAll(entry, "HOME", u.Home))
			}
			u.wantSuccess(u.runWithBrowser(firstLogin...), "Logged in")
		})
	}
}

func TestAFullDiskLeavesThePreviousLogin(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	before := u.read(login.CachePath(u.Home))
	u.Break(fakecloud.SSOCreateToken, fakecloud.Reply(200, "application/json", `{"expiresIn": 3600, "accessToken": "`+strings.Repeat("a", 8192)+`"}`))
	wait := u.Start(u.afterShell("ulimit -f 4", "login"))
	u.Visit(u.NextTab().String())
	u.WantFailure(wait(), plugin.ExitConfig, "cannot save the login")
	u.wantLoginUnchanged(login, before)
}

func TestLogoutTellsAWSOnAFullDiskAndFollowsALink(t *testing.T) {
	u := newUser(t)
	login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Lifetime: -time.Hour})
	u.Write(".aws/config", login.Config("dev"))
	check.NoError(t, login.WriteCache(u.Home))
	target := u.Write("shared/login.json", "")
	check.NoError(t, os.Rename(login.CachePath(u.Home), target))
	check.NoError(t, os.Symlink(target, login.CachePath(u.Home)))
	u.wantSuccess(u.Start(u.afterShell("ulimit -f 0", "logout"))(), "Logged out")
	u.WantCalls(fakecloud.SSOLogout, 1)
	u.wantFiles("shared")
	u.wantFiles(".aws/sso/cache")
}
