//go:build unix

package child

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func script(text string) []string { return []string{"sh", "-c", text, "SECRET"} }

func pathOnly() environ.Env { return environ.Env{"PATH=" + os.Getenv("PATH")} }

func TestRunsInTheGivenEnvironmentOnly(t *testing.T) {
	t.Setenv("OURS", "leaked")
	var stderr strings.Builder
	out, err := Output(t.Context(), token.Helpers{Stderr: &stderr}, pathOnly().With("THEIRS=a b"), script(`echo "$OURS$THEIRS"; echo note >&2`))
	if string(out) != "a b\n" || stderr.String() != "note\n" || err != nil {
		t.Errorf("got %q, %q, %v", out, &stderr, err)
	}
	if _, err := Output(t.Context(), token.Helpers{}, nil, script("")); !errors.Is(err, token.ErrConfig) {
		t.Errorf("with no PATH: %v", err)
	}
}

func TestFailuresHaveAKindAndNoSecret(t *testing.T) {
	for text, want := range map[string]token.Kind{"echo SECRET; exit 7": token.ErrLogin, "yes SECRET": token.ErrConfig} {
		if _, err := Output(t.Context(), token.Helpers{}, pathOnly(), script(text)); !errors.Is(err, want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestHelperIsKilledWithItsChildren(t *testing.T) {
	// Every process in the tree holds this pipe, so its end means that all are gone.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = bufio.NewReader(r).ReadString('\n')
		cancel()
	}()

	_, err = Output(ctx, token.Helpers{Stderr: w}, pathOnly(), script(`(sleep 100 & echo started >&2; wait) & wait`))
	w.Close()
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	if _, survivors := io.ReadAll(r); !errors.Is(err, context.Canceled) || survivors != nil {
		t.Errorf("got %v; the pipe ended with %v", err, survivors)
	}
}
