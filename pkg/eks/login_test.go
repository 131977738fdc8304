package eks_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (w *world) ssoLogin(l fakecloud.SSOLogin) fakecloud.SSOLogin {
	l = w.AddSSOLogin(l)
	check(w.t, l.WriteCache(w.home))
	w.config(l.Config("dev"))
	return l
}

func (w *world) read(path string) string {
	w.t.Helper()
	data, err := os.ReadFile(path)
	check(w.t, err)
	return string(data)
}

// A savedLogin is either kind of login, set up as profile "dev".
type savedLogin struct {
	arn, path, refreshToken string
	command                 string // signs in again
	foreignField            string // is in the file, and only the AWS CLI knows it
	renewal                 fakecloud.Op
}

func forEachLogin(t *testing.T, lifetime time.Duration, test func(*testing.T, *world, savedLogin)) {
	t.Run("sso", func(t *testing.T) {
		w := newWorld(t)
		l := w.ssoLogin(fakecloud.SSOLogin{Session: "corp", Lifetime: lifetime})
		test(t, w, savedLogin{l.ARN, l.CachePath(w.home), l.RefreshToken, "run: aws sso login --profile dev", `"startUrl"`, fakecloud.SSOCreateToken})
	})
	t.Run("console", func(t *testing.T) {
		w := newWorld(t)
		l := w.AddLogin("arn:aws:iam::"+account+":user/dev", lifetime)
		check(t, l.WriteCache(w.home))
		w.config("[profile dev]", "login_session = "+l.ARN)
		test(t, w, savedLogin{l.ARN, l.CachePath(w.home), l.RefreshToken, "run: aws login --profile dev", `"idToken"`, fakecloud.SigninCreateToken})
	})
}

func wantOnlyFile(t *testing.T, path string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(entries) != 1 {
		t.Errorf("the login's directory holds %v (%v)", entries, err)
	}
}

func TestLiveLoginIsOnlyRead(t *testing.T) {
	forEachLogin(t, time.Hour, func(t *testing.T, w *world, l savedLogin) {
		before := w.read(l.path)
		w.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		if w.read(l.path) != before {
			t.Error("the file changed")
		}
		w.wantCalls(l.renewal, 0)
	})
}

func TestExpiredLoginIsRenewedOnceAndStaysUsable(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, w *world, l savedLogin) {
		w.together(16, eks.Config{Profile: "dev", SaveLogins: true, Store: cache.NewMemory(0)}, l.arn)
		w.wantCalls(l.renewal, 1)
		wantOnlyFile(t, l.path)
		text := w.read(l.path)
		if !strings.Contains(text, l.foreignField) || strings.Contains(text, l.refreshToken) {
			t.Error("the file lost a field, or kept the spent refresh token")
		}
		if info, err := os.Stat(l.path); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
			t.Errorf("mode %v, %v", info.Mode(), err)
		}

		// The refresh token that was saved works in its turn.
		const field = `"expiresAt":"`
		year := strings.Index(text, field) + len(field)
		check(t, os.WriteFile(l.path, []byte(text[:year]+"2000"+text[year+4:]), 0o600))
		w.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		w.wantCalls(l.renewal, 2)
	})
}

func TestLoginThatCannotBeRenewedIsLeftAlone(t *testing.T) {
	forEachLogin(t, -3*time.Hour, func(t *testing.T, w *world, l savedLogin) {
		before, cfg := w.read(l.path), eks.Config{Profile: "dev", SaveLogins: true}
		w.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "expired 3h ago", l.command)
		w.wantCalls(fakecloud.Any, 0)

		for _, fault := range []fakecloud.Fault{fakecloud.Status(503), fakecloud.Reply(200, "application/json", "{}")} {
			w.Break(l.renewal, fault)
			if err := w.failure(cfg, token.ErrUnreachable); strings.Contains(token.Remedy(err), "login") {
				t.Errorf("an outage gets the advice %q", token.Remedy(err))
			}
		}
		w.Restore(l.renewal)
		w.Revoke(l.refreshToken)
		w.wantFailure(cfg, token.ErrLogin, "expired 3h ago", l.command)

		if w.read(l.path) != before {
			t.Error("the file changed")
		}
		wantOnlyFile(t, l.path)
	})
}

func TestLoginNearItsEndOutlivesAFailedRenewal(t *testing.T) {
	forEachLogin(t, 4*time.Minute, func(_ *testing.T, w *world, l savedLogin) {
		w.Revoke(l.refreshToken)
		w.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		w.wantCalls(l.renewal, 1)
	})
}

func TestRenewalYieldsToANewerLogin(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, w *world, l savedLogin) {
		w.Break(l.renewal, fakecloud.Hang())
		src, done := w.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Minute}), make(chan error)
		go func() {
			_, err := src.Token(t.Context())
			done <- err
		}()
		w.waitForCall(l.renewal)
		check(t, os.Remove(l.path)) // as `aws logout` does
		w.Restore(l.renewal)
		w.wantError(<-done, token.ErrLogin, l.command)
		if _, err := os.Stat(l.path); err == nil {
			t.Error("the renewal undid the logout")
		}
	})
}

// A copy would outlive a kill, and `aws logout` would not know of it.
func TestRenewalMakesNoCopyOfTheLoginAndOutlastsACancellation(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, w *world, l savedLogin) {
		w.Break(l.renewal, fakecloud.Hang())
		ctx, cancel := context.WithCancel(t.Context())
		src, done := w.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Minute}), make(chan struct{})
		go func() {
			defer close(done)
			_, _ = src.Token(ctx)
		}()
		w.waitForCall(l.renewal)
		wantOnlyFile(t, l.path)
		cancel()
		w.Restore(l.renewal)
		<-done

		w.wantSigner(eks.Config{Profile: "dev"}, l.arn)
		w.wantCalls(l.renewal, 1)
	})
}

func TestHungRenewalEndsWithItsContext(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ssoLogin(fakecloud.SSOLogin{Session: "corp", Lifetime: -time.Hour})
	w.Break(fakecloud.SSOCreateToken, fakecloud.Hang())
	src := w.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Hour})

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := src.Token(ctx)
		done <- err
	}()
	w.waitForCall(fakecloud.SSOCreateToken)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}

	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := src.Token(ctx)
	w.wantError(err, token.ErrUnreachable)
}

func TestConsoleLoginIsRenewedInTheRegionThatMadeIt(t *testing.T) {
	for field, region := range map[string]string{"": "eu-west-1", `"signInRegion":"ap-south-1",`: "ap-south-1"} {
		w := newWorld(t)
		w.env = append(w.ProxyEnv(), "HOME="+w.home, "USERPROFILE="+w.home)
		l := w.AddLogin("arn:aws:iam::"+account+":user/dev", -time.Hour)
		check(t, l.WriteCache(w.home))
		check(t, os.WriteFile(l.CachePath(w.home), []byte("{"+field+w.read(l.CachePath(w.home))[1:]), 0o600))
		w.config("[default]", "login_session = "+l.ARN, "region = eu-west-1")
		w.wantSigner(eks.Config{Region: "us-west-2", SaveLogins: true}, l.ARN)
		if host := w.Calls(fakecloud.SigninCreateToken)[0].Host; !strings.HasPrefix(host, region+".") {
			t.Errorf("renewed at %s, want %s", host, region)
		}
	}
}

func (w *world) waitForCall(op fakecloud.Op) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); w.Count(op) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("no call of %s", op)
		}
	}
}

func TestRenewalKeepsASymbolicLink(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, w *world, l savedLogin) {
		target := filepath.Join(t.TempDir(), "login.json")
		check(t, os.Rename(l.path, target))
		if err := os.Symlink(target, l.path); err != nil {
			t.Skip(err)
		}
		w.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		if _, err := os.Readlink(l.path); err != nil {
			t.Error(err)
		}
	})
}

func TestRefreshTokenIsNotSpentIfItsSuccessorCannotBeSaved(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("a directory's mode does not bind this user")
	}
	forEachLogin(t, -time.Hour, func(t *testing.T, w *world, l savedLogin) {
		check(t, os.Chmod(filepath.Dir(l.path), 0o500))
		defer func() { check(t, os.Chmod(filepath.Dir(l.path), 0o700)) }()
		w.wantFailure(eks.Config{Profile: "dev", SaveLogins: true}, token.ErrLogin, "cannot save")
		w.wantCalls(l.renewal, 0)
	})
}

func TestMissingOrDamagedLogin(t *testing.T) {
	forEachLogin(t, time.Hour, func(t *testing.T, w *world, l savedLogin) {
		whole := w.read(l.path)
		for _, text := range []string{"", "null", "{}", whole[:len(whole)-9]} {
			check(t, os.WriteFile(l.path, []byte(text), 0o600))
			w.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "damaged", l.path, l.command)
		}
		check(t, os.Remove(l.path))
		w.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "not found", l.command)
	})
}

func TestOlderFormOfSSO(t *testing.T) {
	w := newWorld(t)
	l := w.ssoLogin(fakecloud.SSOLogin{Region: "eu-west-1"})
	w.credentials("[dev]", w.user("stale").INI()) // SSO wins over keys
	w.wantSigner(eks.Config{Profile: "dev"}, l.ARN)
	w.Revoke(l.AccessToken)
	w.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "run: aws sso login --profile dev")
}

func TestAnotherSSOUserIsSeenAtOnce(t *testing.T) {
	w := newWorld(t)
	cfg := eks.Config{Profile: "dev", Store: cache.NewMemory(0)}
	for _, user := range []string{"dev@example.com", "ops@example.com"} {
		l := w.ssoLogin(fakecloud.SSOLogin{Session: "corp", User: user})
		w.together(4, cfg, l.ARN)
	}
	w.wantCalls(fakecloud.SSOGetRoleCredentials, 2)
}

func TestRoleOnARenewedLoginIsStoredUnderTheNewFile(t *testing.T) {
	forEachLogin(t, -time.Hour, func(_ *testing.T, w *world, _ savedLogin) {
		role := w.role("admin")
		cfg := eks.Config{Profile: "dev", SaveLogins: true, Store: cache.NewMemory(0), RoleARNs: []string{role.ARN}}
		w.wantSigner(cfg, role.SessionARN(optionSession))
		w.wantSigner(cfg, role.SessionARN(optionSession))
		w.wantCalls(fakecloud.AssumeRole, 1)
	})
}

func TestMFASessionOutlivesTheRenewalOfAConsoleLoginButNotANewOne(t *testing.T) {
	w := newWorld(t)
	const user = "arn:aws:iam::" + account + ":user/dev"
	check(t, w.AddLogin(user, time.Hour).WriteCache(w.home))
	admin := w.mfaProfile("login_session = " + user)
	cfg := eks.Config{SaveLogins: true, Store: cache.NewMemory(0), MFA: w.mfa}
	w.wantSigner(cfg, admin)

	_, err := w.source(eks.Config{Profile: "base", SaveLogins: true}).Renew(t.Context(), token.Token{})
	check(t, err)
	w.wantCalls(fakecloud.SigninCreateToken, 1)
	w.wantSigner(cfg, admin)
	w.wantPrompts(1)

	check(t, w.AddLogin(user, time.Hour).WriteCache(w.home))
	w.wantSigner(cfg, admin)
	w.wantPrompts(2)
}

func TestLoginDirectoryExpandsVariables(t *testing.T) {
	w := newWorld(t)
	l := w.AddLogin("arn:aws:iam::"+account+":user/dev", time.Hour)
	check(t, l.WriteCache(filepath.Join(w.home, "work")))
	w.config("[default]", "login_session = "+l.ARN)
	w.setenv("TEAM=work", "AWS_LOGIN_CACHE_DIRECTORY=~/$TEAM/.aws/login/cache")
	w.wantSigner(eks.Config{}, l.ARN)
}
