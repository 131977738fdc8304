package tunnel_test

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

const keyDataVariable = "KUBE_CLOUD_AUTH_SSH_KEY_DATA"

// useKeyData moves the user's key from its file to the variable. It returns the
// key, and a line that is in no other key.
func (u *user) useKeyData() (key, secret string) {
	check.NoError(u.T, os.Remove(u.Path(".ssh/id_ed25519")))
	key = u.bastion.Key.PEM(u.T, "")
	u.Setenv(keyDataVariable + "=" + key)
	return key, strings.Split(key, "\n")[4]
}

func TestKeyDataIsUsedAndNeverWritten(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	_, secret := u.useKeyData()
	add := []string{"kubeconfig", "add", "eks", "--name", "prod", "--region", "eu-west-1", "-v",
		"--server", "https://" + target, "--certificate-authority", u.CAFile, "--bastion", "dev@" + u.bastion.Addr}
	for _, tt := range []struct {
		args []string
		code int
	}{
		{u.args("-v", "--bastion", "root@"+u.bastion.Addr), 6},
		{u.args("-v"), 0},
		{add, 0},
		{append(add, "-o", "terraform"), 0},
	} {
		if result := u.Run(tt.args...); result.Code != tt.code || strings.Contains(result.Stdout+result.Stderr, secret) {
			t.Errorf("%v: %+v", tt.args, result)
		}
	}

	u.bastion.Drop()
	u.stream() // with no plugin run, so the tunnel has kept the key
	for _, dir := range []string{u.Home, u.CacheDir(), u.Env.Get("TMPDIR")} {
		check.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), secret) {
				t.Errorf("the key is in %s", path)
			}
			return err
		}))
	}
}

func TestKeyDataAsItIsPasted(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	key, _ := u.useKeyData()
	for _, value := range []string{strings.TrimSpace(key), "\uFEFF" + strings.ReplaceAll(key, "\n", "\r\n"), "  " + strings.ReplaceAll(key, "\n", "\n  ")} {
		u.WantCredential(u.With(keyDataVariable + "=" + value).Run(u.args()...))
		u.tunnels("stop", "--all")
	}
	for value, cause := range map[string]string{
		strings.ReplaceAll(key, "\n", " "):             "does not hold a private key",
		base64.StdEncoding.EncodeToString([]byte(key)): "does not hold a private key",
		key[:len(key)/2]:                               "does not hold a private key",
		u.bastion.Key.PEM(t, "passphrase"):             "has a passphrase",
	} {
		result := u.With(keyDataVariable + "=" + value).Run(u.args("-v")...)
		if u.WantFailure(result, 2, keyDataVariable, cause); strings.Contains(result.Stderr, value[40:60]) {
			t.Errorf("the key is on stderr: %s", result.Stderr)
		}
	}
}

func TestKeyDataCountsAsTheOnlyKey(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	wrong := u.With(keyDataVariable + "=" + sshtest.NewKey(t).PEM(t, ""))
	u.WantFailure(wrong.Run(u.args()...), 6, "refused the key") // although the default key would work

	key, _ := u.useKeyData()
	u.mustSignIn()
	u.stream()
	u.WantFailure(wrong.Run(u.args()...), 6, "other settings (SSH key)")
	u.WantCredential(wrong.Run(u.args("--ssh-key", u.Write("copy", key))...)) // the flag wins, and the tunnel is shared
}
