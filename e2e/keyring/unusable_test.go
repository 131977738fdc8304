//go:build unix

package keyring_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

var unusableKeyrings = map[string]func(*testing.T, *lab.User){
	"no bus": func(*testing.T, *lab.User) {},
	"dead bus": func(_ *testing.T, user *lab.User) {
		user.Setenv("DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(user.Home, "gone"))
	},
	"absent from the bus": func(t *testing.T, user *lab.User) { startSession(t, user) },
	"locked": func(t *testing.T, user *lab.User) {
		session := startSession(t, user)
		session.startKeyring()
		session.lockKeyring()
	},
	"suspended": func(t *testing.T, user *lab.User) { suspendKeyring(startSession(t, user)) },
}

func TestAutoModeFallsBackToFiles(t *testing.T) {
	for name, setUp := range unusableKeyrings {
		t.Run(name, func(t *testing.T) {
			dev := newDeveloper(t, "auto")
			setUp(t, dev.User)
			if warnings := dev.eks("prod", "admin").warnings + dev.eks("staging", "admin").warnings; warnings != "" {
				t.Errorf("warned: %s", warnings)
			}
			dev.wantCalls(fakecloud.AssumeRole, 1)
		})
	}
}

func TestKeyringModeWarnsAndStoresNothing(t *testing.T) {
	for name, setUp := range unusableKeyrings {
		t.Run(name, func(t *testing.T) {
			dev := newDeveloper(t, "keyring")
			setUp(t, dev.User)
			for _, got := range []tokenResult{dev.eks("prod", "admin"), dev.gke()} {
				if !strings.Contains(got.warnings, "keyring") {
					t.Errorf("no warning names the keyring: %q", got.warnings)
				}
				if dev.onDisk(append(dev.cloud.Secrets(), got.token)...) {
					t.Error("a secret is on disk")
				}
			}
		})
	}
}

func TestEncryptedEntryIsAMissOnceKeyringIsLocked(t *testing.T) {
	dev := newDeveloper(t, "auto")
	session := startSession(t, dev.User)
	session.startKeyring()
	dev.eks("prod", "admin")

	session.lockKeyring()
	dev.eks("staging", "admin")
	dev.wantCalls(fakecloud.AssumeRole, 2)
}

func TestLaterRunsSkipUnresponsiveKeyring(t *testing.T) {
	for _, mode := range []string{"auto", "keyring"} {
		t.Run(mode+" and suspended", func(t *testing.T) {
			dev := newDeveloper(t, mode)
			session := startSession(t, dev.User)
			suspendKeyring(session)
			wantOnlyFirstRunConnects(dev, session)
		})

		t.Run(mode+" and a dialog that nobody answers", func(t *testing.T) {
			dev := newDeveloper(t, mode)
			session := startSession(t, dev.User)
			session.startKeyring()
			session.lockKeyring()
			dialogOpened := session.ignoreDialogs()
			wantOnlyFirstRunConnects(dev, session)
			lab.Eventually(t, "the password dialog", dialogOpened.Load)
		})
	}
}

func wantOnlyFirstRunConnects(dev *developer, session *desktopSession) {
	dev.t.Helper()
	first := session.connectionsDuring(func() { dev.eks("prod", "admin") })
	later := session.connectionsDuring(func() { dev.eks("staging", "admin"); dev.eks("prod", "viewer") })
	if first != 1 || later != 0 {
		dev.t.Errorf("the first run connected to the bus %d times and later ones %d, want 1 and 0", first, later)
	}
}

func TestNoSessionBusIsLaunched(t *testing.T) {
	for name, env := range map[string][]string{
		"address unset":      nil,
		"address autolaunch": {"DBUS_SESSION_BUS_ADDRESS=autolaunch:"},
	} {
		t.Run(name, func(t *testing.T) {
			dev := newDeveloper(t, "keyring")
			dev.Setenv(env...)
			script := []byte("#!/bin/sh\n: >\"$HOME/launched\"\nexit 1\n")
			if err := os.WriteFile(filepath.Join(dev.Bin, "dbus-launch"), script, 0o700); err != nil {
				t.Fatal(err)
			}
			dev.eks("prod", "admin")
			if _, err := os.Stat(filepath.Join(dev.Home, "launched")); err == nil {
				t.Error("dbus-launch was run")
			}
		})
	}
}

func suspendKeyring(session *desktopSession) {
	session.t.Helper()
	session.check(session.startKeyring().Signal(syscall.SIGSTOP))
}
