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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (e *testEnv) ssoLogin(l fakecloud.SSOLogin) fakecloud.SSOLogin {
	l = e.AddSSOLogin(l)
	check.NoError(e.T, l.WriteCache(e.Home))
	e.config(l.Config("dev"))
	return l
}

func (e *testEnv) read(path string) string {
	e.T.Helper()
	data, err := os.ReadFile(path)
	check.NoError(e.T, err)
	return string(data)
}

// A savedLogin is either kind of login, set up as profile "dev".
type savedLogin struct {
	arn, path, refreshToken string
	command                 string // signs in again
	cliOnlyField            string // is in the file, and only the AWS CLI knows it
	renewal                 fakecloud.Op
}

func forEachLogin(t *testing.T, lifetime time.Duration, test func(*testing.T, *testEnv, savedLogin)) {
	t.Run("sso", func(t *testing.T) {
		e := newTestEnv(t)
		l := e.ssoLogin(fakecloud.SSOLogin{Session: "corp", Lifetime: lifetime})
		test(t, e, savedLogin{l.ARN, l.CachePath(e.Home), l.RefreshToken, "run: aws sso login --profile dev", `"startUrl"`, fakecloud.SSOCreateToken})
	})
	t.Run("console", func(t *testing.T) {
		e := newTestEnv(t)
		l := e.AddLogin("arn:aws:iam::"+account+":user/dev", lifetime)
		check.NoError(t, l.WriteCache(e.Home))
		e.config("[profile dev]", "login_session = "+l.ARN)
		test(t, e, savedLogin{l.ARN, l.CachePath(e.Home), l.RefreshToken, "run: aws login --profile dev", `"idToken"`, fakecloud.SigninCreateToken})
	})
}

func wantOnlyFile(t *testing.T, path string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(entries) != 1 {
		t.Errorf("the login's directory holds %v (%v)", entries, err)
	}
}

func TestValidLoginIsNotRewritten(t *testing.T) {
	forEachLogin(t, time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		before := e.read(l.path)
		e.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		if e.read(l.path) != before {
			t.Error("the file changed")
		}
		e.WantCalls(l.renewal, 0)
	})
}

func TestExpiredLoginIsRenewedOnceAndStaysUsable(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		e.mintInParallel(16, eks.Config{Profile: "dev", SaveLogins: true, Store: cache.NewMemory(0)}, l.arn)
		e.WantCalls(l.renewal, 1)
		wantOnlyFile(t, l.path)
		text := e.read(l.path)
		if !strings.Contains(text, l.cliOnlyField) || strings.Contains(text, l.refreshToken) {
			t.Error("the file lost a field, or kept the spent refresh token")
		}
		if info, err := os.Stat(l.path); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
			t.Errorf("mode %v, %v", info.Mode(), err)
		}

		// The refresh token that was saved also works.
		const field = `"expiresAt":"`
		year := strings.Index(text, field) + len(field)
		check.NoError(t, os.WriteFile(l.path, []byte(text[:year]+"2000"+text[year+4:]), 0o600))
		e.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		e.WantCalls(l.renewal, 2)
	})
}

func TestLoginThatCannotBeRenewedIsLeftAlone(t *testing.T) {
	forEachLogin(t, -3*time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		before, cfg := e.read(l.path), eks.Config{Profile: "dev", SaveLogins: true}
		e.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "expired 3h ago", l.command)
		e.WantCalls(fakecloud.Any, 0)

		for _, fault := range []fakecloud.Fault{fakecloud.Status(503), fakecloud.Reply(200, "application/json", "{}")} {
			e.Break(l.renewal, fault)
			if err := e.failure(cfg, token.ErrUnreachable); strings.Contains(token.Remedy(err), "login") {
				t.Errorf("an outage gets the advice %q", token.Remedy(err))
			}
		}
		e.Restore(l.renewal)
		e.Revoke(l.refreshToken)
		// This error also wraps the refusal, which is of another kind.
		_, err := e.source(cfg).Token(t.Context())
		outermost, ok := errors.AsType[*token.Error](err)
		if !ok {
			t.Fatalf("got %v", err)
		}
		e.WantError(outermost.Kind.Errorf("%v", err).WithRemedy("%s", token.Remedy(err)), token.ErrLogin, "expired 3h ago", l.command)

		if e.read(l.path) != before {
			t.Error("the file changed")
		}
		wantOnlyFile(t, l.path)
	})
}

func TestNearlyExpiredLoginSurvivesAFailedRenewal(t *testing.T) {
	forEachLogin(t, 4*time.Minute, func(_ *testing.T, e *testEnv, l savedLogin) {
		e.Revoke(l.refreshToken)
		e.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		e.WantCalls(l.renewal, 1)
	})
}

func TestRenewalDoesNotUndoALogout(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		e.Break(l.renewal, fakecloud.Hang())
		src, done := e.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Minute}), make(chan error)
		go func() {
			_, err := src.Token(t.Context())
			done <- err
		}()
		e.waitForCall(l.renewal)
		check.NoError(t, os.Remove(l.path)) // as `aws logout` does
		e.Restore(l.renewal)
		e.WantError(<-done, token.ErrLogin, l.command)
		if _, err := os.Stat(l.path); err == nil {
			t.Error("the renewal undid the logout")
		}
	})
}

// A copy would outlive a kill, and `aws logout` would not know of it.
func TestRenewalMakesNoCopyOfTheLoginAndOutlastsACancellation(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		e.Break(l.renewal, fakecloud.Hang())
		ctx, cancel := context.WithCancel(t.Context())
		src, done := e.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Minute}), make(chan struct{})
		go func() {
			defer close(done)
			_, _ = src.Token(ctx)
		}()
		e.waitForCall(l.renewal)
		wantOnlyFile(t, l.path)
		cancel()
		e.Restore(l.renewal)
		<-done

		e.wantSigner(eks.Config{Profile: "dev"}, l.arn)
		e.WantCalls(l.renewal, 1)
	})
}

func TestHungRenewalEndsWithItsContext(t *testing.T) {
	t.Parallel()
	e := newTestEnv(t)
	e.ssoLogin(fakecloud.SSOLogin{Session: "corp", Lifetime: -time.Hour})
	e.Break(fakecloud.SSOCreateToken, fakecloud.Hang())
	src := e.source(eks.Config{Profile: "dev", SaveLogins: true, Timeout: time.Hour})

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := src.Token(ctx)
		done <- err
	}()
	e.waitForCall(fakecloud.SSOCreateToken)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}

	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := src.Token(ctx)
	e.WantError(err, token.ErrUnreachable)
}

func TestConsoleLoginIsRenewedInTheRegionThatMadeIt(t *testing.T) {
	for field, region := range map[string]string{"": "eu-west-1", `"signInRegion":"ap-south-1",`: "ap-south-1"} {
		e := newTestEnv(t)
		e.Env = append(e.ProxyEnv(), "HOME="+e.Home, "USERPROFILE="+e.Home)
		l := e.AddLogin("arn:aws:iam::"+account+":user/dev", -time.Hour)
		check.NoError(t, l.WriteCache(e.Home))
		check.NoError(t, os.WriteFile(l.CachePath(e.Home), []byte("{"+field+e.read(l.CachePath(e.Home))[1:]), 0o600))
		e.config("[default]", "login_session = "+l.ARN, "region = eu-west-1")
		e.wantSigner(eks.Config{Region: "us-west-2", SaveLogins: true}, l.ARN)
		if host := e.Calls(fakecloud.SigninCreateToken)[0].Host; !strings.HasPrefix(host, region+".") {
			t.Errorf("renewed at %s, want %s", host, region)
		}
	}
}

func (e *testEnv) waitForCall(op fakecloud.Op) {
	e.T.Helper()
	for deadline := time.Now().Add(time.Minute); e.Count(op) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			e.T.Fatalf("no call of %s", op)
		}
	}
}

func TestRenewalKeepsASymbolicLink(t *testing.T) {
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		target := filepath.Join(t.TempDir(), "login.json")
		check.NoError(t, os.Rename(l.path, target))
		if err := os.Symlink(target, l.path); err != nil {
			t.Skip(err)
		}
		e.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		if _, err := os.Readlink(l.path); err != nil {
			t.Error(err)
		}
	})
}

func TestRefreshTokenIsNotUsedIfTheNewOneCannotBeSaved(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("a file's mode does not bind this user")
	}
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		check.NoError(t, os.Chmod(l.path, 0o400))
		e.wantFailure(eks.Config{Profile: "dev", SaveLogins: true}, token.ErrLogin, "cannot save")
		e.WantCalls(l.renewal, 0)
	})
}

func TestMissingOrDamagedLogin(t *testing.T) {
	forEachLogin(t, time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		whole := e.read(l.path)
		for _, text := range []string{"", "null", "{}", whole[:len(whole)-9]} {
			check.NoError(t, os.WriteFile(l.path, []byte(text), 0o600))
			e.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "damaged", l.path, l.command)
		}
		check.NoError(t, os.Remove(l.path))
		e.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "not found", l.command)
	})
}

func TestLegacySSO(t *testing.T) {
	e := newTestEnv(t)
	l := e.ssoLogin(fakecloud.SSOLogin{Region: "eu-west-1"})
	e.credentials("[dev]", e.user("stale").INI()) // SSO wins over keys
	e.wantSigner(eks.Config{Profile: "dev"}, l.ARN)
	e.Revoke(l.AccessToken)
	e.wantFailure(eks.Config{Profile: "dev"}, token.ErrLogin, "run: aws sso login --profile dev")
}

func TestAnotherSSOUserIsSeenAtOnce(t *testing.T) {
	e := newTestEnv(t)
	cfg := eks.Config{Profile: "dev", Store: cache.NewMemory(0)}
	for _, user := range []string{"dev@example.com", "ops@example.com"} {
		l := e.ssoLogin(fakecloud.SSOLogin{Session: "corp", User: user})
		e.mintInParallel(4, cfg, l.ARN)
	}
	e.WantCalls(fakecloud.SSOGetRoleCredentials, 2)
}

func TestRoleOnARenewedLoginIsStoredUnderTheNewFile(t *testing.T) {
	forEachLogin(t, -time.Hour, func(_ *testing.T, e *testEnv, _ savedLogin) {
		role := e.role("admin")
		cfg := eks.Config{Profile: "dev", SaveLogins: true, Store: cache.NewMemory(0), RoleARNs: []string{role.ARN}}
		e.wantSigner(cfg, role.SessionARN(optionSession))
		e.wantSigner(cfg, role.SessionARN(optionSession))
		e.WantCalls(fakecloud.AssumeRole, 1)
	})
}

func TestMFASessionOutlivesTheRenewalOfAConsoleLoginButNotANewOne(t *testing.T) {
	e := newTestEnv(t)
	const user = "arn:aws:iam::" + account + ":user/dev"
	check.NoError(t, e.AddLogin(user, time.Hour).WriteCache(e.Home))
	admin := e.mfaProfile("login_session = " + user)
	cfg := eks.Config{SaveLogins: true, Store: cache.NewMemory(0), MFA: e.mfa}
	e.wantSigner(cfg, admin)

	_, err := e.source(eks.Config{Profile: "base", SaveLogins: true}).Renew(t.Context(), token.Token{})
	check.NoError(t, err)
	e.WantCalls(fakecloud.SigninCreateToken, 1)
	e.wantSigner(cfg, admin)
	e.wantPrompts(1)

	check.NoError(t, e.AddLogin(user, time.Hour).WriteCache(e.Home))
	e.wantSigner(cfg, admin)
	e.wantPrompts(2)
}

func TestLoginDirectoryExpandsVariables(t *testing.T) {
	e := newTestEnv(t)
	l := e.AddLogin("arn:aws:iam::"+account+":user/dev", time.Hour)
	check.NoError(t, l.WriteCache(filepath.Join(e.Home, "work")))
	e.config("[default]", "login_session = "+l.ARN)
	e.Setenv("TEAM=work", "AWS_LOGIN_CACHE_DIRECTORY=~/$TEAM/.aws/login/cache")
	e.wantSigner(eks.Config{}, l.ARN)
}
