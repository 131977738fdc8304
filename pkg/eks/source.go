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
	"fmt"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ErrMFANeeded is the cause of a [token.ErrLogin] when a role needs an MFA code
// and there is no way to ask for one.
var ErrMFANeeded = creds.ErrMFANeeded

// A Source mints tokens for one cluster. Each call reads the environment and the
// files again, so it follows a change of profile or keys. It is safe for
// concurrent use.
type Source struct {
	cfg Config
	src *creds.Source
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	src, err := creds.New(awsconfig.Config(cfg))
	switch {
	case cfg.Cluster == "":
		err = awsconfig.ErrNoCluster()
	case (cfg.RoleARNs != nil || cfg.Roles != nil) && len(cfg.RoleARNs)+len(cfg.Roles) == 0:
		err = token.ErrConfig.Errorf("the list of roles is empty").WithRemedy("name a role; or, to assume none, leave the list nil")
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	return &Source{cfg, src}, nil
}

// WithCluster returns a source for another cluster, given as in [Config.Cluster].
// The two share their credentials, so that a helper or an MFA prompt runs once.
// The region stays the same, unless cluster is an ARN. It does no I/O, and leaves
// s as it is.
func (s *Source) WithCluster(cluster string) (*Source, error) {
	name, err := awsconfig.ParseCluster(cluster)
	if err != nil {
		return nil, remedy.InText(err)
	}
	old, _ := awsconfig.ParseCluster(s.cfg.Cluster)
	other := *s
	other.cfg.Cluster, other.cfg.Region = cluster, cmp.Or(name.Region, s.cfg.Region, old.Region)
	other.src, err = s.src.For(cluster, other.cfg.Region)
	return &other, remedy.InText(err)
}

// Key hashes the cluster, the region and whatever selects the identity, down to
// the contents of login and token files. It is zero for an injected identity
// that is not static and has no cache key, and, unless CacheOpaque is set, for a
// credential_process, a container's endpoint and instance metadata.
func (s *Source) Key() (token.Key, error) { return remedy.InResult(s.src.Key()) }

// Token signs a new token. It lasts 15 minutes, or as long as the credentials
// that signed it if that is less.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	return remedy.InResult(s.src.Token(ctx))
}

// Renew is [Source.Token] after replacing the credentials that signed rejected.
// It keeps an MFA session, and a helper's result if Helpers is nil. It asks for
// an MFA code only if rejected is the zero Token or has expired anyway.
//
// An injected aws.CredentialsCache is invalidated. If its provider must not be
// asked early, pass its Retrieve method as an aws.CredentialsProviderFunc.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return remedy.InResult(s.src.Renew(ctx, rejected))
}

// Cluster looks up the cluster's endpoint and CA, which needs the permission
// eks:DescribeCluster and a known region. If there is no such cluster, the error
// matches [token.ErrNotFound].
//
// A local cluster on Outposts is looked up by its name, but needs tokens from
// [Source.WithCluster] for the Audience in the result.
func (s *Source) Cluster(ctx context.Context) (token.Cluster, error) {
	snapshot, err := s.src.Snapshot(nil)
	if err != nil {
		return token.Cluster{}, remedy.InText(err)
	}
	return remedy.InResult(snapshot.LookUp(ctx))
}

// ListClusters returns the account's clusters in region, or in the source's own
// region if that is "", sorted by name. It needs the permissions eks:ListClusters
// and eks:DescribeCluster.
//
// A cluster that is not ready, or that the identity may not describe, is left out
// with a warning. If the identity may describe none of them, that is an error.
func (s *Source) ListClusters(ctx context.Context, region string) (_ []token.Cluster, err error) {
	src := s.src
	if region != "" {
		if src, err = src.For("", region); err != nil {
			return nil, remedy.InText(err)
		}
	}
	snapshot, err := src.Snapshot(nil)
	if err != nil {
		return nil, remedy.InText(err)
	}
	return remedy.InResult(snapshot.Clusters(ctx))
}

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Source", s.cfg.LogValue()) }
