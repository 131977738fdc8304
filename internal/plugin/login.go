package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// After a login fails, the plugin starts no other for this long. Otherwise each
	// waiting command, and each of kubectl's own retries, would open another tab.
	loginCooldown = 10 * time.Second

	// After starting this many logins, the plugin starts no other until one succeeds.
	maxLoginAttempts = 3

	loginPoll    = 200 * time.Millisecond
	maxLoginFile = 1 << 20

	deviceCodeVariable = "KUBE_CLOUD_AUTH_USE_DEVICE_CODE"
)

// FindLogin returns the login that the invocation's identity depends on.
func (s *Session) FindLogin() (cloud.Login, error) { return s.inv.Config.Login(s.Options()) }

// StartLogin gets a new login, even if the saved one works. It waits until the user
// has logged in, on its page or through any other program, or until --timeout.
func (s *Session) StartLogin(ctx context.Context, login cloud.Login, opts cloud.LoginOptions) error {
	ctx, stop := s.untilLoggedIn(ctx, login, login.IsNew)
	defer stop()
	return s.start(ctx, login, opts)
}

// untilLoggedIn returns the context for every wait for a login. It is cancelled with
// [cloud.ErrLoggedIn] once the login's file is complete, and isNew accepts it.
func (s *Session) untilLoggedIn(ctx context.Context, login cloud.Login, isNew func(text, old string) bool) (_ context.Context, stop func()) {
	ctx, endTimeout := context.WithTimeout(ctx, s.loginTimeout())
	ctx, cancel := context.WithCancelCause(ctx)
	old := savedLogin(login)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(loginPoll) {
			if text := savedLogin(login); text != old && json.Valid([]byte(text)) && isNew(text, old) {
				cancel(cloud.ErrLoggedIn)
			}
		}
	}()
	return ctx, endTimeout
}

func (s *Session) loginTimeout() time.Duration {
	return cmp.Or(s.inv.Common.Timeout, cloud.LoginTimeout)
}

func savedLogin(login cloud.Login) string {
	text, _ := safefile.ReadText(login.ID(), maxLoginFile)
	return text
}

func (s *Session) start(ctx context.Context, login cloud.Login, opts cloud.LoginOptions) error {
	if value := s.Options().Env.Get(deviceCodeVariable); value != "" && opts.UseDeviceCode == nil {
		use, err := strconv.ParseBool(value)
		if err != nil {
			return token.ErrConfig.Errorf("%s is %q", deviceCodeVariable, value).WithRemedy("set it to true or false, or unset it")
		}
		opts.UseDeviceCode = &use
	}
	ctx, stop := UntilSignal(ctx)
	defer stop()
	switch err := login.Start(ctx, opts); {
	case err == nil:
		_ = os.Remove(attemptsFile(login))
		s.host.Files.Forget()
		return nil
	case ctx.Err() == nil, errors.Is(context.Cause(ctx), cloud.ErrLoggedIn):
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return token.ErrLogin.Errorf("the login was interrupted: %w", context.Canceled).WithRemedy("log in again; any previous login is unchanged")
	case token.KindOf(err) == token.ErrUnreachable && token.Remedy(err) != "":
		return err // it was the cloud that did not answer, not the user
	}
	return token.ErrLogin.Errorf("the login was not finished within %s", s.loginTimeout()).WithRemedy("log in again, and approve the request in the browser")
}

// WithLogin calls try, and calls it again after a login if --login allows one.
// Of parallel commands, one starts the login and the others wait for it.
func (s *Session) WithLogin(ctx context.Context, try func() error) error {
	cause := try()
	if remedy.LoginID(cause) == "" || !s.MayLogIn() {
		return cause
	}
	login, err := s.FindLogin()
	if err != nil || login.ID() != remedy.LoginID(cause) || !login.CanStart() {
		return cause
	}
	// The saved login cannot be renewed, so any change is a new one.
	ctx, stop := s.untilLoggedIn(ctx, login, func(_, _ string) bool { return true })
	defer stop()
	unlock, err := s.lockLogin(ctx, login, cause)
	s.host.Files.Forget()
	switch {
	case err != nil && errors.Is(context.Cause(ctx), cloud.ErrLoggedIn):
		return try()
	case err != nil:
		s.host.Logger.WarnContext(ctx, "not starting a login", "error", err)
		return cause
	}
	cause = try()
	if login.ID() != remedy.LoginID(cause) { // another command has logged in
		unlock()
		return cause
	}
	err = s.startUnlessIgnored(ctx, login, cause)
	unlock()
	if err != nil {
		return err
	}
	return try()
}

// MayLogIn reports whether --login allows one. On a terminal, even "always" needs someone who sees it.
func (s *Session) MayLogIn() bool {
	if !IsTerminal(s.host.Stdin) {
		return s.inv.Common.Login == execentry.LoginAlways
	}
	return s.inv.Common.Login != execentry.LoginNever && s.attended()
}

func (s *Session) lockLogin(ctx context.Context, login cloud.Login, cause error) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(login.LockFile()), 0o700); err != nil {
		return nil, err
	}
	defer wait.Announce(ctx, s.host.Logger, "the login that another command has started; if its page is gone, "+remedy.ForCLI(cause))()
	return safefile.Lock(ctx, login.LockFile())
}

// attemptsFile has a line for each login that the plugin has started, and for each
// failure. A line names the saved login by its hash, so it does not count against the next.
func attemptsFile(login cloud.Login) string { return login.LockFile() + ".attempts" }

// startUnlessIgnored returns cause if it starts no login. It records the attempt
// first, so that a run which is killed counts too.
func (s *Session) startUnlessIgnored(ctx context.Context, login cloud.Login, cause error) error {
	path, key := attemptsFile(login), token.NewKey("login", login.ID(), savedLogin(login)).String()
	started, failed := "started "+key+"\n", "failed "+key+"\n"
	attempts, _ := safefile.ReadText(path, maxLoginFile)
	if strings.Count(attempts, started) >= maxLoginAttempts {
		return fmt.Errorf("%w, and the last %d logins were not finished", cause, maxLoginAttempts)
	}
	if info, err := os.Stat(path); err == nil && strings.HasSuffix(attempts, failed) && time.Since(info.ModTime()).Abs() < loginCooldown {
		return cause
	}
	if safefile.Write(path, []byte(attempts+started), 0o600) != nil {
		return cause // the login could not be saved either
	}
	messages, closeMessages := s.promptOutput()
	defer closeMessages()
	fmt.Fprintf(messages, "Starting a login. To do it in another terminal, %s\n", oneline.Of(remedy.ForCLI(cause)))
	err := s.start(ctx, login, cloud.LoginOptions{Messages: messages})
	if err != nil && !errors.Is(err, context.Canceled) {
		_ = safefile.Write(path, []byte(attempts+started+failed), 0o600)
	}
	return err
}

// ForgetLogins removes what logins have left in a cache directory, which may be "".
// Neither an entry nor a tunnel says which login it came from, so all entries go, and
// all tunnels but those of plain SSH.
func ForgetLogins(ctx context.Context, dir string, env environ.Env) (failures []error) {
	for _, t := range tunnel.List(ctx, dir, env) {
		if !t.PlainSSH {
			if _, err := tunnel.Stop(ctx, dir, env, t.Port); err != nil {
				failures = append(failures, fmt.Errorf("a tunnel may still hold the login's keys: %w", err))
			}
		}
	}
	if dir == "" {
		return failures
	}
	if _, err := ClearCache(ctx, dir); err != nil {
		failures = append(failures, token.ErrConfig.Errorf("the login's cache entries remain: %w", err).WithRemedy("remove %s", dir))
	}
	return failures
}
