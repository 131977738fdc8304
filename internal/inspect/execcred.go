package inspect

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"
)

const execGroup = "client.authentication.k8s.io/"

// ExecCredential is what a plugin told client-go about the token.
type ExecCredential struct {
	APIVersion string    `json:"apiVersion"`
	Expires    time.Time `json:"expires,omitzero"`
}

type execAnswer struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Status     struct {
		Token       string `json:"token"`
		Certificate string `json:"clientCertificateData"`
		Expires     string `json:"expirationTimestamp"`
	} `json:"status"`
}

func (r *Report) readExecCredential(text string, now time.Time) error {
	var answer execAnswer
	err := json.Unmarshal([]byte(text), &answer)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok { // its text quotes the input
		return errInput(fmt.Sprintf("the input is not one JSON object: it goes wrong at byte %d", syntax.Offset))
	}
	status := answer.Status
	switch {
	case err != nil || answer.Kind != "ExecCredential":
		return errInput("the input is JSON, but not an ExecCredential")
	case status.Token != "":
		// A token here is sent as it is, so nothing about it is forgiven.
		bare := unwrap(strings.TrimSpace(status.Token))
		if r.readToken(bare, now); bare != status.Token {
			r.breaks("encoding", `status.token has white space, quotes or "Bearer" around the token`)
		}
	case status.Certificate != "":
		r.readCertificate(status.Certificate, now)
	default:
		return errInput("the ExecCredential has neither a token nor a client certificate")
	}
	r.ExecCredential = &ExecCredential{}
	r.checkAPIVersion(answer.APIVersion)
	r.checkAdvertised(status.Expires, now)
	return nil
}

func (r *Report) checkAPIVersion(apiVersion string) {
	version, inGroup := strings.CutPrefix(apiVersion, execGroup)
	r.ExecCredential.APIVersion = label(version, maxName)
	if inGroup {
		r.ExecCredential.APIVersion = execGroup + r.ExecCredential.APIVersion
	}
	if !inGroup || version != "v1" && version != "v1beta1" {
		r.breaks("api-version", "clients since Kubernetes 1.24 take only "+execGroup+"v1 and v1beta1")
	}
}

// checkAdvertised compares the expiry that the client is told with the token's own.
func (r *Report) checkAdvertised(timestamp string, now time.Time) {
	if timestamp == "" {
		r.note("there is no expirationTimestamp, so a client keeps the token until a request fails")
		return
	}
	told, err := time.Parse(time.RFC3339, timestamp)
	if told = told.UTC(); err != nil || !writable(told) {
		r.breaks("expiration-timestamp", "expirationTimestamp is not a time in RFC 3339 form")
		return
	}
	r.ExecCredential.Expires = told
	switch {
	case !r.Expires.IsZero() && told.After(r.Expires):
		r.breaks("expiration-timestamp", "expirationTimestamp is "+span(told.Sub(r.Expires))+" after the token expires, so a client will send a dead token")
	case now.After(told):
		r.note("expirationTimestamp has passed, so a client would run the plugin again")
	}
}

func (r *Report) readCertificate(text string, now time.Time) {
	r.Kind, r.Bytes = KindCertificate, len(text)
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && writable(cert.NotAfter.UTC()) {
			r.note("the certificate is for " + cert.Subject.String())
			r.checkExpiry(cert.NotAfter.UTC(), now)
			return
		}
	}
	r.breaks("encoding", "clientCertificateData is not a certificate in PEM form")
}
