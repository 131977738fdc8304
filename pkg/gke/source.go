// Package gke mints the Google OAuth tokens that GKE clusters accept, and looks
// clusters up.
//
// The identity is the user's gcloud login, Application Default Credentials, a CI
// job's OIDC token, or one that the caller injects. A token belongs to the
// identity alone, so one serves every cluster. A login that is configured and
// fails is an error: no other is tried.
//
// Without a [Config.Store], a [Source] mints on every call. To reuse its tokens,
// wrap it with package cache, or hand it to package restconfig.
package gke

import (
	"context"
	"fmt"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Source mints tokens for one Google identity. It reads the environment and
// files afresh on each call, holds no connection, and needs no closing.
type Source struct {
	cfg Config
	src *creds.Source
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	src, err := creds.New(gcpconfig.Config(cfg))
	if cfg.Impersonate != nil && len(cfg.Impersonate) == 0 {
		err = token.ErrConfig.Errorf("the list of service accounts is empty").WithRemedy("name one; or, to impersonate none, leave the list nil")
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	return &Source{cfg, src}, nil
}

// Key digests the credentials and the chain of impersonation. It is zero for an
// identity that local files and variables do not determine; see [Identity] and
// [Config.CacheOpaque].
func (s *Source) Key() (token.Key, error) { return remedy.InResult(s.src.Key()) }

// Token mints a token, unless [Config.Store] has a fresh one. Its Expiry is zero
// for an access token that was given directly, which does not say when it expires.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	return remedy.InResult(s.src.Token(ctx))
}

// Renew is [Source.Token], except that it replaces rejected in the store, and that
// gcloud, where it has to be run, may neither prompt nor answer from its own cache.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return remedy.InResult(s.src.Renew(ctx, rejected))
}

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Source", s.cfg.LogValue()) }

// An Endpoint is one of the addresses of a cluster's API server.
type Endpoint = creds.Endpoint

// The endpoints.
const (
	// EndpointAuto is gcloud's choice: the cluster's main IP address, or its DNS
	// name if its IP endpoints are off. The empty Endpoint means the same.
	EndpointAuto Endpoint = "auto"

	// EndpointPrivate is the address inside the cluster's network.
	EndpointPrivate Endpoint = "private"

	// EndpointDNS is the name under gke.goog. Its certificate is publicly
	// trusted, so it comes with no CA.
	EndpointDNS Endpoint = "dns"
)

// Cluster looks up the cluster projects/PROJECT/locations/LOCATION/clusters/NAME,
// which may also be given as its self link. It needs the permission
// container.clusters.get.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint) (token.Cluster, error) {
	return remedy.InResult(s.src.Cluster(ctx, name, endpoint, nil))
}

// ListClusters returns a project's clusters in one location, or in all if that
// is "" or "-". It needs the permission container.clusters.list. The project ""
// is that of the Config, of gcloud or of the credentials, or else that of the Google Cloud machine.
//
// A cluster that lacks the endpoint, as one that is being created does, is left
// out with a warning; so are the zones that Google could not reach.
func (s *Source) ListClusters(ctx context.Context, project, location string, endpoint Endpoint) ([]token.Cluster, error) {
	client, err := s.src.Lookup(ctx, endpoint, nil)
	if err == nil && project == "" {
		project, err = client.DefaultProject(ctx)
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	list, err := client.Clusters(ctx, project, location)
	if err != nil {
		return nil, remedy.InText(err)
	}
	if len(list.MissingZones) > 0 {
		client.API.Logger.WarnContext(ctx, "the list of clusters may be incomplete", "unreachable zones", strings.Join(list.MissingZones, ","))
	}
	var clusters []token.Cluster
	for _, found := range list.Clusters {
		cluster, err := found.Endpoint(endpoint)
		if err != nil {
			client.API.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}
