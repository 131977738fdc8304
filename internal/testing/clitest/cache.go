package clitest

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// EditCache changes the times of every entry in the default cache. The values stay
// encrypted, since only the binary knows their keys.
func (u *User) EditCache(change func(*cache.Entry)) {
	u.T.Helper()
	paths, _ := filepath.Glob(filepath.Join(u.CacheDir(), "*.entry"))
	if len(paths) == 0 {
		u.T.Fatal("the cache has no entry")
	}
	// The two formats have the same layout.
	format1, format2 := []byte("kube-cloud-auth 1"), []byte("kube-cloud-auth 2")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check.NoError(u.T, err)
		var e cache.Entry
		check.NoError(u.T, e.UnmarshalBinary(bytes.Replace(data, format2, format1, 1)))
		change(&e)
		data, err = e.MarshalBinary()
		check.NoError(u.T, err)
		check.NoError(u.T, os.WriteFile(path, bytes.Replace(data, format1, format2, 1), 0o600))
	}
}
