package kubeconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func lockAsClientGo(t *testing.T, path string) string {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0o200)
	check(t, err)
	check(t, lock.Close())
	return lock.Name()
}

func TestClientGosLockIsNeverTaken(t *testing.T) {
	e := editorOf(t, "")
	lock := lockAsClientGo(t, e.Path)
	check(t, os.Chtimes(lock, time.Time{}, time.Unix(0, 0)))
	synctest.Test(t, func(t *testing.T) {
		_, err := e.Add(t.Context(), []Entry{entry("a")}, true, lowestPort)
		wantError(t, err, "holds the lock")
		wantError(t, errors.New(token.Remedy(err)), "rm ", "config.lock")
	})
	wantText(t, e.Path, "")
	check(t, os.Remove(lock))
}

// meddle is a port chooser, which runs between the reading and the writing.
func meddle(once func()) PortChooser {
	once = sync.OnceFunc(once)
	return func(flags execentry.Tunnel, taken []string) (string, error) {
		once()
		return lowestPort(flags, taken)
	}
}

func TestALockTakenDuringTheEditStopsIt(t *testing.T) {
	e := editorOf(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	var lock string
	_, err := e.Add(ctx, []Entry{withBastion(entry("a"))}, true, meddle(func() { lock = lockAsClientGo(t, e.Path) }))
	if err == nil {
		t.Error("the edit went through")
	}
	wantText(t, e.Path, "")
	check(t, os.Remove(lock))
}

func TestNoLockIsHeldWhileWaitingForAnother(t *testing.T) {
	var files []*file
	for range 2 {
		target, err := resolve(editorOf(t, "").Path)
		check(t, err)
		files = append(files, &file{path: target, target: target})
	}
	theirs := lockAsClientGo(t, files[1].path)
	synctest.Test(t, func(t *testing.T) {
		done := make(chan error)
		go func() { done <- withLocks(t.Context(), files, func() error { return nil }) }()
		synctest.Wait()
		if _, err := os.Lstat(files[0].path + lockSuffix); err == nil {
			t.Error("the first lock is held")
		}
		check(t, os.Remove(theirs))
		check(t, <-done)
	})
}

func TestAChangeMadeDuringTheEditIsKept(t *testing.T) {
	e := editorOf(t, fixture(t, "peers.yaml"))
	_, err := e.Add(t.Context(), []Entry{withBastion(entry("a"))}, true, meddle(func() {
		options := &clientcmd.PathOptions{LoadingRules: &clientcmd.ClientConfigLoadingRules{ExplicitPath: e.Path}}
		config, err := options.GetStartingConfig()
		check(t, err)
		config.Contexts["prod"].Namespace = "theirs"
		check(t, clientcmd.ModifyConfig(options, *config, false))
	}))
	check(t, err)
	if config := load(t, e); config.Contexts["prod"].Namespace != "theirs" || config.Contexts["a"] == nil {
		t.Errorf("got %s", read(t, e.Path))
	}
}

func TestConcurrentEditsAllLand(t *testing.T) {
	e := editorOf(t, "")
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if _, err := e.Add(t.Context(), []Entry{withBastion(entry(fmt.Sprint("c", i)))}, true, lowestPort); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	ports := map[string]bool{}
	for _, cluster := range load(t, e).Clusters {
		ports[cluster.ProxyURL] = true
	}
	if len(ports) != 12 {
		t.Errorf("got %s", read(t, e.Path))
	}
}

func TestOurOwnLockIsClearedOnlyOnceItsHolderIsGone(t *testing.T) {
	e := editorOf(t, "")
	target, err := resolve(e.Path)
	check(t, err)
	f, lock := &file{path: e.Path, target: target}, target+lockSuffix
	for _, create := range []func(){
		func() { check(t, f.createLock(lock)) },
		func() { write(t, lock, f.lockMark()) }, // as where there are no symbolic links
	} {
		var holder workspaces
		check(t, holder.acquire(t.Context(), f))
		create()
		if _, err := os.OpenFile(lock, os.O_CREATE|os.O_EXCL, 0); !errors.Is(err, os.ErrExist) {
			t.Errorf("client-go's way to lock gave %v", err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err = e.Convert(ctx, self, nil)
		if cancel(); err == nil || !f.isOurLock(lock) {
			t.Errorf("a live lock was passed over: %v", err)
		}

		holder.release() // as the system does at a kill
		convert(t, e)    // with nothing to write
		if _, err := os.Lstat(lock); err == nil {
			t.Error("a dead lock was left")
		}
	}
}
