package sshlab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// NewKey makes a key pair with ssh-keygen, and returns the private key's file.
func NewKey(t testing.TB, keyType, passphrase string) string {
	t.Helper()
	file := filepath.Join(lab.TempDir(t), "id_"+keyType)
	args := []string{"-t", keyType, "-N", passphrase, "-C", "", "-f", file}
	if keyType == "rsa" {
		args = append(args, "-b", "2048") // quicker to make than the default
	}
	Keygen(t, args...)
	return file
}

// PublicKey returns the public half of a key that [NewKey] made.
func PublicKey(t testing.TB, keyFile string) string {
	t.Helper()
	data, err := os.ReadFile(keyFile + ".pub")
	check.NoError(t, err)
	return strings.TrimSpace(string(data))
}

// Keygen runs ssh-keygen.
func Keygen(t testing.TB, args ...string) {
	t.Helper()
	if output, err := lab.Command(t, lab.Tool(t, "ssh-keygen"), args...).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v\n%s", err, output)
	}
}
