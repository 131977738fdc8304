// Controller reconciles many tenants' EKS clusters, each with that tenant's
// own AWS credentials, and runs a command for each.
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
)

const workers = 8

func main() {
	namespace := flag.String("namespace", "default", "namespace of the tenants' Secrets")
	metricsAddress := flag.String("metrics-address", "0", "address to serve metrics on; 0 for none")
	flag.Parse()
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	r := &reconciler{connector: newConnector(metrics.Registry), command: flag.Args()}
	if err := run(r, *namespace, *metricsAddress); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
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
