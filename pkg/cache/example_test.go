package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// tenant is a source of one's own; eks.New and gke.New return real ones.
type tenant string

func (t tenant) Key() (token.Key, error) { return token.NewKey("example", string(t)), nil }

func (t tenant) Token(context.Context) (token.Token, error) {
	key, err := t.Key()
	return token.Token{Value: "secret", Expiry: time.Now().Add(time.Hour), Key: key, Subject: string(t)}, err
}

// A controller builds a source for each reconcile, over one store.
func Example() {
	opts := cache.Options{
		Store:   cache.NewMemory(10_000),
		OnEvent: func(e cache.Event) { fmt.Println(e.Subject, e.Kind) },
	}
	for _, name := range []string{"red", "blue", "red"} {
		if _, err := cache.New(tenant(name), opts).Token(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// red miss
	// blue miss
	// red hit
}
