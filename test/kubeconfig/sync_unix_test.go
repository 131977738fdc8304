//go:build unix

package kubeconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestSyncStartsBothLoginsFromAnEmptyHome(t *testing.T) {
	c := newColleague(t, "Admin", "ReadOnly")
	browser, portal := c.InstallBrowser(), c.AddSSOPortal(c.portal)
	check.NoError(t, c.AddGoogleUser(devEmail).WriteGcloud(c.Path("after-login"), "default"))
	gcloud := c.WriteExecutable("bin/gcloud", "#!/bin/sh\nPATH=/bin:/usr/bin\necho \"$*\" >>\"$HOME/gcloud.log\"\ncp -R \"$HOME/after-login/.\" \"$CLOUDSDK_CONFIG\"\n")
	c.Setenv("PATH=" + filepath.Dir(gcloud))

	r := c.Run("kubeconfig", "sync", c.file)
	if _, err := os.Stat(c.Path(".aws")); err == nil || r.Code != plugin.ExitLogin {
		t.Errorf("with no terminal, got %+v", r)
	}
	check.Contains(t, r.Stderr, "kube-cloud-auth login --sso-session acme --start-url "+teamPortal+" --sso-region eu-west-1")
	wantNoKubeconfig(c.User)

	_, wait := c.StartOnTerminal("kubeconfig", "sync", c.file)
	browser.Visit(browser.NextTab().String())
	r = wait()
	wantAddedAfterLogin(c.User, r, "6 added")
	wantNone(t, r.Stdout+r.Stderr, "add eks --all")
	browser.WantTabs(1)
	if log := check.ReadFile(t, c.Path("gcloud.log")); strings.Count(log, "login") != 1 {
		t.Errorf("gcloud ran as: %s", log)
	}
	wantSigner(c.User, "lab-ci", "ci", portal.SessionARN(labID, "ReadOnly"))
	wantSigner(c.User, "shop-store", "", devEmail)
}
