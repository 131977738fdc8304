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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/internal/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A login is renewed when it has less than this left.
const loginMargin = 5 * time.Minute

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

// errorf completes a sentence whose subject is the login.
func (f loginFile) errorf(format string, args ...any) error {
	return token.ErrLogin.Errorf("%s "+format, append([]any{f.name}, args...)...).WithRemedy("%s", f.remedy)
}

func (f loginFile) damaged() error {
	return f.errorf("is damaged: %s is not in the AWS CLI's form", f.path)
}

// expired reports the end of the login, and why it was not renewed if that was tried.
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

// renewLogin replaces the text old with what refresh returns, one caller at a
// time. If the file no longer holds old, someone else has renewed the login or
// signed in or out, and it is left alone. refresh may use the scratch file.
func (c *Chain) renewLogin(ctx context.Context, f loginFile, old string, refresh func(scratch string) (string, error)) error {
	done, err := c.takeTurn(ctx, "login", f.path)
	if err != nil {
		return err
	}
	defer done()
	if !f.holds(old) {
		return nil
	}
	scratch, err := f.scratch(old)
	if err != nil {
		return err
	}
	renewed, err := refresh(scratch)
	_ = os.Remove(scratch)
	if err != nil || !f.holds(old) {
		return err
	}
	return f.save(renewed)
}

func (f loginFile) holds(text string) bool {
	current, err := f.read()
	return err == nil && current == text
}

// scratch writes text to a private file beside the login. It comes before a
// renewal, which spends the refresh token: if the new one could not be saved,
// the AWS CLI would be signed out.
func (f loginFile) scratch(text string) (path string, err error) {
	target := f.target()
	file, err := os.CreateTemp(filepath.Dir(target), filepath.Base(target)+safefile.TempMark)
	if err != nil {
		return "", f.unwritable(err)
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return "", f.unwritable(err)
	}
	return file.Name(), nil
}

func (f loginFile) unwritable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return token.ErrConfig.Errorf("cannot save a renewed login in %s: %w", filepath.Dir(f.path), err).
		WithRemedy("make the folder writable")
}

// save replaces the file in one step, and keeps a symbolic link to it.
func (f loginFile) save(text string) error {
	if err := safefile.WriteDurable(f.target(), []byte(text), 0o600); err != nil {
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

// patch lays the fields of changes over the JSON object in text, so that fields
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
