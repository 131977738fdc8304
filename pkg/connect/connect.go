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
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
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
	// Store shares tokens and role sessions among connections with the same
	// identity. Use one [cache.NewMemory] for the whole program.
	Store cache.Store

	// OnEvent is [cache.Options.OnEvent] for the connection's tokens.
	OnEvent func(cache.Event)

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger

	// Helpers gives the user's credential helpers a terminal or a timeout. With
	// nil they still run, but get no input, and their messages are dropped.
	Helpers *token.Helpers

	// EKS and GKE choose the identity for [Open], which uses the one for the
	// cluster's cloud. It sets EKS.Cluster and EKS.SaveLogins, and takes a nil
	// Store, Logger or Helpers from the fields above.
	//
	// If only one of them says who signs in, a cluster in the other cloud is an error,
	// so that a name cannot select the host's own identity. To allow that identity,
	// give [eks.FromEnvironment] or [gke.FromEnvironment].
	EKS eks.Config
	GKE gke.Config

	// GKEEndpoint chooses among a GKE cluster's addresses, for [Open].
	GKEEndpoint gke.Endpoint

	// Bastion is the SSH server through which [Open] reaches the API server.
	Bastion *bastion.Config
}

// Room for a token, and for the sessions of the longest chain of roles.
const privateStoreSize = 64

func (o Options) withDefaults() Options {
	if o.Store == nil {
		o.Store = cache.NewMemory(privateStoreSize)
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Helpers = cmp.Or(o.Helpers, &token.Helpers{})
	return o
}

func (o Options) cacheOptions() cache.Options {
	return cache.Options{Store: o.Store, Logger: o.Logger, OnEvent: o.OnEvent}
}

// choices ranks how explicitly each cloud's configuration says who signs in. An
// environment of its own may hold credentials, or only a proxy.
func (o Options) choices() (aws, google int) {
	rank := func(named bool, env []string) int {
		switch {
		case named:
			return 2
		case env != nil:
			return 1
		}
		return 0
	}
	e, g := &o.EKS, &o.GKE
	return rank(e.Identity != nil || e.RoleARNs != nil || e.Roles != nil || e.Profile+e.SSOSession+e.OIDC != "", e.Env),
		rank(g.Identity != nil || g.Impersonate != nil || g.Account+g.OIDC != "" || g.Login != "" && g.Login != gke.LoginAuto, g.Env)
}

func errOtherCloud(name, cloud string) error {
	return token.ErrConfig.Errorf("%.300q is in %s, but the options give an identity only for the other cloud", name, cloud).
		WithRemedy("check the cluster's name, or set Options.%s.Identity; %s.FromEnvironment() is this process's own", cloud, strings.ToLower(cloud))
}

// A Conn gives access to one cluster as one identity. Its methods are safe for
// concurrent use.
type Conn struct {
	// Config is for client-go's constructors. All clients that are made from it,
	// or from a copy of it, share one token. See package restconfig for what
	// may be changed in it.
	Config *rest.Config

	closeBastion func() error // nil without a bastion
	closed       atomic.Bool

	mu    sync.Mutex
	proxy *localProxy // nil until Kubeconfig is called
}

// newConn signs cfg in with tokens. It owns dialer, which may be nil.
func newConn(cfg *rest.Config, tokens *cache.Source, dialer *bastion.Dialer) (*Conn, error) {
	conn := &Conn{Config: restconfig.Wrap(cfg, tokens)}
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
	return token.ErrConfig.Errorf("the connection is closed").WithRemedy("close it only after its clients and child processes are done")
}

// Close ends the connection to the bastion, and revokes and removes the file of
// [Conn.Kubeconfig]. It may be called more than once. Without a bastion, clients
// that were made from Config keep working.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	var err error
	if c.proxy != nil {
		err, c.proxy = c.proxy.close(), nil
	}
	if c.closeBastion != nil {
		err = errors.Join(err, c.closeBastion())
	}
	return err
}

// Open looks up a cluster and returns a connection to it. The name is an EKS
// cluster's ARN, or projects/PROJECT/locations/LOCATION/clusters/NAME for GKE.
// The look-up needs eks:DescribeCluster or container.clusters.get.
//
// The context bounds only the look-up. Open sends nothing to the cluster.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	opts = opts.withDefaults()
	cluster, tokens, err := opts.lookUp(ctx, name)
	if err != nil {
		return nil, err
	}

	var dialer *bastion.Dialer
	if opts.Bastion != nil {
		cfg := *opts.Bastion
		cfg.Logger = cmp.Or(cfg.Logger, opts.Logger)
		if dialer, err = bastion.New(cfg); err != nil {
			return nil, err
		}
	}
	cfg := &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CAData}}
	return newConn(cfg, tokens, dialer)
}

// lookUp finds a cluster in the cloud that its full name belongs to, and returns it
// with the tokens that it accepts.
func (o Options) lookUp(ctx context.Context, name string) (token.Cluster, *cache.Source, error) {
	aws, google := o.choices()
	switch {
	case strings.HasPrefix(name, "arn:"):
		if aws < google {
			return token.Cluster{}, nil, errOtherCloud(name, "EKS")
		}
		return o.lookUpEKS(ctx, name)
	case strings.Contains(name, "projects/"):
		if google < aws {
			return token.Cluster{}, nil, errOtherCloud(name, "GKE")
		}
		return o.lookUpGKE(ctx, name)
	}
	return token.Cluster{}, nil, token.ErrConfig.Errorf("%.300q is not the full name of a cluster", name).
		WithRemedy("give arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or projects/PROJECT/locations/LOCATION/clusters/NAME")
}

func (o Options) lookUpEKS(ctx context.Context, arn string) (token.Cluster, *cache.Source, error) {
	cfg := o.EKS
	cfg.Cluster, cfg.SaveLogins = arn, true
	cfg.Store, cfg.Logger, cfg.Helpers = cmp.Or(cfg.Store, o.Store), cmp.Or(cfg.Logger, o.Logger), cmp.Or(cfg.Helpers, o.Helpers)
	src, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err == nil && cluster.Audience != cluster.Name {
		// A local cluster on Outposts accepts only tokens for its ID.
		src, err = src.WithCluster(cluster.Audience)
	}
	return cluster, cache.New(src, o.cacheOptions()), err
}

// lookUpGKE uses the connection's own tokens, so the first request needs no other.
func (o Options) lookUpGKE(ctx context.Context, name string) (token.Cluster, *cache.Source, error) {
	cfg := gcpconfig.Config(o.GKE)
	cfg.Logger, cfg.Helpers = cmp.Or(cfg.Logger, o.Logger), cmp.Or(cfg.Helpers, o.Helpers)
	src, err := creds.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	tokens := cache.New(src, o.cacheOptions())
	cluster, err := src.Cluster(ctx, name, o.GKEEndpoint, tokens)
	return cluster, tokens, err
}
