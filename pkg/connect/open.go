package connect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Open returns a connection to a cluster. The name is an EKS cluster's ARN, or
// projects/PROJECT/locations/LOCATION/clusters/NAME for GKE.
//
// Unless [Options.Server] is set, Open looks the cluster up, which needs
// eks:DescribeCluster or container.clusters.get. [Options.Store] keeps the result
// for an hour, or until a request cannot reach the cluster, as after a rebuild.
//
// The context bounds only the look-up. Open sends nothing to the cluster.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	ctx, o := wait.MayLinger(ctx), opts.withDefaults()
	var cfg *rest.Config
	var tokens token.Source
	var err error
	_, isGKE := creds.ParseClusterName(name)
	isEKS := strings.HasPrefix(name, "arn:")
	switch aws, google := o.choices(); {
	case o.Server == "" && o.CAData != nil, o.Server != "" && o.GKEEndpoint != "":
		err = token.ErrConfig.Errorf("the options both give a cluster's address and ask for a look-up").
			WithRemedy("set Options.Server and Options.CAData, or neither and any GKEEndpoint")
	case isEKS && aws < google:
		err = errOtherCloud(name, "EKS")
	case isEKS:
		cfg, tokens, err = o.openEKS(ctx, name)
	case isGKE && google < aws:
		err = errOtherCloud(name, "GKE")
	case isGKE:
		cfg, tokens, err = o.openGKE(ctx, name)
	default:
		err = token.ErrConfig.Errorf("%.300q is not the full name of a cluster", name).
			WithRemedy("give arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or projects/PROJECT/locations/LOCATION/clusters/NAME")
	}

	var dialer *bastion.Dialer
	if err == nil && o.Bastion != nil {
		route := *o.Bastion
		route.Logger = cmp.Or(route.Logger, o.Logger)
		dialer, err = bastion.New(route)
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	return remedy.InResult(newConn(cfg, tokens, dialer))
}

// choices ranks how explicitly each cloud's configuration says who signs in. Part of
// an identity counts, since the rest may have arrived empty. An environment of its own
// may hold credentials, or only a proxy.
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
	return rank(e.Identity != nil || e.RoleARNs != nil || e.Roles != nil || e.Profile+e.SSOSession+e.SSOAccount+e.SSORole+e.OIDC+e.ExternalID != "", e.Env),
		rank(g.Identity != nil || g.Impersonate != nil || g.Account+g.OIDC+g.WorkloadIdentityProvider != "", g.Env)
}

func errOtherCloud(name, cloud string) error {
	return token.ErrConfig.Errorf("%.300q is in %s, but the options give an identity only for the other cloud", name, cloud).
		WithRemedy("check the cluster's name, or set Options.%s.Identity; %s.FromEnvironment() is this process's own", cloud, strings.ToLower(cloud))
}

func (o Options) openEKS(ctx context.Context, arn string) (*rest.Config, token.Source, error) {
	c := o.EKS
	if c.Cluster != "" && c.Cluster != arn {
		return nil, nil, token.ErrConfig.Errorf("Options.EKS names another cluster than %.300q", arn).WithRemedy("leave its Cluster empty")
	}
	store, opaque := o.sharing(c.Store, c.Env)
	c.Cluster, c.SaveLogins, c.Store, c.CacheOpaque = arn, true, store, c.CacheOpaque || opaque
	c.Logger, c.Helpers = cmp.Or(c.Logger, o.Logger), cmp.Or(c.Helpers, o.Helpers)
	src, err := eks.New(c)
	if err != nil {
		return nil, nil, err
	}
	cfg, cluster, err := o.locate(ctx, store, lookUp(src, arn, "", src.Cluster))
	if err == nil && cluster.Audience != cluster.Name {
		// A local cluster on Outposts accepts only tokens for its ID.
		src, err = src.WithCluster(cluster.Audience)
	}
	return cfg, o.cached(src, store), err
}

// openGKE looks up with the connection's own tokens, so the first request needs no other.
func (o Options) openGKE(ctx context.Context, name string) (*rest.Config, token.Source, error) {
	c := o.GKE
	store, opaque := o.sharing(c.Store, c.Env)
	c.Store, c.CacheOpaque = nil, c.CacheOpaque || opaque
	c.Logger, c.Helpers = cmp.Or(c.Logger, o.Logger), cmp.Or(c.Helpers, o.Helpers)
	if _, err := gke.New(c); err != nil { // which also refuses an empty list
		return nil, nil, err
	}
	src, _ := creds.New(gcpconfig.Config(c))
	tokens := o.cached(src, store)
	cfg, _, err := o.locate(ctx, store, lookUp(src, name, string(o.GKEEndpoint), func(ctx context.Context) (token.Cluster, error) {
		return src.Cluster(ctx, name, o.GKEEndpoint, tokens)
	}))
	return cfg, tokens, err
}

// locate returns a configuration with the cluster's address and CA, and no credentials.
func (o Options) locate(ctx context.Context, store cache.Store, l token.Source) (*rest.Config, token.Cluster, error) {
	cluster, cfg := token.Cluster{Server: o.Server, CAData: o.CAData}, &rest.Config{}
	if o.Server == "" {
		stored := cache.New(l, cache.Options{Store: store, Logger: o.Logger.With("tier", "clusters")})
		found, err := stored.Token(ctx)
		if err == nil && json.Unmarshal([]byte(found.Value), &cluster) != nil { // the entry is damaged
			found, err = stored.Refresh(ctx)
			err = cmp.Or(err, json.Unmarshal([]byte(found.Value), &cluster))
		}
		if err != nil {
			return nil, cluster, err
		}
		if !found.Key.IsZero() {
			cfg.WrapTransport = func(next http.RoundTripper) http.RoundTripper { return forgetOnFailure{next, store, found} }
		}
	}
	cfg.Host, cfg.CAData = cluster.Server, cluster.CAData
	return cfg, cluster, nil
}

const lookUpLifetime = time.Hour

// lookUp returns a source of a cluster in JSON, so that a store can keep it. Its key has
// the identity's, so that no tenant learns what only another may look up.
func lookUp(identity token.Source, name, endpoint string, find func(context.Context) (token.Cluster, error)) token.Source {
	key := func() (token.Key, error) {
		key, err := identity.Key()
		if key.IsZero() {
			return key, err
		}
		return token.NewKey("cluster", key.String(), name, endpoint), err
	}
	return source.Funcs{KeyFunc: key, Mint: func(ctx context.Context, _ *token.Token) (token.Token, error) {
		cluster, err := find(ctx)
		value, _ := json.Marshal(cluster) // plain fields cannot fail
		id, _ := key()                    // afterwards, since renewing a login changes it
		return token.Token{Value: string(value), Expiry: time.Now().Add(lookUpLifetime), Key: id, Subject: "the address of " + name}, err
	}}
}

// forgetOnFailure expires a stored look-up when its address does not answer, or has
// another CA. The next [Open] then finds a cluster that was rebuilt.
type forgetOnFailure struct {
	next   http.RoundTripper
	store  cache.Store
	lookUp token.Token
}

func (f forgetOnFailure) WrappedRoundTripper() http.RoundTripper { return f.next }

func (f forgetOnFailure) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := f.next.RoundTrip(req)
	if _, notSent := errors.AsType[*token.Error](err); err != nil && !notSent && !errors.Is(req.Context().Err(), context.Canceled) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), httpx.DefaultTimeout)
		defer cancel()
		if e, found, _ := f.store.Load(ctx, f.lookUp.Key); found && e.Token.Value == f.lookUp.Value { // and not the new cluster
			e.Token.Expiry = e.Minted
			_ = f.store.Save(ctx, e)
		}
	}
	return resp, err
}
