// Package connect gives a client-go configuration for an EKS or a GKE cluster in
// one call. It needs no exec plugin and no cloud CLI, and its credentials are
// renewed for as long as the program runs.
//
// [Open] starts from a cluster's full name, and [FromRESTConfig] from a
// kubeconfig. As with the clouds' SDKs, the user's logins are renewed and the
// user's credential helpers may run. Neither function ever starts a login.
//
// This is the one package that links both clouds. To link only one, use package
// eks or gke with package restconfig.
package connect

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options adjust a connection. With the zero Options, the identity is the one
// that the cloud's CLI would use, and nothing is shared with other connections.
type Options struct {
	// Store shares tokens, role sessions and look-ups among connections with the same
	// identity. Use one [cache.NewMemory] for the whole program. That store also shares
	// what a helper or a metadata server gave, as client-go does within a process.
	Store cache.Store

	// OnEvent is [cache.Options.OnEvent] for the connection's tokens, and not its look-up.
	OnEvent func(cache.Event)

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger

	// Helpers gives the user's credential helpers a terminal or a timeout. With
	// nil they still run, but get no input, and their messages are dropped.
	Helpers *token.Helpers

	// EKS and GKE choose the identity for [Open], which uses the one for the
	// cluster's cloud. It sets EKS.SaveLogins, and takes a nil Store, Logger or
	// Helpers from the fields above.
	//
	// If only one of them says who signs in, a cluster in the other cloud is an error,
	// so that a name cannot select the host's own identity. To allow that identity,
	// give [eks.FromEnvironment] or [gke.FromEnvironment].
	EKS eks.Config
	GKE gke.Config

	// Server and CAData are the API server's URL and PEM bundle. With them, [Open] looks
	// nothing up. The token goes to this server, so no tenant may choose it for another
	// identity than its own.
	Server string
	CAData []byte

	// GKEEndpoint chooses among a GKE cluster's addresses, for [Open].
	GKEEndpoint gke.Endpoint

	// Bastion is the SSH server through which [Open] reaches the API server.
	Bastion *bastion.Config
}

func (o Options) withDefaults() Options {
	if o.Store == nil {
		o.Store = cache.NewMemory(0)
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Helpers = cmp.Or(o.Helpers, &token.Helpers{})
	return o
}

// sharing returns the store for identities that are found in env, and whether it may
// hold opaque credentials. Those stay within the process. Any variable can change
// whom a helper signs in, so they are shared only within one environment.
func (o Options) sharing(store cache.Store, env []string) (_ cache.Store, opaque bool) {
	store = cmp.Or(store, o.Store)
	if _, inProcess := store.(*cache.Memory); !inProcess {
		return store, false
	}
	scope := token.NewKey(environ.OrProcess(env)...)
	notes := scopedStore{store: wait.NotesOf(store), scope: scope}
	return scopedStore{wait.HoldNotes[cache.Store](notes), store, scope}, true
}

// A scopedStore keeps the entries, locks and notes of one environment apart from the others'.
type scopedStore struct {
	wait.NoteHolder[cache.Store]
	store cache.Store
	scope token.Key
}

func (s scopedStore) of(key token.Key) token.Key {
	return token.NewKey(string(s.scope[:]), string(key[:]))
}

func (s scopedStore) Load(ctx context.Context, key token.Key) (cache.Entry, bool, error) {
	e, found, err := s.store.Load(ctx, s.of(key))
	e.Token.Key = key
	return e, found, err
}

func (s scopedStore) Save(ctx context.Context, e cache.Entry) error {
	e.Token.Key = s.of(e.Token.Key)
	return s.store.Save(ctx, e)
}

func (s scopedStore) Lock(ctx context.Context, key token.Key) (unlock func(), err error) {
	return s.store.Lock(ctx, s.of(key))
}

func (o Options) cached(src token.Source, store cache.Store) *cache.Source {
	return cache.New(src, cache.Options{Store: store, Logger: o.Logger, OnEvent: o.OnEvent})
}

// A Conn gives access to one cluster as one identity. Its methods are safe for
// concurrent use.
type Conn struct {
	// Config is for client-go's constructors. All clients that are made from it,
	// or from a copy of it, share one token. See package restconfig for what
	// may be changed in it.
	Config *rest.Config

	// InProcess says that this package signs the requests in. It is false if
	// [FromRESTConfig] left that to client-go, which may run a plugin.
	InProcess bool

	closeBastion func() error // nil without a bastion
	closed       atomic.Bool

	mu         sync.Mutex
	kubeconfig string       // empty until Kubeconfig is called
	closeProxy func() error // nil until then
}

// newConn signs cfg in with tokens. It owns dialer, which may be nil.
func newConn(cfg *rest.Config, tokens token.Source, dialer *bastion.Dialer) (*Conn, error) {
	conn := &Conn{Config: restconfig.Wrap(cfg, tokens), InProcess: true}
	if dialer == nil {
		return conn, nil
	}
	server, _, err := rest.DefaultServerUrlFor(cfg) // Host may lack a scheme
	if err != nil {
		return nil, errors.Join(err, dialer.Close())
	}
	proxy, err := dialer.Proxy(server.String())
	if err != nil {
		return nil, errors.Join(err, dialer.Close())
	}
	conn.closeBastion = dialer.Close
	conn.Config.Proxy = func(*http.Request) (*url.URL, error) {
		if conn.closed.Load() {
			return nil, errClosed() // another process may have the port by now
		}
		return proxy.URL(), nil
	}
	return conn, nil
}

func errClosed() error {
	return remedy.InText(token.ErrConfig.Errorf("the connection is closed").WithRemedy("close it only after its clients and child processes are done"))
}

// Close ends the connection to the bastion, and revokes and removes the file of
// [Conn.Kubeconfig]. It may be called more than once. Without a bastion, clients
// that were made from Config keep working.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	var err error
	if c.closeProxy != nil {
		err, c.closeProxy = c.closeProxy(), nil
	}
	if c.closeBastion != nil {
		err = errors.Join(err, c.closeBastion())
	}
	return err
}
