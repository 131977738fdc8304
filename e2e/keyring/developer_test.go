// Package keyring_test runs the plugin against a real gnome-keyring.
package keyring_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A developer has AWS keys and a Google login, neither of them under Home, so
// that any secret found there was written by the plugin.
type developer struct {
	*lab.User
	t     *testing.T
	cloud *fakecloud.Cloud
	keys  fakecloud.Credentials
}

func newDeveloper(t *testing.T, cacheMode string) *developer {
	t.Helper()
	l := lab.New(t)
	d := &developer{User: l.NewUser(t), t: t, cloud: l.Cloud, keys: l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")}
	login := l.NewUser(t).WriteFile("login.json", string(l.Cloud.AddGoogleUser("dev@example.com").JSON()))
	d.Setenv(d.keys.Env()...)
	d.Setenv("GOOGLE_APPLICATION_CREDENTIALS="+login, "KUBE_CLOUD_AUTH_CACHE="+cacheMode, "TMPDIR="+d.Home)
	return d
}

// A tokenResult is a token that the cloud accepts, and the plugin's stderr.
type tokenResult struct{ token, warnings string }

func (d *developer) eks(cluster, roleName string) tokenResult {
	d.t.Helper()
	role := d.cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/" + roleName, Trust: []string{d.keys.ARN}})
	return d.getToken(cluster, "eks", "--cluster-name", cluster, "--region", "eu-west-1", "--role-arn", role.ARN)
}

func (d *developer) gke() tokenResult {
	d.t.Helper()
	return d.getToken("", "gke")
}

func (d *developer) getToken(cluster string, args ...string) tokenResult {
	d.t.Helper()
	result := d.Run(lab.Plugin, append(args, "--token-only")...)
	token := strings.TrimSpace(result.Stdout)
	if _, err := d.cloud.Verify(token, cluster); err != nil || result.Code != 0 {
		d.t.Errorf("no valid token (%v): %v", err, result)
	}
	return tokenResult{token, result.Stderr}
}

func (d *developer) wantCalls(op fakecloud.Op, want int) {
	d.t.Helper()
	if got := d.cloud.Count(op); got != want {
		d.t.Errorf("%s was called %d times, want %d", op, got, want)
	}
}

// onDisk reports whether a file under Home, which is also the temporary directory,
// has one of secrets in its name or contents.
func (d *developer) onDisk(secrets ...string) (found bool) {
	d.t.Helper()
	err := filepath.WalkDir(d.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		found = found || slices.ContainsFunc(secrets, func(secret string) bool {
			return strings.Contains(path+string(data), secret)
		})
		return err
	})
	if err != nil {
		d.t.Fatal(err)
	}
	return found
}

// wantEntries checks how many encrypted and plain entries `cache list` reports.
func (d *developer) wantEntries(wantSealed, wantPlain int) {
	d.t.Helper()
	var listing struct{ Entries []struct{ Sealed bool } }
	output := d.MustRun(lab.Plugin, "cache", "list", "-o", "json")
	if err := json.Unmarshal([]byte(output), &listing); err != nil {
		d.t.Fatal(err)
	}
	sealed := 0
	for _, entry := range listing.Entries {
		if entry.Sealed {
			sealed++
		}
	}
	if sealed != wantSealed || len(listing.Entries)-sealed != wantPlain {
		d.t.Errorf("want %d sealed and %d plain entries, got %s", wantSealed, wantPlain, output)
	}
}
