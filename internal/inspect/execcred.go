package inspect

import (
	"crypto/x509"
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

type execCredentialJSON struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Status     struct {
		Token       string `json:"token"`
		Certificate string `json:"clientCertificateData"`
		Expires     string `json:"expirationTimestamp"`
	} `json:"status"`
}

func (r *Report) readExecCredential(text string, now time.Time) error {
	var cred execCredentialJSON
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
		if r.readToken(bare, now); bare != status.Token {
			r.addProblem("encoding", `status.token has white space, quotes or "Bearer" around the token`)
		}
	case status.Certificate != "":
		r.readCertificate(status.Certificate, now)
	default:
		return errInput("the ExecCredential has neither a token nor a client certificate")
	}
	r.checkAPIVersion(cred.APIVersion)
	r.checkExpirationTimestamp(status.Expires, now)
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
func (r *Report) checkExpirationTimestamp(timestamp string, now time.Time) {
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
	case now.After(reported):
		r.addNote("expirationTimestamp has passed, so a client would run the plugin again")
	}
}

func (r *Report) readCertificate(text string, now time.Time) {
	r.Kind, r.Bytes = KindCertificate, len(text)
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && fitsRFC3339(cert.NotAfter.UTC()) {
			r.addNote("the certificate is for " + cert.Subject.String())
			r.checkExpiry(cert.NotAfter.UTC(), now)
			return
		}
	}
	r.addProblem("encoding", "clientCertificateData is not a certificate in PEM form")
}
