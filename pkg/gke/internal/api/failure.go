package api

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Garbled is the error for a successful reply that makes no sense.
func Garbled(host string) error {
	return token.ErrUnreachable.Errorf("%s sent a reply that is not what was asked for", host).
		WithRemedy("try again; if it lasts, check for a proxy or a sign-in page in the way")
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
		return token.ErrUnreachable.Errorf("%s did not answer in time: %w", host, Unquoted(err)).
			WithRemedy("check the network and any proxy, or allow a longer timeout")
	case untrusted(err):
		return token.ErrUnreachable.Errorf("cannot trust %s: %w", host, err).
			WithRemedy("behind a proxy that inspects TLS, name its CA in CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE")
	default:
		return token.ErrUnreachable.Errorf("cannot reach %s: %w", host, Unquoted(err)).
			WithRemedy("check the network and any proxy, then try again")
	}
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// Unquoted wraps err, and ends its text where a quotation, a JSON object or a
// second line starts. That is where HTTP libraries put what they have read.
func Unquoted(err error) error { return unquoted{err} }

type unquoted struct{ err error }

func (u unquoted) Unwrap() error { return u.err }

func (u unquoted) Error() string {
	text := u.err.Error()
	if i := strings.IndexAny(text, "\"{\r\n"); i >= 0 {
		text = strings.TrimRight(text[:i], ": ")
	}
	return text
}
