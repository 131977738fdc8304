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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// A login is renewed when it has less than this left.
	loginMargin = 5 * time.Minute

	// How long a renewal goes on once its caller has cancelled. The reply holds
	// the only refresh token that still works.
	renewalGrace = 3 * time.Second
)

// A loginFile is one in which the AWS CLI keeps a login.
type loginFile struct {
	path   string
	name   string // such as: the SSO login for profile "dev"
	remedy string // the command that signs in
}

func (f loginFile) read() (string, error) {
	text, err := textfile.Read(f.path, maxTokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", f.errorf("was not found")
	}
	return text, err
}

func loadLogin[Login any](f loginFile, parse func(text string) (Login, bool)) (Login, error) {
	var none Login
	text, err := f.read()
	if err != nil {
		return none, err
	}
	login, ok := parse(text)
	if !ok {
		return none, f.errorf("is damaged: %s is not in the AWS CLI's form", f.path)
	}
	return login, nil
}

// errorf completes a sentence whose subject is the login.
func (f loginFile) errorf(format string, args ...any) error {
	return token.ErrLogin.Errorf("%s "+format, append([]any{f.name}, args...)...).WithRemedy("%s", f.remedy)
}

// expired reports that the login has expired, and why it was not renewed if that was tried.
func (f loginFile) expired(at time.Time, renewal error) error {
	ago := awsapi.Roughly(time.Since(at))
	switch {
	case renewal == nil:
		return f.errorf("expired %s ago", ago)
	case errors.Is(renewal, token.ErrLogin), errors.Is(renewal, token.ErrDenied), errors.Is(renewal, token.ErrConfig):
		return f.errorf("expired %s ago: %w", ago, renewal)
	}
	return renewal // signing in again would not help
}

// renewLogin saves what refresh returns in the file, under a lock. If the file
// no longer holds the text old, someone else has renewed the login or signed
// in or out, and it is left alone.
func renewLogin[Grant any](ctx context.Context, c *Chain, f loginFile, old string, refresh func(context.Context) (Grant, error)) error {
	unlock, err := c.lock(ctx, "login", f.path)
	if err != nil {
		return err
	}
	defer unlock()
	if !f.holds(old) {
		return nil
	}
	if err := f.checkWritable(len(old)); err != nil {
		return err
	}

	ctx, cancel := withGrace(ctx, renewalGrace)
	defer cancel()
	grant, err := refresh(ctx)
	if err != nil || !f.holds(old) {
		return err
	}
	renewed, err := patch(old, grant)
	if err != nil {
		return err
	}
	return f.save(renewed)
}

// withGrace keeps the deadline of parent, and delays its cancellation.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	endDeadline := func() {}
	if deadline, ok := parent.Deadline(); ok {
		ctx, endDeadline = context.WithDeadline(ctx, deadline)
	}
	return ctx, func() { stop(); endDeadline(); cancel() }
}

func (f loginFile) holds(text string) bool {
	current, err := f.read()
	return err == nil && current == text
}

// checkWritable comes before a renewal, which invalidates the refresh token: if the new
// one could not be saved, the AWS CLI would be signed out.
func (f loginFile) checkWritable(size int) error {
	temp, err := safefile.Stage(f.target(), make([]byte, size), 0o600)
	if err != nil {
		return f.unwritable(err)
	}
	_ = os.Remove(temp)
	return nil
}

func (f loginFile) unwritable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return token.ErrConfig.Errorf("cannot save a renewed login in %s: %w", filepath.Dir(f.path), err).
		WithRemedy("make the directory writable")
}

// save replaces the file in one step, and keeps a symbolic link to it.
func (f loginFile) save(text string) error {
	target := f.target()
	temp, err := safefile.Stage(target, []byte(text), 0o600)
	if err != nil {
		return f.unwritable(err)
	}
	defer os.Remove(temp)
	// Root, under sudo or in a container that mounts ~/.aws, would otherwise lock
	// the user out. A failure is no reason to lose the only valid refresh token.
	_ = safefile.KeepOwner(temp, target)
	if err := safefile.Rename(temp, target); err != nil {
		return f.unwritable(err)
	}
	return nil
}

func (f loginFile) target() string {
	if target, err := filepath.EvalSymlinks(f.path); err == nil {
		return target
	}
	return f.path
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
