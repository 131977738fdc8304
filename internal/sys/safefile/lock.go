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
	// A holder may rightly take minutes, at an MFA prompt for one, so time alone
	// cannot tell it from a frozen one. It touches the lock file instead.
	heartbeat   = 250 * time.Millisecond
	frozenAfter = 3 * time.Second

	// How many frozen holders can be passed over.
	standbyLocks = 3

	firstPoll   = time.Millisecond
	slowestPoll = 25 * time.Millisecond
)

var errFrozen = errors.New("its holder is frozen")

// Lock takes turns with other processes on the file at path, which it creates.
// The system frees the lock of a holder that dies. When the holder is frozen,
// the others move to a standby lock, path plus a suffix, and take turns there.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	unlock, err = lockUnlessFrozen(ctx, path)
	for n := 1; errors.Is(err, errFrozen) && n <= standbyLocks; n++ {
		unlock, err = lockUnlessFrozen(ctx, fmt.Sprintf("%s.%d", path, n))
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return unlock, nil
}

func lockUnlessFrozen(ctx context.Context, path string) (unlock func(), err error) {
	lock := flock.New(path, flock.SetPermissions(0o600))
	patience := frozenAfter
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, max(time.Until(deadline)/2, 3*heartbeat))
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
		if time.Since(lastChange) > patience {
			return nil, errFrozen
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// hold shows signs of life until the function that it returns is called.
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
