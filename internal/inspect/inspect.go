// Package inspect explains a token without the network. Nothing that it returns,
// errors included, holds enough of the token to use it.
package inspect

import (
	"context"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Kind is a type of credential.
type Kind string

// The kinds.
const (
	KindEKS         Kind = "eks"
	KindGoogle      Kind = "google"
	KindJWT         Kind = "jwt"
	KindCertificate Kind = "certificate" // only in an ExecCredential
	KindOpaque      Kind = "opaque"      // only in an ExecCredential
)

// A Report is what a token says about itself. Its JSON form is stable:
// fields may be added, and none is renamed or removed.
type Report struct {
	Kind           Kind            `json:"kind"`
	Bytes          int             `json:"bytes"`
	Expires        time.Time       `json:"expires,omitzero"`
	SecondsLeft    *int64          `json:"secondsLeft,omitempty"`
	EKS            *EKS            `json:"eks,omitempty"`
	JWT            *JWT            `json:"jwt,omitempty"`
	ExecCredential *ExecCredential `json:"execCredential,omitempty"`
	Problems       []Problem       `json:"problems"`
	Notes          []string        `json:"notes"`

	now time.Time
}

// A Problem is a rule that the token breaks.
type Problem struct {
	Rule   string `json:"rule"`
	Detail string `json:"detail"`
}

// Explain reports on a token or an ExecCredential as of now. Input that is
// neither is an error of kind [token.ErrConfig].
func Explain(data []byte, now time.Time) (*Report, error) {
	r := &Report{Problems: []Problem{}, Notes: []string{}, now: now}
	switch text := strings.TrimSpace(safefile.DecodeText(data)); {
	case text == "":
		return nil, errInput("the input is empty")
	case text[0] == '{':
		if err := r.readExecCredential(text); err != nil {
			return nil, err
		}
	default:
		if r.readToken(stripWrapping(text)); r.Kind == KindOpaque {
			return nil, errInput("the input is not an EKS token, a Google access token, a JWT or an ExecCredential")
		}
	}
	if !r.Expires.IsZero() {
		r.SecondsLeft = new(r.Expires.Unix() - now.Unix())
	}
	return r, nil
}

// Err returns an error of kind [token.ErrDenied] if the token breaks a rule.
func (r *Report) Err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	return token.ErrDenied.Errorf("%s", r.Problems[0].Detail)
}

func (r *Report) readToken(value string) {
	r.Bytes = len(value)
	switch {
	case strings.HasPrefix(value, eksAnyVersionPrefix):
		r.readEKS(value)
	case strings.HasPrefix(value, googlePrefix):
		r.readGoogle(value)
	case !r.readJWT(value):
		r.Kind = KindOpaque
	}
}

const googlePrefix = "ya29."

func (r *Report) readGoogle(value string) {
	r.Kind = KindGoogle
	if strings.ContainsFunc(value, unicode.IsSpace) || strings.Count(value, googlePrefix) > 1 {
		r.addProblem("encoding", "there is more here than one token")
	}
	r.addNote("only Google can tell its owner, scopes and expiry; doctor asks for a login's account")
}

// stripWrapping removes the quotes, prefixes and line breaks that a token picks up
// when it is copied from a header, from jq's output or from a terminal.
func stripWrapping(text string) string {
	text = strings.Trim(text, `"'`)
	for _, prefix := range []string{"authorization:", "token:", "bearer "} {
		if len(text) > len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
			text = strings.TrimSpace(text[len(prefix):])
		}
	}
	var joined strings.Builder
	for line := range strings.Lines(strings.Trim(text, `"'`)) {
		joined.WriteString(strings.TrimSpace(line))
	}
	return joined.String()
}

func (r *Report) addProblem(rule, detail string) {
	r.Problems = append(r.Problems, Problem{rule, detail})
}

func (r *Report) addNote(text string) { r.Notes = append(r.Notes, text) }

// checkExpiry records when the token stops working.
func (r *Report) checkExpiry(expires time.Time) {
	if r.Expires = expires; r.now.After(expires) {
		r.addProblem("expired", "the token expired "+formatDuration(r.now.Sub(expires))+" ago, by this machine's clock")
	}
}

func formatDuration(d time.Duration) string { return d.Round(time.Second).String() }

// fitsRFC3339 reports whether t has a year that RFC 3339, and so JSON, can hold.
func fitsRFC3339(t time.Time) bool { return t.Year() > 1 && t.Year() <= 9999 }

const redacted = "(not shown)"

// safeName returns text if it is a short, plain name. In a damaged token anything
// else may be a misplaced secret.
func safeName(text string, limit int) string {
	unsafe := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:", r)
	}
	if len(text) > limit || strings.ContainsFunc(text, unsafe) {
		return redacted
	}
	return text
}

func errInput(cause string) error {
	return token.ErrConfig.Errorf("%s", cause).
		WithRemedy("give it a plugin's output, as in: kube-cloud-auth eks --cluster-name NAME | kube-cloud-auth inspect")
}

const (
	maxInput = 1 << 20

	// The other end of a pipe may be a plugin that waits for an MFA code.
	readTimeout = 3 * time.Minute
)

// Read returns the contents of the file at path, or of stdin if path is "-".
func Read(ctx context.Context, path string, stdin io.Reader) ([]byte, error) {
	if path == "-" {
		return readPipe(ctx, "standard input", func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && resemblesToken(path): // the usual error would repeat it
		return nil, token.ErrConfig.Errorf("the argument looks like a token, not the name of a file").
			WithRemedy("pass it on standard input, where other users and your shell's history do not see it")
	case err == nil && info.Mode()&fs.ModeNamedPipe != 0: // as from a shell's <(...)
		return readPipe(ctx, path, func() (io.ReadCloser, error) { return os.Open(path) })
	}
	return safefile.Read(path, maxInput)
}

func resemblesToken(text string) bool {
	return strings.Contains(text, eksAnyVersionPrefix) || strings.Contains(text, googlePrefix) ||
		strings.HasPrefix(stripWrapping(text), "eyJ") || strings.HasPrefix(text, "{")
}

// readPipe gives up on an open or a read that cannot be interrupted.
func readPipe(ctx context.Context, name string, open func() (io.ReadCloser, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	data, err := wait.Call(ctx, func() ([]byte, error) {
		pipe, err := open()
		if err != nil {
			return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("check the path and its permissions")
		}
		defer pipe.Close()
		return safefile.ReadAll(pipe, name, maxInput)
	})
	if err != nil && ctx.Err() != nil {
		return nil, token.ErrUnreachable.Errorf("the input did not end: %w", ctx.Err()).
			WithRemedy("see what the command that writes it is waiting for")
	}
	return data, err
}
