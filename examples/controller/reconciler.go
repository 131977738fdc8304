package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	reconcileTimeout  = 30 * time.Minute
	reconcileInterval = 10 * time.Minute
	requestTimeout    = time.Minute
)

type reconciler struct {
	secrets client.Reader
	shared  connect.Options // what all tenants have in common
	command []string        // run for each tenant, unless empty
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var secret corev1.Secret
	if err := r.secrets.Get(ctx, req.NamespacedName, &secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.reconcileTenant(ctx, &secret); err != nil {
		return reconcile.Result{}, classify(err)
	}
	log.FromContext(ctx).Info("tenant is ready")
	return reconcile.Result{RequeueAfter: reconcileInterval}, nil
}

func (r *reconciler) reconcileTenant(ctx context.Context, secret *corev1.Secret) error {
	t, opts := tenantOf(secret), r.shared
	opts.EKS = t.identity
	conn, err := connect.Open(ctx, t.clusterARN, opts)
	if err != nil {
		return err
	}
	defer conn.Close()

	if err := applyConfigMap(ctx, conn.Config, t); err != nil {
		return err
	}
	if len(r.command) == 0 {
		return nil
	}
	return runAs(ctx, t, conn, r.command)
}

// applyConfigMap stands for the controller's real work in a tenant's cluster.
func applyConfigMap(ctx context.Context, cfg *rest.Config, t tenant) error {
	cfg.Timeout = requestTimeout
	remote, err := client.New(cfg, client.Options{})
	if err != nil {
		return err
	}
	wanted := corev1apply.ConfigMap("tenant", "default").WithData(map[string]string{"name": t.name})
	return remote.Apply(ctx, wanted, client.FieldOwner("tenant-controller"), client.ForceOwnership)
}

// classify stops the retries where only an edit of the Secret can help. That edit
// starts a reconcile by itself.
func classify(err error) error {
	if kind := token.KindOf(err); kind == token.ErrLogin || kind == token.ErrConfig {
		return reconcile.TerminalError(err)
	}
	return err
}
