package inspect

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// ExecCredential is what a plugin told client-go about the token.
type ExecCredential struct {
	APIVersion string    `json:"apiVersion"`
	Expires    time.Time `json:"expires,omitzero"`
}

func (r *Report) readExecCredential(text string) error {
	var cred struct {
		Kind, APIVersion string
		Status           struct{ Token, ClientCertificateData, ExpirationTimestamp string }
	}
	err := json.Unmarshal([]byte(text), &cred)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok { // its text quotes the input
		return errInput(fmt.Sprintf("the input is not one JSON object: there is a syntax error at byte %d", syntax.Offset))
	}
	status := cred.Status
	switch {
	case err != nil || cred.Kind != "ExecCredential":
		return errInput("the input is JSON, but not an ExecCredential")
	case status.Token != "":
		// client-go sends the token as it is, so any wrapping is a problem.
		bare := stripWrapping(strings.TrimSpace(status.Token))
		if r.readToken(bare); bare != status.Token {
			r.addProblem("encoding", `status.token has white space, quotes or "Bearer" around the token`)
		}
	case status.ClientCertificateData != "":
		r.readCertificate(status.ClientCertificateData)
	default:
		return errInput("the ExecCredential has neither a token nor a client certificate")
	}
	r.checkAPIVersion(cred.APIVersion)
	r.checkExpirationTimestamp(status.ExpirationTimestamp)
	return nil
}

func (r *Report) checkAPIVersion(apiVersion string) {
	group, _ := path.Split(execcred.V1)
	if !strings.HasPrefix(apiVersion, group) {
		group = ""
	}
	r.ExecCredential = &ExecCredential{APIVersion: group + safeName(apiVersion[len(group):], maxName)}
	if apiVersion != execcred.V1 && apiVersion != execcred.V1beta1 {
		r.addProblem("api-version", "clients since Kubernetes 1.24 take only "+execcred.V1+" and v1beta1")
	}
}

// checkExpirationTimestamp compares the expiry that the client is given with the token's own.
func (r *Report) checkExpirationTimestamp(timestamp string) {
	if timestamp == "" {
		r.addNote("there is no expirationTimestamp, so a client keeps the token until a request fails")
		return
	}
	reported, err := time.Parse(time.RFC3339, timestamp)
	if reported = reported.UTC(); err != nil || !fitsRFC3339(reported) {
		r.addProblem("expiration-timestamp", "expirationTimestamp is not a time in RFC 3339 form")
		return
	}
	r.ExecCredential.Expires = reported
	switch {
	case !r.Expires.IsZero() && reported.After(r.Expires):
		r.addProblem("expiration-timestamp", "expirationTimestamp is "+formatDuration(reported.Sub(r.Expires))+" after the token expires, so a client will send an expired token")
	case r.now.After(reported):
		r.addNote("expirationTimestamp has passed, so a client would run the plugin again")
	}
}

func (r *Report) readCertificate(text string) {
	r.Kind, r.Bytes = KindCertificate, len(text)
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && fitsRFC3339(cert.NotAfter.UTC()) {
			r.addNote("the certificate is for " + cert.Subject.String())
			r.checkExpiry(cert.NotAfter.UTC())
			return
		}
	}
	r.addProblem("encoding", "clientCertificateData is not a certificate in PEM form")
}

// JWT holds the identity claims of a JSON Web Token. Others may be private.
type JWT struct {
	Issuer   string    `json:"issuer,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Email    string    `json:"email,omitempty"`
	Audience []string  `json:"audience,omitempty"`
	Issued   time.Time `json:"issued,omitzero"`
}

type claims struct {
	Issuer    string   `json:"iss"`
	Subject   string   `json:"sub"`
	Email     string   `json:"email"`
	Audience  audience `json:"aud"`
	Issued    float64  `json:"iat"`
	NotBefore float64  `json:"nbf"`
	Expires   float64  `json:"exp"`
}

// An audience is a string or a list of them.
type audience []string

func (a *audience) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*a = audience{""}
		return json.Unmarshal(data, &(*a)[0])
	}
	return json.Unmarshal(data, (*[]string)(a))
}

// readJWT reports whether value is a JSON Web Token.
func (r *Report) readJWT(value string) bool {
	parts := strings.SplitN(value, ".", 4)
	var header struct {
		Algorithm string `json:"alg"`
	}
	var c claims
	if len(parts) != 3 || !decodeSegment(parts[0], &header) || header.Algorithm == "" || !decodeSegment(parts[1], &c) {
		return false
	}
	r.Kind, r.JWT = KindJWT, &JWT{c.Issuer, c.Subject, c.Email, c.Audience, unixTime(c.Issued)}
	if expires := unixTime(c.Expires); !expires.IsZero() {
		r.checkExpiry(expires)
	}
	if start := unixTime(c.NotBefore); start.After(r.now) {
		r.addProblem("not-yet-valid", "the token is not valid for another "+formatDuration(start.Sub(r.now))+", by this machine's clock")
	}
	if parts[2] == "" {
		r.addProblem("signature", "the token has no signature")
	}
	r.addNote("the signature was not checked")
	if strings.TrimPrefix(c.Issuer, "https://") == "accounts.google.com" {
		r.addNote("this is a Google ID token; plugins give GKE an access token, which starts with " + googlePrefix)
	}
	return true
}

func decodeSegment[T any](segment string, into *T) bool {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(segment, "="))
	return err == nil && json.Unmarshal(data, into) == nil
}

// unixTime returns the zero time for a claim that is absent or out of range.
func unixTime(seconds float64) time.Time {
	const year10000 = 253402300800
	if seconds <= 0 || seconds >= year10000 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}
