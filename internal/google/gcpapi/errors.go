package api

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ErrNoHelpers is the cause of a failure that [token.Helpers] might have avoided.
var ErrNoHelpers error = shortened{text: "this source may start no program", err: errors.ErrUnsupported}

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
		return token.ErrUnreachable.Errorf("%s did not answer in time: %w", host, unquoted(err)).
			WithRemedy("check the network and any proxy, or allow a longer timeout")
	case untrusted(err):
		return token.ErrUnreachable.Errorf("cannot trust %s: %w", host, err).
			WithRemedy("behind a proxy that inspects TLS, name its CA in CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE")
	default:
		return token.ErrUnreachable.Errorf("cannot reach %s: %w", host, unquoted(err)).
			WithRemedy("check the network and any proxy, then try again")
	}
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// unquoted drops the bytes that net/http quotes from a malformed reply.
func unquoted(err error) error { return Shorten(err, `"`) }

// Shorten wraps err in an error of one line, whose text stops before any of marks.
func Shorten(err error, marks ...string) error {
	text := err.Error()
	for _, mark := range marks {
		text, _, _ = strings.Cut(text, mark)
	}
	return shortened{text: oneline.Of(strings.TrimRight(text, ": ")), err: err}
}

type shortened struct {
	text string
	err  error
}

func (s shortened) Error() string { return s.text }
func (s shortened) Unwrap() error { return s.err }
