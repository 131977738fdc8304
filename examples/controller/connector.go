package main

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxCachedTokens = 10_000

// A connector keeps nothing for each tenant but a token, under a key that
// digests the credentials. So new credentials take effect at once, and a deleted
// tenant needs no cleaning up.
type connector struct {
	cacheOptions cache.Options
}

func newConnector(registry prometheus.Registerer) *connector {
	events := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cluster_token_events_total",
		Help: "Uses of the token cache, by outcome.",
	}, []string{"kind"})
	registry.MustRegister(events)

	return &connector{cacheOptions: cache.Options{
		Store:   cache.NewMemory(maxCachedTokens),
		OnEvent: func(e cache.Event) { events.WithLabelValues(string(e.Kind)).Inc() },
	}}
}

func (c *connector) connect(ctx context.Context, t tenant) (token.Cluster, *rest.Config, error) {
	src, err := eks.New(eks.Config{
		Cluster: t.clusterARN,
		// With these given, the controller's own AWS identity is never consulted.
		Credentials: credentials.StaticCredentialsProvider{Value: t.credentials},
		// Nor are its proxy variables, except through this client.
		HTTPClient: http.DefaultClient,
	})
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	return cluster, restconfig.New(cluster, cache.New(src, c.cacheOptions)), nil
}
