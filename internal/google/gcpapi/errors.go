package gcpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// BadResponse is the error for a 2xx response that cannot be understood.
func BadResponse(host string) error {
	return token.ErrUnreachable.Errorf("%s sent an unexpected response", host).
		WithRemedy("try again; if it keeps failing, check for a proxy or a captive portal")
}

// CannotConnect reports whether err means that nothing accepted the connection.
func CannotConnect(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func unreachable(host string, err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // a URL may hold a secret
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return remedy.WithCLI(token.ErrUnreachable.Errorf("%s did not answer in time: %w", host, unquoted(err)).
			WithRemedy("check the network and any proxy, or allow a longer timeout"), "check the network and any proxy, or pass a longer --timeout")
	case isUntrusted(err):
		return token.ErrUnreachable.Errorf("cannot trust %s: %w", host, err).
			WithRemedy("behind a proxy that inspects TLS, name its CA in CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE or REQUESTS_CA_BUNDLE")
	default:
		return token.ErrUnreachable.Errorf("cannot reach %s: %w", host, unquoted(err)).
			WithRemedy("check the network and any proxy, then try again")
	}
}

func isUntrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// unquoted drops the bytes that net/http quotes from a malformed response.
func unquoted(err error) error { return Truncate(err, `"`) }

// Truncate wraps err in an error of one line, whose text stops before any of marks.
func Truncate(err error, marks ...string) error {
	text := err.Error()
	for _, mark := range marks {
		text, _, _ = strings.Cut(text, mark)
	}
	return WithText(err, oneline.Of(strings.TrimRight(text, ": ")))
}

// WithText wraps err in an error that has the given text.
func WithText(err error, text string) error { return textError{text, err} }

type textError struct {
	text string
	err  error
}

func (e textError) Error() string { return e.text }
func (e textError) Unwrap() error { return e.err }
