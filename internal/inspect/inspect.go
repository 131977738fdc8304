// Package inspect explains a token without the network. Nothing that it returns,
// errors included, holds enough of the token to use it.
package inspect

import (
	"strings"
	"time"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Kind is a family of credentials.
type Kind string

// The kinds.
const (
	KindEKS         Kind = "eks"
	KindGoogle      Kind = "google"
	KindJWT         Kind = "jwt"
	KindCertificate Kind = "certificate" // only in an ExecCredential
	KindOpaque      Kind = "opaque"      // only in an ExecCredential
)

// A Report is what a token says about itself. Its JSON form is a promise:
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
}

// A Problem is a rule that the token breaks.
type Problem struct {
	Rule   string `json:"rule"`
	Detail string `json:"detail"`
}

// Explain reports on a token or an ExecCredential as of now. Input that is
// neither is an error of kind [token.ErrConfig].
func Explain(data []byte, now time.Time) (*Report, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, errInput("the input is " + err.Error())
	}
	r := &Report{Problems: []Problem{}, Notes: []string{}}
	switch text = strings.TrimSpace(text); {
	case text == "":
		return nil, errInput("the input is empty")
	case text[0] == '{':
		if err := r.readExecCredential(text, now); err != nil {
			return nil, err
		}
	default:
		if r.readToken(unwrap(text), now); r.Kind == KindOpaque {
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

func (r *Report) readToken(value string, now time.Time) {
	r.Bytes = len(value)
	switch {
	case strings.HasPrefix(value, eksFamily):
		r.readEKS(value, now)
	case strings.HasPrefix(value, googlePrefix):
		r.readGoogle(value)
	case !r.readJWT(value, now):
		r.Kind = KindOpaque
	}
}

// unwrap undoes what copying a token from a header, from jq's output or from a
// narrow window adds to it.
func unwrap(text string) string {
	text = strings.Trim(text, `"'`)
	for _, label := range []string{"authorization:", "token:", "bearer "} {
		if len(text) > len(label) && strings.EqualFold(text[:len(label)], label) {
			text = strings.TrimSpace(text[len(label):])
		}
	}
	var joined strings.Builder
	for line := range strings.Lines(strings.Trim(text, `"'`)) {
		joined.WriteString(strings.TrimSpace(line))
	}
	return joined.String()
}

func (r *Report) breaks(rule, detail string) {
	r.Problems = append(r.Problems, Problem{rule, detail})
}

func (r *Report) note(text string) { r.Notes = append(r.Notes, text) }

// checkExpiry records when the token stops working.
func (r *Report) checkExpiry(expires, now time.Time) {
	if r.Expires = expires; now.After(expires) {
		r.breaks("expired", "the token expired "+span(now.Sub(expires))+" ago, by this machine's clock")
	}
}

func span(d time.Duration) string { return d.Round(time.Second).String() }

// writable reports whether t has a year that RFC 3339, and so JSON, can hold.
func writable(t time.Time) bool { return t.Year() > 1 && t.Year() <= 9999 }

const withheld = "(not shown)"

// label returns text if it is a short, plain name. In a damaged token anything
// else may be a secret that has slipped out of its place.
func label(text string, limit int) string {
	odd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:", r)
	}
	if len(text) > limit || strings.ContainsFunc(text, odd) {
		return withheld
	}
	return text
}

func errInput(cause string) error {
	return token.ErrConfig.Errorf("%s", cause).
		WithRemedy("give it a plugin's output, as in: kube-cloud-auth eks --cluster-name NAME | kube-cloud-auth inspect")
}
