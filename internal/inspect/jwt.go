package inspect

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"
)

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
func (r *Report) readJWT(value string, now time.Time) bool {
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
		r.checkExpiry(expires, now)
	}
	if start := unixTime(c.NotBefore); start.After(now) {
		r.addProblem("not-yet-valid", "the token is not valid for another "+formatDuration(start.Sub(now))+", by this machine's clock")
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
