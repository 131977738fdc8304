package plugin

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// After a login fails, the plugin starts no other for this long. Otherwise each
// waiting command, and each of kubectl's own retries, would open another tab.
const loginCooldown = 10 * time.Second

// FindLogin returns the login that the invocation's identity depends on.
func (s *Session) FindLogin() (cloud.Login, error) { return s.inv.Config.Login(s.Options()) }

// StartLogin waits for the user until --timeout, or until a signal.
func (s *Session) StartLogin(ctx context.Context, login cloud.Login, opts cloud.LoginOptions) error {
	ctx, stop := UntilSignal(ctx)
	defer stop()
	timeout := cmp.Or(s.inv.Common.Timeout, cloud.LoginTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	switch err := login.Start(ctx, opts); {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return token.ErrLogin.Errorf("the login was interrupted: %w", context.Canceled).WithRemedy("log in again; any previous login is unchanged")
	case token.KindOf(err) == token.ErrUnreachable && token.Remedy(err) != "":
		return err // it was the cloud that did not answer, not the user
	}
	return token.ErrLogin.Errorf("the login was not finished within %s", timeout).WithRemedy("log in again, and approve the request in the browser")
}

// EndLogin also clears the cache, whether or not the cloud could be told. An entry
// does not say which login it came from.
func (s *Session) EndLogin(ctx context.Context, login cloud.Login) (found bool, err error) {
	ctx, stop := UntilSignal(ctx)
	defer stop()
	found, err = login.End(ctx)
	if s.dir == "" {
		return found, err
	}
	if _, cacheErr := cache.NewDir(s.dir).Clear(context.WithoutCancel(ctx)); err == nil && cacheErr != nil {
		err = token.ErrConfig.Errorf("the login has ended, but its cache entries remain: %w", cacheErr).WithRemedy("remove %s", s.dir)
	}
	return found, err
}

// WithLogin calls try, and calls it again after a login if --login allows one.
// Of parallel commands, one starts the login and the others wait for it.
func (s *Session) WithLogin(ctx context.Context, try func() error) error {
	err := try()
	if remedy.LoginID(err) == "" || !s.mayLogIn() {
		return err
	}
	login, findErr := s.FindLogin()
	if findErr != nil || login.ID() != remedy.LoginID(err) || !login.CanStart() {
		return err
	}
	unlock, lockErr := s.lockLogin(ctx, login)
	if lockErr != nil {
		s.host.Logger.WarnContext(ctx, "not starting a login", "error", lockErr)
		return err
	}
	s.host.Files.Forget()
	if err = try(); login.ID() != remedy.LoginID(err) { // another command has logged in
		unlock()
		return err
	}
	err = s.startUnlessJustFailed(ctx, login, err)
	unlock()
	if err != nil {
		return err
	}
	s.host.Files.Forget()
	return try()
}

func (s *Session) mayLogIn() bool {
	mode := s.inv.Common.Login
	return mode == execentry.LoginAlways || mode != execentry.LoginNever && isTerminal(s.host.Stdin)
}

func (s *Session) lockLogin(ctx context.Context, login cloud.Login) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(login.LockFile()), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cloud.LoginTimeout)
	defer cancel()
	defer wait.Announce(ctx, s.host.Logger, "the login that another command has started")()
	return safefile.Lock(ctx, login.LockFile())
}

// startUnlessJustFailed returns cause if it starts no login.
func (s *Session) startUnlessJustFailed(ctx context.Context, login cloud.Login, cause error) error {
	marker := login.LockFile() + ".failed"
	if info, err := os.Stat(marker); err == nil && time.Since(info.ModTime()).Abs() < loginCooldown {
		return cause
	}
	messages, closeMessages := s.promptOutput()
	defer closeMessages()
	err := s.StartLogin(ctx, login, cloud.LoginOptions{Messages: messages})
	_ = os.Remove(marker)
	if err != nil && !errors.Is(err, context.Canceled) {
		_ = os.WriteFile(marker, nil, 0o600)
	}
	return err
}
