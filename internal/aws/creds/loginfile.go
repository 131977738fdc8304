package creds

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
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

// A loginFile is one in which the AWS CLI keeps a login.
type loginFile struct {
	path   string
	name   string // such as: the SSO login for profile "dev"
	remedy string // the command that signs in
}

func (f loginFile) read() (string, error) {
	text, err := safefile.ReadText(f.path, maxTokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", f.errorf("was not found")
	}
	return text, err
}

// A savedLogin is the parsed text of a [loginFile].
type savedLogin interface {
	fileText() string
	expires() time.Time
}

func loadLogin[L savedLogin](f loginFile, parse func(text string) (L, bool)) (none L, _ error) {
	for try := range 2 {
		if try > 0 {
			safefile.AwaitJSON(f.path, maxTokenFile)
		}
		text, err := f.read()
		if err != nil {
			return none, err
		}
		if l, ok := parse(text); ok {
			return l, nil
		}
	}
	return none, f.errorf("is damaged: %s is not in the AWS CLI's form", f.path)
}

// currentLogin returns a login that has not expired. It first renews one that is due.
func currentLogin[L savedLogin, Grant any](ctx context.Context, api *awsapi.Client, f loginFile, mayRenew bool, parse func(string) (L, bool),
	due func(L) bool, refresh func(context.Context, L) (Grant, error),
) (none L, _ error) {
	l, err := loadLogin(f, parse)
	if err != nil {
		return none, err
	}
	if !mayRenew && due(l) && !time.Now().Before(l.expires()) {
		expired := f.errorf("expired %s ago", awsapi.Roughly(time.Since(l.expires())))
		return none, expired.WithRemedy("set Config.SaveLogins to renew it, or %s", f.remedy)
	}
	var renewal error
	wait.AgainIfSuspended(time.Now, func() time.Time {
		if mayRenew && due(l) {
			renewal = renewLogin(ctx, api, f, l, refresh)
			if kind := token.KindOf(renewal); (kind == token.ErrLogin || kind == token.ErrDenied) && !time.Now().Before(l.expires()) {
				for start := time.Now(); f.holds(l.fileText()) && time.Since(start) < rivalSaveTime; {
					time.Sleep(rivalSaveTime / 10)
				}
			}
			// Read the file again, since the AWS CLI may have renewed it first.
			if l, err = loadLogin(f, parse); err == nil && renewal == nil {
				return l.expires()
			}
		}
		return time.Time{}
	})
	if err != nil {
		return none, err
	}
	if !time.Now().Before(l.expires()) {
		return none, f.expired(l.expires(), renewal)
	}
	if renewal != nil && time.Until(l.expires()) < loginMargin {
		api.Logger.WarnContext(ctx, "could not renew the login, so using what is still valid", "expires", l.expires(), "error", renewal)
	}
	return l, nil
}

// errorf completes a sentence whose subject is the login.
func (f loginFile) errorf(format string, args ...any) *token.Error {
	return token.ErrLogin.Errorf("%s "+format, append([]any{f.name}, args...)...).WithRemedy("%s", f.remedy)
}

// expired reports that the login has expired, and why it was not renewed if that was tried.
func (f loginFile) expired(at time.Time, renewal error) error {
	ago := awsapi.Roughly(time.Since(at))
	switch kind := token.KindOf(renewal); {
	case renewal == nil:
		return f.errorf("expired %s ago", ago)
	case errors.Is(renewal, errCannotSave):
		return f.errorf("expired %s ago: %w", ago, renewal).WithRemedy("%s", token.Remedy(renewal))
	case (kind == token.ErrLogin || kind == token.ErrDenied || kind == token.ErrConfig) && !lacksPermission(renewal):
		return f.errorf("expired %s ago: %w", ago, renewal)
	}
	return renewal // signing in again would not help
}

// renewLogin saves what refresh returns in the file, under a lock. If the file no
// longer holds old, someone else has renewed the login or signed in or out, and
// it is left alone.
func renewLogin[L savedLogin, Grant any](ctx context.Context, api *awsapi.Client, f loginFile, old L, refresh func(context.Context, L) (Grant, error)) (err error) {
	if time.Until(old.expires()) > minFallbackLife {
		brief, cancel := wait.WithSoftTimeout(ctx, wait.FallbackTimeout)
		defer func() { err = wait.Explain(brief, err); cancel() }()
		ctx = brief
	}
	unlock, err := lockLogin(ctx, api, f.path)
	if err != nil {
		return err
	}
	defer unlock()
	if !f.holds(old.fileText()) {
		return nil
	}
	// A refresh token works once. If the next could not be saved, the login would be lost.
	if err := safefile.PrepareReplace(f.path, len(old.fileText())); err != nil {
		return cannotSave(f.path, err)
	}
	grant, err := refresh(ctx, old)
	if err != nil || !f.holds(old.fileText()) {
		return err
	}
	renewed, err := patch(old.fileText(), grant)
	if err != nil {
		return err
	}
	return cannotSave(f.path, safefile.ReplaceJSON(f.path, []byte(renewed)))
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

func (f loginFile) holds(text string) bool {
	current, err := f.read()
	return err == nil && current == text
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

// patch merges the fields of changes into the JSON object in text, so that fields
// which only the AWS CLI knows survive.
func patch[T any](text string, changes T) (string, error) {
	var fields, changed map[string]json.RawMessage
	encoded, err := json.Marshal(changes)
	if err = errors.Join(err, json.Unmarshal([]byte(text), &fields), json.Unmarshal(encoded, &changed)); err != nil {
		return "", err
	}
	maps.Copy(fields, changed)
	encoded, err = json.Marshal(fields)
	return string(encoded), err
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
