package safefile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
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
	err = Poll(ctx, func() (bool, error) {
		if locked, err := lock.TryLock(); locked || err != nil {
			return locked, err
		}
		// Only changes count, so that the file system's clock does not matter.
		if info, err := os.Stat(path); err == nil && !info.ModTime().Equal(lastBeat) {
			lastBeat, lastChange = info.ModTime(), time.Now()
		}
		if time.Since(lastChange) > timeout {
			return false, errStalled
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	return hold(lock), nil
}

// hold keeps touching the lock file until the function that it returns is called.
func hold(lock *flock.Flock) (unlock func()) {
	release := make(chan struct{})
	go func() {
		for {
			_ = os.Chtimes(lock.Path(), time.Time{}, time.Now())
			select {
			case <-release:
				return
			case <-time.After(heartbeat):
			}
		}
	}()
	return func() {
		release <- struct{}{}
		_ = lock.Unlock()
	}
}

// LockExisting takes an advisory lock on a user's own file, and reports whether it
// had to wait. Unlike [Lock], it creates and changes nothing, so it works on a
// read-only disk, but it cannot tell that the holder has stalled.
func LockExisting(ctx context.Context, path string) (unlock func(), waited bool, err error) {
	err = Poll(ctx, func() (bool, error) {
		f, err := openToLock(path)
		if err != nil {
			return false, err
		}
		locked, err := tryLock(f)
		if locked && isAt(f, path) { // or the last holder has just replaced it
			unlock = func() { _ = f.Close() }
			return true, nil
		}
		_ = f.Close()
		waited = waited || err == nil
		return false, err
	})
	return unlock, waited, err
}

func isAt(f *os.File, path string) bool {
	opened, err := f.Stat()
	current, currentErr := os.Stat(path)
	return err == nil && currentErr == nil && os.SameFile(opened, current)
}

// Poll calls try until it is done or fails, or until ctx ends.
func Poll(ctx context.Context, try func() (done bool, err error)) error {
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		if done, err := try(); done || err != nil {
			return err
		}
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
