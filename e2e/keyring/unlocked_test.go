package keyring_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestKeyringModeLeavesNoSecretOnDisk(t *testing.T) {
	dev := newDeveloper(t, "keyring")
	session := startSession(t, dev.User)
	session.startKeyring()

	eks, gke := dev.eks("prod", "admin"), dev.gke()
	if dev.eks("prod", "admin") != eks || dev.gke() != gke || eks.warnings+gke.warnings != "" {
		t.Errorf("want the same tokens again and no warning, got %q", eks.warnings+gke.warnings)
	}
	dev.wantCalls(fakecloud.AssumeRole, 1)
	dev.wantCalls(fakecloud.GoogleToken, 1)
	dev.wantEntries(3, 0)
	if dev.onDisk(append(dev.cloud.Secrets(), eks.token, gke.token, session.encryptionKey())...) {
		t.Error("a secret is on disk")
	}
}

func TestAutoModeUsesTheKeyringForRoleCredentialsButNotTokens(t *testing.T) {
	dev := newDeveloper(t, "auto")
	session := startSession(t, dev.User)
	session.startKeyring()

	prod := dev.eks("prod", "admin")
	dev.eks("staging", "admin")
	dev.wantCalls(fakecloud.AssumeRole, 1)
	dev.wantEntries(1, 2)
	if dev.onDisk(dev.cloud.Secrets()...) {
		t.Error("the role's credentials are on disk")
	}
	if dev.onDisk(prod.token, dev.gke().token) || !dev.onDisk("EKS cluster prod") {
		t.Error("a token is in a plain file, or onDisk cannot find what is")
	}
	if n := session.connectionsDuring(func() { dev.eks("prod", "admin"); dev.gke() }); n != 0 {
		t.Errorf("cache hits made %d connections to the bus", n)
	}
}

func TestFileModeDoesNotUseKeyring(t *testing.T) {
	dev := newDeveloper(t, "file")
	session := startSession(t, dev.User)
	session.startKeyring()

	if n := session.connectionsDuring(func() { dev.eks("prod", "admin") }); n != 0 {
		t.Errorf("%d connections to the bus", n)
	}
	dev.wantEntries(0, 2)
	if dev.onDisk(dev.cloud.Secrets()...) {
		t.Error("the role's credentials are in a plain file")
	}
}

func TestConcurrentFirstRunsCreateOneKey(t *testing.T) {
	const roles = 4
	dev := newDeveloper(t, "keyring")
	session := startSession(t, dev.User)
	session.startKeyring()

	// Each run uses a different role, so the key's lock is the only one that they share.
	var runs sync.WaitGroup
	for i := range roles {
		runs.Go(func() { dev.eks("prod", strconv.Itoa(i)) })
	}
	runs.Wait()
	key := session.encryptionKey()

	for i := range roles {
		dev.eks("staging", strconv.Itoa(i))
	}
	dev.wantCalls(fakecloud.AssumeRole, roles)
	if session.encryptionKey() != key {
		t.Error("the key was replaced")
	}
}

func TestLostKeyIsAMiss(t *testing.T) {
	dev := newDeveloper(t, "keyring")
	session := startSession(t, dev.User)
	session.startKeyring()
	first, lostKey := dev.gke(), session.encryptionKey()

	session.deleteItems()
	second := dev.gke()
	if second.token == first.token || second.warnings != "" {
		t.Errorf("want a new token and no warning, got %q", second.warnings)
	}
	if dev.gke() != second || session.encryptionKey() == lostKey {
		t.Error("the new token was not cached under a new key")
	}
}

func TestEntriesSurviveKeyringRestart(t *testing.T) {
	dev := newDeveloper(t, "keyring")
	session := startSession(t, dev.User)
	daemon := session.startKeyring()
	before := dev.gke()

	daemon.Stop()
	session.startKeyring()
	if dev.gke() != before {
		t.Error("the cached token was lost")
	}
}
