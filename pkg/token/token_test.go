package token_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestTokenNeverPrintsItsValue(t *testing.T) {
	const secret = "planted-secret"
	tok := token.Token{Value: secret}
	holder := struct{ Token token.Token }{tok}

	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
		fmt.Fprintf(&out, strings.Repeat(verb, 3), tok, &tok, holder)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "token", tok, "holder", holder)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "token", tok, "holder", holder)
	if err := json.NewEncoder(&out).Encode(holder); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.Contains(got, secret) || strings.Contains(got, fmt.Sprintf("%x", secret)) {
		t.Errorf("the value was printed:\n%s", got)
	}
}

func TestKeysOfDifferentListsDiffer(t *testing.T) {
	seen := map[token.Key][]string{}
	for _, parts := range [][]string{{}, {""}, {"", ""}, {"ab"}, {"a", "b"}, {"ab", ""}, {"a\x00b"}} {
		key := token.NewKey(parts...)
		if other, ok := seen[key]; ok || key.IsZero() {
			t.Errorf("%q has the zero key, or that of %q", parts, other)
		}
		seen[key] = parts
	}
}

// Stored entries are found by key, so the digest must never change.
func TestKeyIsStable(t *testing.T) {
	const want = "d5aa2a36a8ecd95fdaba14ecb35edf4da0c1fe3dd6bc1003e26a19ee5042f1b7"
	if got := token.NewKey("eks", "prod").String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErrorKeepsKindCauseAndRemedyWhenWrapped(t *testing.T) {
	inner := token.ErrConfig.Errorf("reading: %w", fs.ErrNotExist).WithRemedy("create %s", "it")
	err := fmt.Errorf("outer: %w", token.ErrLogin.Errorf("signing in: %w", inner))

	if !errors.Is(err, token.ErrLogin) || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, token.ErrDenied) {
		t.Errorf("errors.Is misjudges %v", err)
	}
	if got := token.Remedy(err); got != "create it" {
		t.Errorf("remedy = %q", got)
	}
	if got := token.Remedy(errors.New("plain")); got != "" {
		t.Errorf("a plain error has the remedy %q", got)
	}
}

func TestKindOf(t *testing.T) {
	for err, want := range map[error]token.Kind{
		nil:                      "",
		errors.New("plain"):      "",
		context.Canceled:         "",
		context.DeadlineExceeded: token.ErrUnreachable,
		token.ErrDenied:          token.ErrDenied,
		token.ErrUnreachable.Errorf("%w", context.Canceled):                         "",
		token.ErrDenied.Errorf("%w", token.ErrNotFound.Errorf("no cluster")):        token.ErrNotFound,
		fmt.Errorf("%w", token.ErrLogin.Errorf("%w", token.ErrDenied.Errorf("no"))): token.ErrLogin,
	} {
		if got := token.KindOf(err); got != want {
			t.Errorf("KindOf(%v) = %q, want %q", err, got, want)
		}
	}
}
