package inspect

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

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

func (r *Report) readToken(value string) {
	r.Bytes = len(value)
	switch {
	case strings.HasPrefix(value, creds.AnyTokenPrefix):
		r.readEKS(value)
	case strings.HasPrefix(value, googlePrefix):
		r.readGoogle(value)
	case !r.readJWT(value):
		r.Kind = KindOpaque
	}
}

func (r *Report) readEKS(value string) {
	r.Kind, r.EKS = KindEKS, new(creds.InspectToken(value, r.addProblem))
	if expires := r.EKS.Signed.Add(creds.TokenLifetime); fitsRFC3339(expires) {
		r.checkExpiry(expires)
	}
	if ahead := r.EKS.Signed.Sub(r.now); ahead > creds.TokenLifetime {
		r.addProblem("not-yet-valid", "the token is dated "+formatDuration(ahead)+" ahead, which STS refuses; the signer's clock or this one is wrong")
	}
	r.addNote("the cluster's name is signed but is not in the token, so a wrong name cannot be seen from here")
	if r.EKS.SessionToken {
		r.addNote("temporary credentials signed it, and it stops working early if they expire first")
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

	r.Kind, r.JWT = KindJWT, &JWT{claims.Iss, claims.Sub, claims.Email, claims.Aud, unixTime(claims.Iat)}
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
