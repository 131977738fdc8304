//go:build unix

package keyring

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	oskeyring "github.com/zalando/go-keyring"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// A script stands in for macOS's security, and the library's mock for the keychain.
func TestNoItemIsAddedWithoutADefaultKeychain(t *testing.T) {
	oskeyring.MockInit()
	withSecurity := func(script string) *Store {
		path := filepath.Join(t.TempDir(), "security")
		check.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
		return newStore(cache.NewMemory(0), Options{}, systemKeyring{security: path})
	}

	none := withSecurity(`[ "$1" != default-keychain ]`)
	for _, err := range []error{none.Check(t.Context()), none.Save(t.Context(), entry("a"))} {
		if err == nil || !strings.Contains(err.Error(), "no default keychain") && !strings.Contains(err.Error(), errNoAnswer.Error()) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := oskeyring.Get(service, "default"); err == nil {
		t.Error("an item was added")
	}

	// Called directly, since a busy machine may take over a second to start the script.
	if item, err := withSecurity(`echo login.keychain-db`).ring.get("default"); item != "" || err != nil {
		t.Errorf("with a default keychain: %q, %v", item, err)
	}
}
