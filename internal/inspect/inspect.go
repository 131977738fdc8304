// Package inspect explains a token without the network. Nothing that it returns,
// errors included, holds enough of the token to use it.
package inspect

import (
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Explain reports on a token or an ExecCredential as of now. Input that is
// neither is an error of kind [token.ErrConfig].
func Explain(data []byte, now time.Time) (*Report, error) {
	r := &Report{Problems: []Problem{}, Notes: []string{}, now: now}
	text := strings.TrimSpace(safefile.DecodeText(data))
	if strings.HasPrefix(text, "{") {
		return r, r.readExecCredential(text)
	}
	r.readToken(stripWrapping(text))
	if r.Kind == KindOpaque {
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
	return strings.Contains(text, creds.AnyTokenPrefix) || strings.Contains(text, googlePrefix) ||
		strings.HasPrefix(stripWrapping(text), "eyJ") || strings.HasPrefix(text, "{")
}
