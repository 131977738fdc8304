// Package cache tests the cache as separate processes use it.
package cache

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	devARN   = "arn:aws:iam::111122223333:user/dev"
	roleARN  = "arn:aws:iam::111122223333:role/admin"
	devEmail = "dev@example.com"
)

// A signIn is a command that costs one upstream call when nothing is cached.
type signIn struct {
	*clitest.User
	args []string
	who  string
	op   fakecloud.Op
}

func (s signIn) run(more ...string) (token, stderr string) {
	s.T.Helper()
	r := s.Run(append(s.args[:len(s.args):len(s.args)], more...)...)
	answer, _ := s.WantPrincipal(r, s.who)
	return answer.Token, r.Stderr
}

func (s signIn) wantCalls(want int) {
	s.T.Helper()
	if got := s.Count(s.op); got != want {
		s.T.Errorf("%d calls of %s, want %d", got, s.op, want)
	}
}

func google(t *testing.T) signIn {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("adc.json", string(u.Cloud.AddGoogleUser(devEmail).JSON())))
	return signIn{u, []string{"gke"}, devEmail, fakecloud.GoogleToken}
}

func awsRole(t *testing.T) signIn {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv(u.Cloud.AddUser(devARN).Env()...)
	role := u.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{devARN}})
	return signIn{u, []string{"eks", "--cluster-name", clitest.Cluster, "--role-arn", roleARN}, role.SessionARN("EKSGetTokenAuth"), fakecloud.AssumeRole}
}

func bothClouds(t *testing.T, test func(*testing.T, signIn)) {
	t.Parallel()
	t.Run("eks", func(t *testing.T) { test(t, awsRole(t)) })
	t.Run("gke", func(t *testing.T) { test(t, google(t)) })
}

func filesUnder(t *testing.T, root string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func TestManyProcessesMakeOneCall(t *testing.T) {
	bothClouds(t, func(_ *testing.T, s signIn) {
		s.Break(s.op, fakecloud.Delay(300*time.Millisecond))
		var running []func() clitest.Result
		for range 64 {
			running = append(running, s.Start(s.Command(s.args...)))
		}
		for _, wait := range running {
			s.WantPrincipal(wait(), s.who)
		}
		s.wantCalls(1)
	})
}

func TestDamagedEntriesAreRepaired(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.run()
		entries, _ := filepath.Glob(filepath.Join(s.CacheDir(), "*.entry"))
		for _, path := range entries {
			info, _ := os.Stat(path)
			if err := os.Truncate(path, info.Size()-1); err != nil {
				t.Fatal(err)
			}
		}
		s.run()
		s.run()
		s.wantCalls(2)
	})
}

func TestRefreshFlagMintsAndStores(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		first, _ := s.run()
		second, _ := s.run("--refresh")
		if third, _ := s.run(); second == first || third != second {
			t.Errorf("new: %v; stored: %v", second != first, third == second)
		}
		s.wantCalls(2)
	})
}

func TestModeNoneReadsAndWritesNothing(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		before := filesUnder(t, s.Home)
		s.run("--cache", "none")
		s.WantFailure(s.Run(append([]string{"--cache", "none", "--timeout", "1ns"}, s.args...)...), 5)
		s.WantFailure(s.Run(s.args[0], "--nonsense", "--cache", "none"), 2)
		if after := filesUnder(t, s.Home); len(after) != len(before) {
			t.Errorf("home now holds %v", after)
		}
		s.run()
		s.run("--cache", "none")
		s.wantCalls(3)
	})
}

func TestMissingOrUnsetHomeStillGivesAToken(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		before := filesUnder(t, s.Home) // also the working directory
		tmp := t.TempDir()
		s.Setenv("TMPDIR="+tmp, "HOME="+s.Path("missing"), "LocalAppData="+s.Path("missing"))
		s.run()
		s.Unsetenv("HOME", "USERPROFILE", "LocalAppData")
		if _, stderr := s.run(); !strings.Contains(stderr, "--cache-dir") {
			t.Errorf("stderr: %s", stderr)
		}
		if after := append(filesUnder(t, s.Home), filesUnder(t, tmp)[1:]...); len(after) != len(before) {
			t.Errorf("now there are %v", after)
		}
	})
}

func TestFailedRefreshGivesTheOldTokenAndAWarning(t *testing.T) {
	s := google(t)
	old, _ := s.run()
	s.age(58 * time.Minute)
	s.Break(s.op, fakecloud.Status(500))
	if got, stderr := s.run(); got != old || !strings.Contains(stderr, "warning: could not refresh") {
		t.Errorf("the old token: %v; stderr: %s", got == old, stderr)
	}
	s.Restore(s.op)
	if got, stderr := s.run(); got == old || stderr != "" {
		t.Errorf("a new token: %v; stderr: %s", got != old, stderr)
	}
}

func TestEntryDatedInTheFutureIsAMiss(t *testing.T) {
	s := google(t)
	s.run()
	s.age(-time.Hour)
	s.run()
	s.wantCalls(2)
}

func TestListShowsNoSecretAndClearKeepsOtherFiles(t *testing.T) {
	s := awsRole(t)
	s.Setenv("KUBE_CLOUD_AUTH_CACHE_DIR=" + s.Path("shared"))
	notes := s.Write("shared/notes.txt", "mine")
	s.Setenv(clitest.ExecInfo("v1"))
	tok, _ := s.run()
	s.Run("eks") // a failure, for the log

	text, asJSON := s.Run("cache", "list").Stdout, s.Run("cache", "list", "-o", "json").Stdout
	var listing struct{ Entries []struct{ Expires time.Time } }
	if err := json.Unmarshal([]byte(asJSON), &listing); err != nil || len(listing.Entries) != 2 || listing.Entries[0].Expires.IsZero() {
		t.Errorf("got %s, %v", asJSON, err)
	}
	if !strings.Contains(text, clitest.Cluster) || !strings.Contains(text, "admin") {
		t.Errorf("got %s", text)
	}
	for _, secret := range append(s.Secrets(), tok) {
		if strings.Contains(text+asJSON, secret) {
			t.Errorf("a secret is in %s%s", text, asJSON)
		}
	}

	r := s.Run("cache", "clear")
	if left := filesUnder(t, s.Path("shared"))[1:]; r.Code != 0 || len(left) != 1 || left[0] != notes {
		t.Errorf("got %+v, which left %v", r, left)
	}
}
