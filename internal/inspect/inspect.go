// Package inspect explains a token without the network. Nothing that it returns,
// errors included, holds enough of the token to use it.
package inspect

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekstoken"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Explain reports on a token or an ExecCredential as of now. Input that is
// neither is an error of kind [token.ErrConfig].
func Explain(data []byte, now time.Time) (*Report, error) {
	r := &Report{Problems: []Problem{}, Notes: []string{}, now: now}
	text := strings.TrimSpace(safefile.DecodeText(data))
	if strings.HasPrefix(text, "{") {
		if err := r.readExecCredential(text); err != nil {
			return nil, err
		}
	} else if !r.readToken(stripWrapping(text)) {
		return nil, errInput("the input is empty, or is not an EKS token, a Google access token, a JWT or an ExecCredential")
	}
	return r, nil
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
	if _, err := os.Stat(path); err != nil && resemblesToken(path) { // the usual error would repeat it
		return nil, token.ErrConfig.Errorf("the argument looks like a token, not the name of a file").
			WithRemedy("pass it on standard input, where other users and your shell's history do not see it")
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// Opening or reading a pipe, as from a shell's <(...), cannot be interrupted.
	data, err := wait.Call(ctx, func() ([]byte, error) {
		if path == "-" {
			return safefile.ReadAll(stdin, "standard input", maxInput)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("check the path and its permissions")
		}
		defer file.Close()
		return safefile.ReadAll(file, path, maxInput)
	})
	if err != nil && ctx.Err() != nil {
		return nil, token.ErrUnreachable.Errorf("the input did not end: %w", ctx.Err()).
			WithRemedy("see what the command that writes it is waiting for")
	}
	return data, err
}

func resemblesToken(text string) bool {
	return strings.Contains(text, ekstoken.AnyVersionPrefix) || strings.Contains(text, googlePrefix) ||
		strings.HasPrefix(stripWrapping(text), "eyJ") || strings.HasPrefix(text, "{")
}

func (r *Report) readExecCredential(text string) error {
	var cred struct {
		Kind, APIVersion string
		Status           struct{ Token, ClientCertificateData, ExpirationTimestamp string }
	}
	err := json.Unmarshal([]byte(text), &cred)
	status := cred.Status
	switch {
	case err != nil || cred.Kind != "ExecCredential": // the text of err may quote the input
		return errInput("the input is not one ExecCredential in JSON")
	case status.Token != "":
		// client-go sends the token as it is, so any wrapping is a problem.
		bare := stripWrapping(strings.TrimSpace(status.Token))
		r.readToken(bare)
		if bare != status.Token {
			r.addProblem("encoding", `status.token has white space, quotes or "Bearer" around the token`)
		}
	case status.ClientCertificateData != "":
		r.readCertificate(status.ClientCertificateData)
	default:
		return errInput("the ExecCredential has neither a token nor a client certificate")
	}

	r.ExecCredential = &ExecCredential{APIVersion: "(unknown)"} // it may be a misplaced secret
	if slices.Contains([]string{execcred.V1, execcred.V1beta1, execcred.V1alpha1}, cred.APIVersion) {
		r.ExecCredential.APIVersion = cred.APIVersion
	}
	if cred.APIVersion != execcred.V1 && cred.APIVersion != execcred.V1beta1 {
		r.addProblem("api-version", "clients since Kubernetes 1.24 take only "+execcred.V1+" and v1beta1")
	}
	r.checkExpirationTimestamp(status.ExpirationTimestamp)
	return nil
}

// checkExpirationTimestamp compares the expiry that the client is given with the token's own.
func (r *Report) checkExpirationTimestamp(timestamp string) {
	if timestamp == "" {
		r.addNote("there is no expirationTimestamp, so a client keeps the token until a request fails")
		return
	}
	reported, err := time.Parse(time.RFC3339, timestamp)
	if err != nil || !fitsRFC3339(reported.UTC()) {
		r.addProblem("expiration-timestamp", "expirationTimestamp is not a time in RFC 3339 form")
		return
	}
	r.ExecCredential.Expires = reported.UTC()
	if late := reported.Sub(r.Expires); late > 0 && !r.Expires.IsZero() {
		r.addProblem("expiration-timestamp", "expirationTimestamp is "+formatDuration(late)+" after the token expires, so a client will send an expired token")
	}
}

func (r *Report) readCertificate(text string) {
	r.Kind, r.Bytes = "certificate", len(text)
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && fitsRFC3339(cert.NotAfter.UTC()) {
			r.addNote("the certificate is for " + cert.Subject.String())
			r.checkExpiry(cert.NotAfter.UTC())
			return
		}
	}
	r.addProblem("encoding", "clientCertificateData is not a certificate in PEM form")
}

// readToken reports whether value is of a known kind.
func (r *Report) readToken(value string) bool {
	r.Kind, r.Bytes = "opaque", len(value)
	switch {
	case strings.HasPrefix(value, ekstoken.AnyVersionPrefix):
		r.readEKS(value)
	case strings.HasPrefix(value, googlePrefix):
		r.readGoogle(value)
	default:
		return r.readJWT(value)
	}
	return true
}

func (r *Report) readEKS(value string) {
	r.Kind, r.EKS = "eks", new(ekstoken.Inspect(value, r.addProblem))
	if expires := r.EKS.Signed.Add(ekstoken.Lifetime); fitsRFC3339(expires) {
		r.checkExpiry(expires)
	}
	if ahead := r.EKS.Signed.Sub(r.now); ahead > ekstoken.Lifetime {
		r.addProblem("not-yet-valid", "the token is dated "+formatDuration(ahead)+" ahead, which STS refuses; the signer's clock or this one is wrong")
	}
	r.addNote("the cluster's name is signed but is not in the token, so a wrong name cannot be seen from here")
	if r.EKS.SessionToken {
		r.addNote("temporary credentials signed it, and it stops working early if they expire first")
	}
}

const googlePrefix = "ya29."

func (r *Report) readGoogle(value string) {
	r.Kind = "google"
	if strings.ContainsFunc(value, unicode.IsSpace) || strings.Count(value, googlePrefix) > 1 {
		r.addProblem("encoding", "there is more here than one token")
	}
	r.addNote("only Google can tell its owner, scopes and expiry; doctor asks for a login's account")
}

// readJWT reports whether value is a JSON Web Token.
func (r *Report) readJWT(value string) bool {
	parts := strings.SplitN(value, ".", 4)
	if len(parts) != 3 {
		return false
	}
	var claims struct {
		Iss, Sub, Email string
		Aud             audience
		Iat, Nbf, Exp   float64
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return false
	}

	r.Kind, r.JWT = "jwt", &JWT{claims.Iss, claims.Sub, claims.Email, claims.Aud, unixTime(claims.Iat)}
	if expires := unixTime(claims.Exp); !expires.IsZero() {
		r.checkExpiry(expires)
	}
	if start := unixTime(claims.Nbf); start.After(r.now) {
		r.addProblem("not-yet-valid", "the token is not valid for another "+formatDuration(start.Sub(r.now))+", by this machine's clock")
	}
	if parts[2] == "" {
		r.addProblem("signature", "the token has no signature")
	}
	r.addNote("the signature was not checked")
	if strings.TrimPrefix(claims.Iss, "https://") == "accounts.google.com" {
		r.addNote("this is a Google ID token; plugins give GKE an access token, which starts with " + googlePrefix)
	}
	return true
}

// An audience is a string or a list of them.
type audience []string

func (a *audience) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]string)(a))
}

// unixTime returns the zero time for a claim that is absent or out of range.
func unixTime(seconds float64) time.Time {
	const year10000 = 253402300800
	if seconds <= 0 || seconds >= year10000 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}

// checkExpiry records when the token stops working.
func (r *Report) checkExpiry(expires time.Time) {
	r.Expires = expires
	r.SecondsLeft = new(expires.Unix() - r.now.Unix())
	if r.now.After(expires) {
		r.addProblem("expired", "the token expired "+formatDuration(r.now.Sub(expires))+" ago, by this machine's clock")
	}
}

// fitsRFC3339 reports whether t has a year that RFC 3339, and so JSON, can hold.
func fitsRFC3339(t time.Time) bool { return t.Year() > 1 && t.Year() <= 9999 }

// A Report is what a token says about itself. Its JSON form is stable:
// fields may be added, and none is renamed or removed.
type Report struct {
	Kind           string          `json:"kind"` // eks, google or jwt; in an ExecCredential also certificate or opaque
	Bytes          int             `json:"bytes"`
	Expires        time.Time       `json:"expires,omitzero"`
	SecondsLeft    *int64          `json:"secondsLeft,omitempty"`
	EKS            *ekstoken.Info  `json:"eks,omitempty"`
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

// JWT holds the identity claims of a JSON Web Token. Others may be private.
type JWT struct {
	Issuer   string    `json:"issuer,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Email    string    `json:"email,omitempty"`
	Audience []string  `json:"audience,omitempty"`
	Issued   time.Time `json:"issued,omitzero"`
}

// ExecCredential is what a plugin told client-go about the token.
type ExecCredential struct {
	APIVersion string    `json:"apiVersion"`
	Expires    time.Time `json:"expires,omitzero"`
}

func (r *Report) addProblem(rule, detail string) {
	r.Problems = append(r.Problems, Problem{rule, detail})
}

func (r *Report) addNote(text string) { r.Notes = append(r.Notes, text) }

// String returns the report for people.
func (r *Report) String() string {
	var out strings.Builder
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-15s %s\n", name+":", oneline.Of(value))
		}
	}
	row("Kind", fmt.Sprintf("%s, %d bytes", r.Kind, r.Bytes))
	if e := r.EKS; e != nil {
		row("Region", e.Region)
		row("STS host", e.Host)
		row("Access key ID", e.AccessKeyID)
		row("Signed", r.formatTime(e.Signed, "from now"))
	}
	if j := r.JWT; j != nil {
		row("Issuer", j.Issuer)
		row("Subject", j.Subject)
		row("Email", j.Email)
		row("Audience", strings.Join(j.Audience, ", "))
		row("Issued", r.formatTime(j.Issued, "from now"))
	}
	row("Expires", r.formatTime(r.Expires, "left"))
	if c := r.ExecCredential; c != nil {
		row("ExecCredential", c.APIVersion)
		row("Reused until", r.formatTime(c.Expires, "left"))
	}
	for _, problem := range r.Problems {
		row("Problem", problem.Detail+" ["+problem.Rule+"]")
	}
	if len(r.Problems) == 0 {
		row("Problems", "none that can be seen offline")
	}
	for _, note := range r.Notes {
		row("Note", note)
	}
	return out.String()
}

func (r *Report) formatTime(t time.Time, ahead string) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(r.now):
		return fmt.Sprintf("%s (%s %s)", t.Format(time.RFC3339), formatDuration(t.Sub(r.now)), ahead)
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), formatDuration(r.now.Sub(t)))
}

func formatDuration(d time.Duration) string { return d.Round(time.Second).String() }
