package inspect

import (
	"context"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxInput = 1 << 20

	// The other end of a pipe may be a plugin that waits for an MFA code.
	readTimeout = 3 * time.Minute
)

// Read returns the contents of the file at path, or of stdin if path is "-".
func Read(ctx context.Context, path string, stdin io.Reader) ([]byte, error) {
	if path == "-" {
		return readWithTimeout(ctx, func() ([]byte, error) { return safefile.ReadAll(stdin, "standard input", maxInput) })
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && resemblesToken(path): // the usual error would repeat it
		return nil, token.ErrConfig.Errorf("the argument looks like a token, not the name of a file").
			WithRemedy("pass it on standard input, where other users and your shell's history do not see it")
	case err == nil && info.Mode()&fs.ModeNamedPipe != 0: // as from a shell's <(...)
		return readWithTimeout(ctx, func() ([]byte, error) { return readPipe(path) })
	}
	return safefile.Read(path, maxInput)
}

func resemblesToken(text string) bool {
	return strings.Contains(text, eksAnyVersionPrefix) || strings.Contains(text, googlePrefix) ||
		strings.HasPrefix(stripWrapping(text), "eyJ") || strings.HasPrefix(text, "{")
}

func readPipe(path string) ([]byte, error) {
	pipe, err := os.Open(path)
	if err != nil {
		return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("check the path and its permissions")
	}
	defer pipe.Close()
	return safefile.ReadAll(pipe, path, maxInput)
}

// readWithTimeout gives up on a read that cannot be interrupted.
func readWithTimeout(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, token.ErrUnreachable.Errorf("the input did not end: %w", ctx.Err()).
			WithRemedy("see what the command that writes it is waiting for")
	}
}
