package library_test

import (
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/eksexec"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// This file holds the code of docs/library.md.

func fiveLines(ctx context.Context) (*rest.Config, error) {
	src, err := eks.New(eks.Config{Cluster: "prod", Region: "eu-west-1"})
	if err != nil {
		return nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	return restconfig.New(cluster, src), nil
}

func fiveLinesForGKE(ctx context.Context) (*rest.Config, error) {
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

func federated(tokenFile string, client *http.Client) (*eks.Source, error) {
	return eks.New(eks.Config{
		Cluster:  "arn:aws:eks:eu-west-1:111122223333:cluster/prod",
		RoleARNs: []string{"arn:aws:iam::111122223333:role/deploy"},
		WebIdentity: func(context.Context) (string, error) {
			oidcToken, err := os.ReadFile(tokenFile)
			return string(oidcToken), err
		},
		HTTPClient: client,
	})
}

func newTenantConfigs(count func(kind string)) func(token.Cluster, aws.Credentials) (*rest.Config, error) {
	shared := cache.Options{
		Store:   cache.NewMemory(10_000),
		OnEvent: func(e cache.Event) { count(string(e.Kind)) },
	}
	configFor := func(cluster token.Cluster, keys aws.Credentials) (*rest.Config, error) {
		src, err := eks.New(eks.Config{
			Cluster:     cluster.ID,
			Credentials: credentials.StaticCredentialsProvider{Value: keys},
		})
		if err != nil {
			return nil, err
		}
		return restconfig.New(cluster, cache.New(src, shared)), nil
	}
	return configFor
}

func explain(err error) (message string, retry bool) {
	message = err.Error()
	if remedy := token.Remedy(err); remedy != "" {
		message += "\nhint: " + remedy
	}
	retry = errors.Is(err, token.ErrUnreachable)
	return message, retry
}

func inProcess(cfg *rest.Config) (*rest.Config, error) {
	identity, err := eksexec.Config(cfg.ExecProvider)
	if errors.Is(err, errors.ErrUnsupported) {
		return cfg, nil // client-go goes on as before
	}
	if err != nil {
		return nil, err
	}
	identity.Server = cfg.Host // for an entry that names no region
	src, err := eks.New(identity)
	if err != nil {
		return nil, err
	}
	return restconfig.Wrap(cfg, src), nil
}
