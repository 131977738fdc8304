// Package eks signs in to Amazon EKS clusters.
//
// A token is a presigned request to STS, which the cluster replays to learn who
// signed it. The identity is either injected, or found in the environment and
// under ~/.aws by the rules of the AWS CLI, which need not be installed.
//
// A [Source] reuses role and SSO credentials, but signs a new token on each
// call. Wrap it with [cache.New] to reuse tokens too. It runs nothing in the
// background, and needs no closing.
package eks

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ErrMFANeeded is the cause of a [token.ErrLogin] when a role needs an MFA code
// and there is no way to ask for one.
var ErrMFANeeded = creds.ErrMFANeeded

// A Source mints tokens for one cluster. Each call reads the environment and the
// files again, so it follows a change of profile or keys. It is safe for
// concurrent use.
type Source struct {
	cfg     Config
	cluster clusterRef
	roles   []awsconfig.Role
	memory  *cache.Memory // the credentials that stay within this Source

	outpostID *atomic.Pointer[string] // set once a look-up has found a local cluster on Outposts
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	if cfg.Cluster == "" {
		return nil, errNoCluster()
	}
	return NewWithoutCluster(cfg)
}

// NewWithoutCluster is [New] for a cfg whose Cluster may be empty. Such a source
// can list clusters and give credentials. Its Key, Token, Renew and Cluster fail
// with [token.ErrConfig]: call them on the result of [Source.WithCluster].
func NewWithoutCluster(cfg Config) (*Source, error) {
	var cluster clusterRef
	var err error
	if cfg.Cluster != "" {
		cluster, err = parseCluster(cfg.Cluster)
	}
	roles := cfg.roles()
	if err = cmp.Or(err, cfg.checkIdentity(), cfg.checkSSO(), cfg.checkOIDC(roles), cfg.checkRoles(roles), cfg.checkNetwork(cluster)); err != nil {
		return nil, err
	}
	cfg.Env = slices.Clone(cfg.Env)
	if cfg.AWS != nil {
		cfg.AWS = new(cfg.AWS.Copy())
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, httpx.DefaultTimeout)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	// Space for a profile's roles and the given ones, each with its root.
	capacity := len(roles) + 2
	if !cfg.injected() {
		capacity += awsconfig.MaxRoles
	}
	memory := cache.NewMemory(capacity)
	if cfg.Store == nil {
		cfg.Store = memory
	}
	return &Source{cfg: cfg, cluster: cluster, roles: roles, memory: memory, outpostID: new(atomic.Pointer[string])}, nil
}

// WithCluster returns a source for another cluster, given as in [Config.Cluster].
// The two share their credentials, so that a helper or an MFA prompt runs once.
// The region stays the same, unless cluster is an ARN. It does no I/O, and leaves
// s as it is.
func (s *Source) WithCluster(cluster string) (*Source, error) {
	ref, err := parseCluster(cluster)
	if err != nil {
		return nil, err
	}
	other := *s
	other.cluster, other.cfg.Cluster, other.cfg.Region = ref, cluster, cmp.Or(ref.region, s.cfg.region(s.cluster))
	other.outpostID = new(atomic.Pointer[string])
	return &other, nil
}

// Key hashes the cluster, the region and whatever selects the identity, down to
// the contents of login and token files. It is zero for an injected identity
// that is not static and has no CacheKey, and, unless CacheOpaque is set, for a
// credential_process, a container's endpoint and instance metadata.
func (s *Source) Key() (token.Key, error) {
	if s.cluster.name == "" {
		return token.Key{}, errNoCluster()
	}
	snap, err := s.snapshot()
	if err != nil {
		return token.Key{}, err
	}
	identity, err := snap.chain.Key()
	if err != nil {
		return token.Key{}, err
	}
	return s.tokenKey(identity, snap), nil
}

// Token signs a new token. It lasts 15 minutes, or as long as the credentials
// that signed it if that is less.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	snap, err := s.snapshot()
	if err != nil {
		return token.Token{}, err
	}
	return s.mint(ctx, snap, creds.FetchOptions{})
}

// Renew is [Source.Token] after replacing the credentials that signed rejected.
// It keeps an MFA session, and a helper's result if Helpers is nil. It asks for
// an MFA code only if rejected is the zero Token or has expired anyway.
//
// An injected [aws.CredentialsCache] is invalidated. If its provider must not be
// asked early, pass its Retrieve method as an [aws.CredentialsProviderFunc].
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	snap, err := s.snapshot()
	if err != nil {
		return token.Token{}, err
	}
	if rejected.Value != "" && (rejected.Expiry.IsZero() || time.Now().Before(rejected.Expiry)) {
		snap.chain.MFA = nil
	}
	return s.mint(ctx, snap, creds.FetchOptions{Renew: true, RejectedID: accessKeyIDOf(rejected.Value)})
}

func (s *Source) mint(ctx context.Context, snap snapshot, opts creds.FetchOptions) (token.Token, error) {
	if s.cluster.name == "" {
		return token.Token{}, errNoCluster()
	}
	if id := s.outpostID.Load(); id != nil {
		s.cfg.Logger.WarnContext(ctx, "a local cluster on Outposts takes only tokens that are minted for its ID", "cluster", s.cluster.name, "id", *id)
	}
	session, err := s.session(ctx, &snap, opts)
	if err != nil {
		return token.Token{}, err
	}
	network := snap.chain.API.Network
	signed := time.Now().Truncate(time.Second) // as the token states it
	value, err := presign(ctx, session.Keys, s.cluster.name, network, signed)
	if err != nil {
		return token.Token{}, err
	}
	expiry := signed.Add(tokenLifetime)
	if end := session.Expiry(); !end.IsZero() && end.Before(expiry) {
		expiry = end
	}
	s.cfg.Logger.DebugContext(ctx, "signed a token", "cluster", s.cluster.name, "region", network.Region, "expires", expiry)
	return token.Token{
		Value:   value,
		Expiry:  expiry,
		Key:     s.tokenKey(session.Key, snap),
		Subject: "EKS cluster " + s.cluster.name + " with " + session.Subject,
	}, nil
}

// Credentials returns the identity that signs the tokens, after any roles, for
// use with the clients of the AWS SDK. It reuses and renews sessions as s does,
// and fails with the same errors. Each Retrieve reads the files again, so that it
// follows a change of identity; wrap it in an [aws.CredentialsCache] to avoid that.
func (s *Source) Credentials() aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		snap, err := s.snapshot()
		if err != nil {
			return aws.Credentials{}, err
		}
		session, err := s.session(ctx, &snap, creds.FetchOptions{})
		return session.Keys, err
	})
}

func (s *Source) session(ctx context.Context, snap *snapshot, opts creds.FetchOptions) (creds.Session, error) {
	if s.cfg.Logger.Enabled(ctx, slog.LevelDebug) {
		s.cfg.Logger.DebugContext(ctx, "chose AWS credentials", "source", snap.describe(), "because", snap.Reason)
	}
	for _, warning := range snap.Warnings {
		s.cfg.Logger.WarnContext(ctx, warning)
	}
	if err := snap.useInstanceRegion(ctx); err != nil {
		return creds.Session{}, err
	}
	return snap.chain.Get(ctx, opts)
}
