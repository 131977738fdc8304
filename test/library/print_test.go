package library_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache/keyring"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// With a verb that does not fit, fmt follows pointers even in unexported fields.
func TestPrintingShowsNoSecret(t *testing.T) {
	env := newTestEnv(t)
	variables, key := env.Env.With(env.AddUser(devARN).Env()...), sshtest.NewKey(t)
	credentialsJSON := env.AddGoogleUser("dev@example.com").JSON()
	opts := connect.Options{
		Store: cache.NewMemory(0),
		EKS:   eks.Config{Cluster: eksARN, Env: variables, Identity: eks.FromEnvironment()},
		GKE:   gke.Config{Env: variables, Identity: gke.FromJSON(credentialsJSON)},
		Bastion: &bastion.Config{
			Bastion:      bastion.Host{Addr: "bastion.example.com", User: "dev", Signers: []ssh.Signer{key.Signer}, KnownHosts: []string{"known_hosts"}},
			ProxyCommand: []string{"never-started"}, Env: variables,
		},
	}
	eksSource, err := eks.New(opts.EKS)
	check.NoError(t, err)
	gkeSource, err := gke.New(opts.GKE)
	check.NoError(t, err)
	var log strings.Builder
	opts.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	dir := cache.NewDir(env.Path("store"))
	cached := cache.New(gkeSource, cache.Options{Store: dir, Logger: opts.Logger})
	minted, err := cached.Token(t.Context())
	check.NoError(t, err)
	entries, err := dir.List(t.Context())
	check.NoError(t, err)
	files, err := filepath.Glob(env.Path("store/*"))
	check.NoError(t, err)
	eksKey, err := eksSource.Key()
	check.NoError(t, err)
	dialer, err := bastion.New(*opts.Bastion)
	check.NoError(t, err)
	defer dialer.Close()
	proxy, err := dialer.Proxy(env.server.URL)
	check.NoError(t, err)
	proxyPassword, _ := proxy.URL().User.Password()
	conn, err := connect.Open(t.Context(), eksARN, opts)
	check.NoError(t, err)
	defer conn.Close()
	kubeconfig, err := conn.Kubeconfig()
	check.NoError(t, err)
	child, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check.NoError(t, err)

	secrets := append(env.Secrets(), proxyPassword, child.BearerToken, string(key.Private))
	// A key opens its entry in a cache.Dir.
	secrets = append(secrets, minted.Key.String(), string(minted.Key[:]), eksKey.String(), string(eksKey[:]))
	for _, value := range []any{
		opts, &opts, opts.EKS, opts.GKE, opts.GKE.Identity, *opts.GKE.Identity, *opts.Bastion, opts.Bastion.Bastion, opts.Store, keyring.New(opts.Store, keyring.Options{}),
		eksSource, gkeSource, cached, dialer, proxy, conn, conn.Config, minted, cache.Entry{Token: minted}, dir, entries, files, log.String(),
	} {
		var text strings.Builder
		fmt.Fprintf(&text, "%v %+[1]v %#[1]v %[1]s\n", value)
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&text, nil)).Info("", "value", value)
		for _, secret := range secrets {
			asNumbers := strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")
			if strings.Contains(text.String(), secret) || strings.Contains(text.String(), asNumbers) {
				t.Errorf("a %T shows a secret", value)
				break
			}
		}
	}
}
