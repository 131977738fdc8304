package library_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/clustertest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// This file holds the code of docs/library.md and docs/reference/library.md.

func withClient(ctx context.Context, use func(dynamic.Interface) error) error {
	conn, err := connect.Open(ctx, "arn:aws:eks:eu-west-1:111122223333:cluster/prod", connect.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := dynamic.NewForConfig(conn.Config)
	if err != nil {
		return err
	}
	return use(client)
}

func fromKubeconfig(ctx context.Context, kubeconfig string) (*connect.Conn, error) {
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	return connect.FromRESTConfig(ctx, cfg, connect.Options{})
}

func runChild(conn *connect.Conn, cmd *exec.Cmd) error {
	kubeconfig, err := conn.Kubeconfig()
	if err != nil {
		return err
	}
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "KUBE_CONFIG_PATH=" + kubeconfig}
	return cmd.Run()
}

func asDeployer(ctx context.Context, name string) (*connect.Conn, error) {
	return connect.Open(ctx, name, connect.Options{
		EKS: eks.Config{
			Profile: "dev",
			Roles:   []eks.Role{{ARN: "arn:aws:iam::111122223333:role/deploy", SessionName: "ci", Duration: time.Hour}},
		},
		GKE: gke.Config{Impersonate: []string{"deploy@example-project.iam.gserviceaccount.com"}},
	})
}

func federated(ctx context.Context, tokenFile string, client *http.Client) (*connect.Conn, error) {
	return connect.Open(ctx, "arn:aws:eks:eu-west-1:111122223333:cluster/prod", connect.Options{EKS: eks.Config{
		RoleARNs: []string{"arn:aws:iam::111122223333:role/deploy"},
		Identity: eks.FromWebIdentity(func(context.Context) (string, error) {
			oidcToken, err := os.ReadFile(tokenFile)
			return string(oidcToken), err
		}),
		HTTPClient: client,
	}})
}

func newTenantOpener(client *http.Client, count func(kind string)) func(context.Context, string, map[string][]byte) (*connect.Conn, error) {
	store := cache.NewMemory(10_000)
	open := func(ctx context.Context, cluster string, secret map[string][]byte) (*connect.Conn, error) {
		return connect.Open(ctx, cluster, connect.Options{
			Store:   store,
			OnEvent: func(e cache.Event) { count(string(e.Kind)) },
			GKE:     gke.Config{Identity: gke.FromJSON(secret["key.json"]), HTTPClient: client},
		})
	}
	return open
}

func shouldRetry(err error) (retry bool) {
	retry = token.KindOf(err) == token.ErrUnreachable
	return retry
}

func openTestCluster(t *testing.T) (*clustertest.Server, *connect.Conn) {
	server := clustertest.NewServer(t, nil)
	server.Setenv(t)
	conn, err := connect.Open(t.Context(), server.GKECluster, connect.Options{})
	check.NoError(t, err)
	return server, conn
}

func eksOnly(ctx context.Context) (*rest.Config, error) {
	src, err := eks.New(eks.Config{Cluster: "prod", Region: "eu-west-1", SaveLogins: true})
	if err != nil {
		return nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	return restconfig.New(cluster, src), nil
}

func gkeOnly(ctx context.Context) (*rest.Config, error) {
	src, err := gke.New(gke.Config{})
	if err != nil {
		return nil, err
	}
	cluster, err := src.Cluster(ctx, "projects/example-project/locations/europe-west1/clusters/prod", gke.EndpointAuto)
	if err != nil {
		return nil, err
	}
	return restconfig.New(cluster, src), nil
}
