package source_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestOnlyANetworkFailureOfACallbackIsAnOutage(t *testing.T) {
	_, missingFile := os.ReadFile(filepath.Join(t.TempDir(), "token"))
	for _, c := range []struct {
		err  error
		want token.Kind
	}{
		{errors.New("no token"), token.ErrLogin},
		{missingFile, token.ErrLogin},
		{fmt.Errorf("asking: %w", context.DeadlineExceeded), token.ErrUnreachable},
		{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, token.ErrUnreachable},
	} {
		if got := source.CallbackError(t.Context(), "the callback", c.err); token.KindOf(got) != c.want {
			t.Errorf("%v: got the kind %v, want %v", got, token.KindOf(got), c.want)
		}
	}
}
