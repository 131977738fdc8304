package safefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestReadEnforcesItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Read(path, 4); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing: %v", err)
	}
	if err := WriteDurable(path, []byte("1234"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := Read(path, 4); string(data) != "1234" || err != nil {
		t.Errorf("at the limit: %q, %v", data, err)
	}
	if _, err := Read(path, 3); !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), "limit of 3 bytes") {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := ReadAll(strings.NewReader("1234"), "stdin", 3); !errors.Is(err, token.ErrConfig) {
		t.Errorf("a stream past the limit: %v", err)
	}
	if _, err := Read(filepath.Dir(path), 4); !errors.Is(err, token.ErrConfig) {
		t.Errorf("a directory: %v", err)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "taken", "inside"), 0o700); err != nil {
		t.Fatal(err)
	}
	err := Write(filepath.Join(dir, "taken"), []byte("secret"), 0o600)
	if left, _ := os.ReadDir(dir); err == nil || len(left) != 1 {
		t.Errorf("got %v, and left %v", err, left)
	}
}

func TestRemoveWaitsForAReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, err := os.Create(filepath.Join(t.TempDir(), "file"))
		if err != nil {
			t.Fatal(err)
		}
		const readTime = 50 * time.Millisecond
		time.AfterFunc(readTime, func() { _ = reader.Close() })
		defer time.Sleep(2 * readTime)

		if err := Remove(reader.Name()); err != nil {
			t.Error(err)
		}
		if err := Remove(reader.Name()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the second time: %v", err)
		}
	})
}

func TestLockWaitsForABusyHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		unlock, err := Lock(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		defer unlock()
		ctx, cancel := context.WithTimeout(t.Context(), 5*stallTimeout)
		defer cancel()
		if _, err := Lock(ctx, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLockBypassesAStalledHolderAndStillExcludes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		stalled := flock.New(path)
		if err := stalled.Lock(); err != nil {
			t.Fatal(err)
		}
		defer stalled.Close()

		unlock, err := Lock(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		defer unlock()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		if _, err := Lock(ctx, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second waiter got %v", err)
		}
	})
}
