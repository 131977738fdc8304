// Controller reconciles many tenants' EKS clusters, each with that tenant's
// own AWS keys or role, and runs a command for each.
//
// Usage:
//
//	controller [flags] [-- COMMAND [ARG...]]
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

const (
	workers         = 8
	maxCacheEntries = 10_000
)

func main() {
	namespace := flag.String("namespace", "default", "namespace of the tenants' Secrets")
	metricsAddress := flag.String("metrics-address", "0", "address to serve metrics on; 0 for none")
	flag.Parse()
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	r := &reconciler{shared: sharedOptions(metrics.Registry), command: flag.Args()}
	if err := run(r, *namespace, *metricsAddress); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

// sharedOptions gives all tenants one bounded store, whose keys are hashes of the
// credentials. So new credentials take effect at once, and a deleted tenant needs
// no cleaning up.
func sharedOptions(registry prometheus.Registerer) connect.Options {
	events := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cluster_token_events_total",
		Help: "Uses of the token cache, by outcome.",
	}, []string{"kind"})
	registry.MustRegister(events)
	return connect.Options{
		Store:   cache.NewMemory(maxCacheEntries),
		OnEvent: func(e cache.Event) { events.WithLabelValues(string(e.Kind)).Inc() },
	}
}

func run(r *reconciler, namespace, metricsAddress string) error {
	cfg, err := config.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := manager.New(cfg, manager.Options{
		Metrics: metricsserver.Options{BindAddress: metricsAddress},
		Cache: ctrlcache.Options{
			DefaultNamespaces:    map[string]ctrlcache.Config{namespace: {}},
			DefaultFieldSelector: fields.OneTermEqualSelector("type", tenantSecretType),
		},
	})
	if err != nil {
		return err
	}
	r.secrets = mgr.GetClient()
	err = builder.ControllerManagedBy(mgr).
		Named("tenant").
		For(&corev1.Secret{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, ReconciliationTimeout: reconcileTimeout}).
		Complete(r)
	if err != nil {
		return err
	}
	return mgr.Start(signals.SetupSignalHandler())
}
