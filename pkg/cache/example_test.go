package cache_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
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

func ExampleSource_Renew() {
	counts := map[cache.EventKind]int{}
	tokens := cache.New(tenant("red"), cache.Options{OnEvent: func(e cache.Event) {
		if counts[e.Kind]++; e.Kind == cache.EventError {
			log.Print(e.Err)
		}
	}})
	ctx := context.Background()
	rejected, _ := tokens.Token(ctx)
	renewed, _ := tokens.Renew(ctx, rejected) // after a 401
	_, _ = tokens.Renew(ctx, renewed)         // too soon to mint again
	_, _ = tokens.Refresh(ctx)                // always mints
	fmt.Println(counts[cache.EventMiss], counts[cache.EventRefresh], counts[cache.EventHit])
	// Output: 1 2 1
}

// A remoteStore keeps entries as bytes, as one in Redis would.
type remoteStore struct {
	data  map[token.Key][]byte
	locks *cache.Memory
}

func (s remoteStore) Save(_ context.Context, e cache.Entry) (err error) {
	s.data[e.Token.Key], err = e.MarshalBinary()
	return err
}

func (s remoteStore) Load(_ context.Context, key token.Key) (e cache.Entry, found bool, _ error) {
	found = e.UnmarshalBinary(s.data[key]) == nil
	e.Token.Key = key
	return e, found, nil
}

func (s remoteStore) Lock(ctx context.Context, key token.Key) (func(), error) {
	return s.locks.Lock(ctx, key)
}

func ExampleStore() {
	ctx, store := context.Background(), remoteStore{map[token.Key][]byte{}, cache.NewMemory(0)}
	t, _ := cache.New(tenant("red"), cache.Options{Store: store}).Token(ctx)
	e, found, _ := store.Load(ctx, t.Key)
	fmt.Println(found, e.Token.Subject, e.Minted.Before(t.Expiry), e.Renewed.IsZero(), e.Sealed)
	// Output: true red true true false
}

// A directory shares tokens among processes.
func ExampleDir() {
	temp, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(temp)
	ctx, dir := context.Background(), cache.NewDir(filepath.Join(temp, "tokens"))
	t, _ := tenant("red").Token(ctx)
	fmt.Println(dir.Save(ctx, cache.Entry{Token: t, Minted: time.Now()}))
	entries, _ := dir.List(ctx)
	removed, _ := dir.Clear(ctx)
	fmt.Println(len(entries), removed)
	// Output:
	// <nil>
	// 1 1
}
