package safefile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	// A holder may take minutes, for example at an MFA prompt, so it shows that
	// it has not stalled by touching the lock file.
	heartbeat    = 250 * time.Millisecond
	stallTimeout = 3 * time.Second

	// How many stalled holders can be bypassed.
	fallbackLocks = 3

	firstPoll   = time.Millisecond
	slowestPoll = 25 * time.Millisecond
)

var errStalled = errors.New("its holder has stalled")

// Lock takes an exclusive lock on the file at path, which it creates. The system
// frees the lock of a holder that dies. If the holder stalls, the waiting
// processes all move to a fallback lock: path plus a suffix.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	unlock, err = lockUnlessStalled(ctx, path)
	for n := 1; errors.Is(err, errStalled) && n <= fallbackLocks; n++ {
		unlock, err = lockUnlessStalled(ctx, fmt.Sprintf("%s.%d", path, n))
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return unlock, nil
}

func lockUnlessStalled(ctx context.Context, path string) (unlock func(), err error) {
	lock := flock.New(path, flock.SetPermissions(0o600))
	timeout := stallTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, max(time.Until(deadline)/2, 3*heartbeat))
	}
	var lastBeat time.Time
	lastChange := time.Now()
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		locked, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if locked {
			return hold(lock), nil
		}

		// Only changes count, so that the file system's clock does not matter.
		if info, err := os.Stat(path); err == nil && !info.ModTime().Equal(lastBeat) {
			lastBeat, lastChange = info.ModTime(), time.Now()
		}
		if time.Since(lastChange) > timeout {
			return nil, errStalled
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// hold keeps touching the lock file until the function that it returns is called.
func hold(lock *flock.Flock) (unlock func()) {
	release, released := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		for {
			_ = os.Chtimes(lock.Path(), time.Time{}, time.Now())
			select {
			case <-release:
				_ = lock.Unlock()
				return
			case <-time.After(heartbeat):
			}
		}
	}()
	return func() {
		close(release)
		<-released
	}
}
