package gcpapi

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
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
	switch err = httpx.Cause(err); {
	case errors.Is(err, context.DeadlineExceeded):
		return token.ErrUnreachable.Errorf("%s did not answer in time: %w", host, err).
			WithRemedy("check the network and any proxy, or allow a longer Config.Timeout")
	case httpx.IsUntrusted(err):
		return token.ErrUnreachable.Errorf("cannot trust %s: %w", host, err).
			WithRemedy("behind a proxy that inspects TLS, name its CA in CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE or REQUESTS_CA_BUNDLE")
	default:
		return token.ErrUnreachable.Errorf("cannot reach %s: %w", host, err).
			WithRemedy("check the network and any proxy, then try again")
	}
}

// Truncate wraps err in an error of one line, whose text stops before any of marks.
func Truncate(err error, marks ...string) error {
	text := err.Error()
	for _, mark := range marks {
		text, _, _ = strings.Cut(text, mark)
	}
	return remedy.WithText(err, strings.TrimRight(text, ": "))
}
