//go:build unix

package login_test

import (
	"io"
	"os"
	"testing"
	"time"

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
