package httpx

import (
	"context"
	"math/rand/v2"
	"time"
)

// Attempts is how often a call is made before its failure is reported.
const Attempts = 3

const firstBackoff = 200 * time.Millisecond

// Backoff returns the pause after the given attempt, counted from 1. It doubles
// each time, and half of it is random, so that many clients spread out.
func Backoff(attempt int) time.Duration {
	half := firstBackoff << (attempt - 1) / 2
	return half + rand.N(half)
}

// Retry calls try until it succeeds, fails in a way that is not transient, has
// had its [Attempts], or ctx ends. It returns the last result.
func Retry[T any](ctx context.Context, transient func(error) bool, try func() (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := try()
		if err == nil || attempt == Attempts || !transient(err) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(Backoff(attempt)):
		}
	}
}
