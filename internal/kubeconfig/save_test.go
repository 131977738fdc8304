package kubeconfig

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func lockAsClientGo(t *testing.T, path string) string {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0o200)
	check.NoError(t, err)
	check.NoError(t, lock.Close())
	return lock.Name()
}

func TestClientGosLockIsNeverTaken(t *testing.T) {
	e := editorOf(t, "")
	target, err := resolve(e.Path) // the hint gives the path with no link in it
	check.NoError(t, err)
	lock := lockAsClientGo(t, target)
	check.NoError(t, os.Chtimes(lock, time.Time{}, time.Unix(0, 0)))
	var log strings.Builder
	e.Logger = slog.New(slog.NewTextHandler(&log, nil))
	synctest.Test(t, func(t *testing.T) {
		_, err := e.Edit(t.Context(), switchContext)
		check.Error(t, err, "holds the lock")
		check.Error(t, errors.New(token.Remedy(err)), shellword.Remove(lock).String())
	})
	check.Contains(t, log.String(), "waiting for the lock")
	check.File(t, e.Path, "")
	check.NoError(t, os.Remove(lock))
}

// afterReading is switchContext, with a step between the first read and the write.
func afterReading(step func()) func([]*File) error {
	step = sync.OnceFunc(step)
	return func(files []*File) error {
		step()
		return switchContext(files)
	}
}

func TestALockTakenDuringTheEditStopsIt(t *testing.T) {
	e := editorOf(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	var lock string
	_, err := e.Edit(ctx, afterReading(func() { lock = lockAsClientGo(t, e.Path) }))
	if err == nil {
		t.Error("the edit went through")
	}
	check.File(t, e.Path, "")
	check.NoError(t, os.Remove(lock))
}

func TestNoLockIsHeldWhileWaitingForAnother(t *testing.T) {
	var files []*File
	for range 2 {
		target, err := resolve(editorOf(t, "").Path)
		check.NoError(t, err)
		files = append(files, &File{Path: target, target: target})
	}
	theirs := lockAsClientGo(t, files[1].Path)
	synctest.Test(t, func(t *testing.T) {
		done := make(chan error)
		go func() { done <- withLocks(t.Context(), files, func() error { return nil }) }()
		synctest.Wait()
		if _, err := os.Lstat(files[0].Path + lockSuffix); err == nil {
			t.Error("the first lock is held")
		}
		check.NoError(t, os.Remove(theirs))
		check.NoError(t, <-done)
	})
}

func TestAChangeMadeDuringTheEditIsKept(t *testing.T) {
	e := editorOf(t, sample)
	_, err := e.Edit(t.Context(), afterReading(func() {
		options := &clientcmd.PathOptions{LoadingRules: &clientcmd.ClientConfigLoadingRules{ExplicitPath: e.Path}}
		config, err := options.GetStartingConfig()
		check.NoError(t, err)
		config.Contexts["prod"].Namespace = "theirs"
		check.NoError(t, clientcmd.ModifyConfig(options, *config, false))
	}))
	check.NoError(t, err)
	if config := load(t, e); config.Contexts["prod"].Namespace != "theirs" || config.CurrentContext != "new" {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
}

func TestOurOwnLockIsClearedOnlyOnceItsHolderIsGone(t *testing.T) {
	e := editorOf(t, "")
	target, err := resolve(e.Path)
	check.NoError(t, err)
	f, lock := &File{Path: e.Path, target: target}, target+lockSuffix
	for _, create := range []func(){
		func() { check.NoError(t, f.createLock(lock)) },
		func() { check.WriteFile(t, lock, f.lockMarker()) }, // as where there are no symbolic links
	} {
		holder := editLocks{}
		check.NoError(t, holder.acquire(t.Context(), f))
		create()
		if _, err := os.OpenFile(lock, os.O_CREATE|os.O_EXCL, 0); !errors.Is(err, os.ErrExist) {
			t.Errorf("client-go's way to lock gave %v", err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err = e.Edit(ctx, noChange)
		if cancel(); err == nil || !f.isOurLock(lock) {
			t.Errorf("a live lock was ignored: %v", err)
		}

		holder.release() // as the system does at a kill
		_, err = e.Edit(t.Context(), noChange)
		check.NoError(t, err)
		if _, err := os.Lstat(lock); err == nil {
			t.Error("a stale lock was left")
		}
	}
}

func TestALongWaitForAnotherEditIsAnnounced(t *testing.T) {
	e := editorOf(t, "")
	target, err := resolve(e.Path)
	check.NoError(t, err)
	holder := editLocks{}
	check.NoError(t, holder.acquire(t.Context(), &File{Path: e.Path, target: target}))
	defer holder.release()

	var log strings.Builder
	e.Logger = slog.New(slog.NewTextHandler(&log, nil))
	synctest.Test(t, func(t *testing.T) {
		_, err := e.Edit(t.Context(), switchContext)
		check.Error(t, err, "still editing")
	})
	check.Contains(t, log.String(), "waiting for another kube-cloud-auth")
}
