package keyring_test

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache/keyring"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

func Example() {
	base, err := os.UserCacheDir()
	if err != nil {
		log.Fatal(err)
	}
	dir := filepath.Join(base, "my-tool")
	store := keyring.New(cache.NewDir(dir), keyring.Options{Account: dir, AllowPlain: true})
	if err := store.Check(context.Background()); err != nil {
		log.Print("tokens will be stored without the keyring: ", err)
	}

	src, err := gke.New(gke.Config{})
	if err != nil {
		log.Fatal(err)
	}
	t, err := cache.New(src, cache.Options{Store: store}).Token(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	log.Println(t.Subject, "until", t.Expiry)
}
