package httpx_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func get(t *testing.T, env environ.Env, url string) (*http.Response, error) {
	t.Helper()
	client, err := httpx.NewClient(env, "")
	if err != nil {
		t.Fatal(err)
	}
	return client.Get(url)
}

func TestFollowsNoRedirectAndReadsNoEndlessBody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = w.Write(make([]byte, httpx.MaxReply+1))
	}))
	defer server.Close()

	resp, err := get(t, nil, server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusTemporaryRedirect || !httpx.IsTooLarge(err) {
		t.Errorf("got %s, %v", resp.Status, err)
	}
}

func TestProxyComesFromTheGivenEnvironment(t *testing.T) {
	proxy := httpx.Proxy(environ.Env{"https_proxy=http://127.0.0.1:1", "NO_PROXY=direct.test"})
	for url, want := range map[string]bool{"https://cloud.test": true, "https://direct.test": false, "http://cloud.test": false} {
		if got, err := proxy(httptest.NewRequest(http.MethodGet, url, nil)); err != nil || (got != nil) != want {
			t.Errorf("%s: got %v, %v", url, got, err)
		}
	}
}

func call(transient bool) httpx.Call {
	return httpx.Call{Logger: slog.New(slog.DiscardHandler), Timeout: httpx.DefaultTimeout, Transient: func(error) bool { return transient }}
}

func TestRetriesAreBoundedAndOnlyForTransientFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for transient, want := range map[bool]int{true: httpx.Attempts, false: 1} {
			calls, start := 0, time.Now()
			_, err := httpx.Do(t.Context(), call(transient), func(context.Context) (int, error) {
				calls++
				return 0, io.ErrUnexpectedEOF
			})
			if waited := time.Since(start); calls != want || err == nil || (waited >= 3*time.Second) != transient || waited > 5*time.Second {
				t.Errorf("transient %v: %d calls in %v, %v", transient, calls, waited, err)
			}
		}
	})
}

func TestSlowAttemptIsRepeatedWithMoreTimeUnlessItIsSingleUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for singleUse, want := range map[bool]int{false: 2, true: 1} {
			c, calls := call(false), 0
			c.SingleUse = singleUse
			_, err := httpx.Do(t.Context(), c, func(ctx context.Context) (int, error) {
				calls++
				select {
				case <-ctx.Done():
				case <-time.After(8 * time.Second):
				}
				return 0, ctx.Err()
			})
			if calls != want || err != nil {
				t.Errorf("single use %v: %d calls, %v", singleUse, calls, err)
			}
		}
	})
}

// An attempt that began after the cancellation could be cut off with its reply on the way.
func TestCancellationLetsASingleUseAttemptFinishAndStartsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, reply := range []error{nil, io.ErrUnexpectedEOF} {
			ctx, cancel := context.WithCancel(t.Context())
			c, calls := call(true), 0
			c.SingleUse = true
			_, err := httpx.Do(ctx, c, func(ctx context.Context) (int, error) {
				calls++
				cancel()
				time.Sleep(2 * time.Second)
				return 0, errors.Join(ctx.Err(), reply)
			})
			cancel()
			if calls != 1 || (err == nil) != (reply == nil) {
				t.Errorf("reply %v: %d calls, %v", reply, calls, err)
			}
		}
	})
}

func TestCancellationIsNotRetriedAndHasNoKind(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	_, err := httpx.Do(ctx, call(true), func(ctx context.Context) (int, error) {
		calls++
		cancel()
		return 0, token.ErrUnreachable.Errorf("calling: %w", ctx.Err())
	})
	if calls != 1 || !errors.Is(err, context.Canceled) || errors.Is(err, token.ErrUnreachable) {
		t.Errorf("%d calls, %v", calls, err)
	}
}

func TestExpiryIsCountedFromBeforeTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, sent := time.Now(), httpx.BeforeSending()
		time.Sleep(time.Minute)
		for name, got := range map[string]time.Time{
			"a lifetime":         sent.ExpiresIn(3600),
			"no date":            sent.ExpiresAt(start.Add(time.Hour), time.Time{}),
			"a slow local clock": sent.ExpiresAt(start.Add(70*time.Minute), start.Add(10*time.Minute)),
			"a fast local clock": sent.ExpiresAt(start.Add(time.Hour), start.Add(-10*time.Minute)),
		} {
			if got.Sub(start) != time.Hour {
				t.Errorf("%s: expires after %v", name, got.Sub(start))
			}
		}
	})
}
