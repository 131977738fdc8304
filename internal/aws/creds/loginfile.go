package creds

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// A login is renewed when it has less than this left.
	loginMargin = 5 * time.Minute

	// With less than this left, a login is no fallback for a slow renewal.
	minFallbackLife = 30 * time.Second

	// The AWS CLI takes no lock. If it has used the refresh token first, it saves the
	// next one within this time.
	rivalSaveTime = 750 * time.Millisecond
)

var errCannotSave = errors.New("cannot save the login")

// A savedLogin is the JSON of a login. A field that it omits stays as it is in the file.
type savedLogin interface {
	// expiry returns the zero time if the login is not whole.
	expiry() time.Time
}

// A loginFile is one in which the AWS CLI keeps a login.
type loginFile[L savedLogin] struct {
	path   string
	name   string // such as: the SSO login for profile "dev"
	remedy string // the command that signs in

	// These are from the last load.
	text  string
	login L
}

func (f *loginFile[L]) read() (string, error) {
	text, err := safefile.ReadText(f.path, maxTokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", f.errorf("was not found")
	}
	return text, err
}

func parseLogin[L savedLogin](text string) (login L, ok bool) {
	err := json.Unmarshal([]byte(text), &login)
	return login, err == nil && !login.expiry().IsZero()
}

// load tries twice, since the AWS CLI may be writing the file.
func (f *loginFile[L]) load() error {
	for try := range 2 {
		if try > 0 {
			safefile.AwaitJSON(f.path, maxTokenFile)
		}
		text, err := f.read()
		if err != nil {
			return err
		}
		if login, ok := parseLogin[L](text); ok {
			f.text, f.login = text, login
			return nil
		}
	}
	return f.errorf("is damaged: %s is not in the AWS CLI's form", f.path)
}

func (f *loginFile[L]) timeLeft() time.Duration { return time.Until(f.login.expiry()) }

// unchanged reports whether the file still holds what was loaded.
func (f *loginFile[L]) unchanged() bool {
	current, err := f.read()
	return err == nil && current == f.text
}

// loadValid loads a login that has not expired. It first renews one that is due.
func (f *loginFile[L]) loadValid(ctx context.Context, api *awsapi.Client, mayRenew bool, due func(L) bool, refresh func(context.Context, L) (L, error)) error {
	err := f.load()
	if err != nil {
		return err
	}

	var renewal error
	wait.AgainIfSuspended(time.Now, func() time.Time {
		if !mayRenew || !due(f.login) {
			return time.Time{}
		}
		renewal = f.renew(ctx, api, refresh)
		if isRefusal(renewal) && f.timeLeft() <= 0 {
			for start := time.Now(); f.unchanged() && time.Since(start) < rivalSaveTime; {
				time.Sleep(rivalSaveTime / 10)
			}
		}
		// Read the file again, since the AWS CLI may have renewed it first.
		err = f.load()
		if err != nil || renewal != nil {
			return time.Time{}
		}
		return f.login.expiry()
	})

	left := f.timeLeft()
	ago := awsapi.Roughly(-left)
	switch {
	case err != nil:
		return err
	case left > 0:
		if renewal != nil && left < loginMargin {
			api.Logger.WarnContext(ctx, "could not renew the login, so using what is still valid", "expires", f.login.expiry(), "error", renewal)
		}
		return nil
	case !mayRenew && due(f.login):
		return f.errorf("expired %s ago", ago).WithRemedy("set Config.SaveLogins to renew it, or %s", f.remedy)
	case renewal == nil:
		return f.errorf("expired %s ago", ago)
	case errors.Is(renewal, errCannotSave):
		return f.errorf("expired %s ago: %w", ago, renewal).WithRemedy("%s", token.Remedy(renewal))
	case isRefusal(renewal) && !lacksPermission(renewal), token.KindOf(renewal) == token.ErrConfig:
		return f.errorf("expired %s ago: %w", ago, renewal)
	}
	return renewal // signing in again would not help
}

func isRefusal(err error) bool {
	return token.KindOf(err) == token.ErrLogin || token.KindOf(err) == token.ErrDenied
}

// errorf completes a sentence whose subject is the login.
func (f *loginFile[L]) errorf(format string, args ...any) *token.Error {
	return token.ErrLogin.Errorf("%s "+format, append([]any{f.name}, args...)...).WithRemedy("%s", f.remedy)
}

// renew saves what refresh returns in the file, under a lock. If the file has changed,
// someone else has renewed the login or signed in or out, and it is left alone.
func (f *loginFile[L]) renew(ctx context.Context, api *awsapi.Client, refresh func(context.Context, L) (L, error)) (err error) {
	if f.timeLeft() > minFallbackLife {
		brief, cancel := wait.WithSoftTimeout(ctx, wait.FallbackTimeout)
		defer func() { err = wait.Explain(brief, err); cancel() }()
		ctx = brief
	}
	unlock, err := lockLogin(ctx, api, f.path)
	if err != nil {
		return err
	}
	defer unlock()
	if !f.unchanged() {
		return nil
	}

	// A refresh token works once. If the next could not be saved, the login would be lost.
	if err := safefile.PrepareReplace(f.path, len(f.text)); err != nil {
		return cannotSave(f.path, err)
	}
	renewed, err := refresh(ctx, f.login)
	if err != nil || !f.unchanged() {
		return err
	}
	data, err := patch(f.text, renewed)
	if err != nil {
		return err
	}
	return cannotSave(f.path, safefile.ReplaceJSON(f.path, data))
}

// SaveLogin saves the JSON of a new login at path, under the lock that renewals
// take. Of api, it uses only the timeout and the logger.
func SaveLogin(ctx context.Context, api *awsapi.Client, path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return cannotSave(path, err)
	}
	unlock, err := lockLogin(ctx, api, path)
	if err != nil {
		return err
	}
	defer unlock()
	return cannotSave(path, safefile.ReplaceJSON(path, data))
}

// lockUserFile locks one of the user's own files, which commands share whatever
// their caches. Such a lock does not show that its holder has stalled, so after
// the timeout of one call the caller goes on without it.
func lockUserFile(ctx context.Context, api *awsapi.Client, path, awaited string) (unlock func(), waited bool, err error) {
	timeout := api.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer wait.Announce(ctx, api.Logger, awaited)()
	if unlock, waited, err = safefile.LockExisting(bounded, path); err == nil {
		return unlock, waited, nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, waited, ctx.Err()
	}
	api.Logger.DebugContext(ctx, "going on without a lock", "file", path, "error", err)
	return func() {}, waited, nil
}

func lockLogin(ctx context.Context, api *awsapi.Client, path string) (unlock func(), err error) {
	unlock, _, err = lockUserFile(ctx, api, path, "another command that is renewing the login in "+path)
	return unlock, err
}

// cannotSave returns nil if err is nil.
func cannotSave(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return token.ErrConfig.Errorf("%w in %s: %w", errCannotSave, path, err).
		WithRemedy("make that file writable, and check that the disk is not full")
}

// patch merges the fields of login into the JSON object in text, so that fields
// which only the AWS CLI knows survive.
func patch(text string, login savedLogin) ([]byte, error) {
	var fields map[string]json.RawMessage
	changes, err := json.Marshal(login)
	if err := errors.Join(err, json.Unmarshal([]byte(text), &fields), json.Unmarshal(changes, &fields)); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
