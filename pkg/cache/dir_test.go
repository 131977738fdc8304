package cache_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func entryName(who string) string {
	return token.NewKey("cache/name", keyOf(who).String()).String() + ".entry"
}

func entryFile(directory, who string) string { return filepath.Join(directory, entryName(who)) }

func names(t *testing.T, directory string) (all []string) {
	t.Helper()
	listing, err := os.ReadDir(directory)
	check.NoError(t, err)
	for _, item := range listing {
		all = append(all, item.Name())
	}
	return all
}

func TestDamagedEntryIsAMissAndIsRepaired(t *testing.T) {
	i, directory := newFakeSource(), newDirectory(t)
	dir := cache.NewDir(directory)
	expect(t, i.cached(dir), "a-1")
	whole, err := os.ReadFile(entryFile(directory, "a"))
	check.NoError(t, err)

	for offset := range whole {
		changed := bytes.Clone(whole)
		changed[offset] ^= 0x20
		for _, damaged := range [][]byte{whole[:offset], changed} {
			check.NoError(t, os.WriteFile(entryFile(directory, "a"), damaged, 0o600))
			if _, found, err := dir.Load(t.Context(), keyOf("a")); found || err != nil {
				t.Fatalf("found %v, error %v, in %q", found, err, damaged)
			}
		}
	}
	expect(t, i.cached(dir), "a-2")
	expect(t, i.cached(dir), "a-2")
}

func TestRenamedEntryIsAMiss(t *testing.T) {
	i, directory := newFakeSource(), newDirectory(t)
	expect(t, i.cached(cache.NewDir(directory)), "a-1")
	check.NoError(t, os.Rename(entryFile(directory, "a"), entryFile(directory, "b")))
	i.who = "b"
	expect(t, i.cached(cache.NewDir(directory)), "b-2")
}

func TestHitTakesNoLock(t *testing.T) {
	i, dir := newFakeSource(), cache.NewDir(newDirectory(t))
	expect(t, i.cached(dir), "a-1")
	unlock, err := dir.Lock(t.Context(), keyOf("a"))
	check.NoError(t, err)
	defer unlock()
	expect(t, i.cached(dir), "a-1")
}

func TestDirectoryThatOthersCanWriteIsNotTrusted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists, not modes")
	}
	i, directory := newFakeSource(), newDirectory(t)
	expect(t, i.cached(cache.NewDir(directory)), "a-1")
	before, _ := os.ReadFile(entryFile(directory, "a"))
	check.NoError(t, os.Chmod(directory, 0o770))

	src, log := i.logged(cache.NewDir(directory))
	expect(t, src, "a-2")
	if after, _ := os.ReadFile(entryFile(directory, "a")); !bytes.Equal(before, after) {
		t.Error("a token was written there")
	}
	if strings.Count(log.String(), "others can write to it") != 1 {
		t.Errorf("logged: %s", log)
	}
}

func TestSaveRemovesOnlyExpiredAndStaleFiles(t *testing.T) {
	directory := newDirectory(t)
	dir := cache.NewDir(directory)
	save := func(who string, left time.Duration) {
		check.NoError(t, dir.Save(t.Context(), cache.Entry{Token: token.Token{Value: "v", Key: keyOf(who), Expiry: time.Now().Add(left)}}))
	}
	save("live", time.Hour)
	save("dead", -time.Second)
	stale, notes := entryFile(directory, "killed")+".tmp-123", filepath.Join(directory, "notes.entry")
	for _, path := range []string{stale, notes, entryFile(directory, "writing") + ".tmp-456"} {
		check.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	for _, path := range []string{stale, notes, entryFile(directory, "live")} {
		check.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	save("new", time.Hour)

	want := []string{entryName("live"), entryName("new"), entryName("writing") + ".tmp-456", "notes.entry"}
	slices.Sort(want)
	if got := names(t, directory); !slices.Equal(got, want) {
		t.Errorf("left %v, want %v", got, want)
	}
}

func TestANoteRemovesNoLiveEntryOrOtherNote(t *testing.T) {
	directory := newDirectory(t)
	dir := cache.NewDir(directory)
	check.NoError(t, dir.Save(t.Context(), cache.Entry{Token: token.Token{Value: "v", Key: keyOf("live"), Expiry: time.Now().Add(time.Hour)}}))
	check.NoError(t, os.Chtimes(entryFile(directory, "live"), time.Time{}, time.Now().Add(-2*time.Hour)))

	notes := wait.NotesOf[cache.Store](dir)
	for _, who := range []string{"first", "second"} {
		check.NoError(t, notes.Save(t.Context(), cache.Entry{Token: token.Token{Key: keyOf(who)}, Minted: time.Now()}))
	}
	if _, found, _ := dir.Load(t.Context(), keyOf("live")); !found {
		t.Error("the entry is gone")
	}
	if _, found, _ := notes.Load(t.Context(), keyOf("first")); !found {
		t.Error("the first note is gone")
	}
}

func TestListAndClear(t *testing.T) {
	i, directory := newFakeSource(), newDirectory(t)
	dir := cache.NewDir(directory)
	expect(t, i.cached(dir), "a-1")
	foreign := []string{keyOf("a").String() + ".entry.bak", "notes.txt"}
	for _, name := range foreign {
		check.NoError(t, os.WriteFile(filepath.Join(directory, name), nil, 0o600))
	}

	entries, err := dir.List(t.Context())
	if err != nil || len(entries) != 1 || entries[0].Token.Subject != "a" || entries[0].Token.Value != "" {
		t.Errorf("List = %v, %v", entries, err)
	}
	if removed, err := dir.Clear(t.Context()); removed != 1 || err != nil {
		t.Errorf("Clear = %d, %v", removed, err)
	}
	if got := names(t, directory); !slices.Equal(got, foreign) {
		t.Errorf("left %v, want %v", got, foreign)
	}
}
