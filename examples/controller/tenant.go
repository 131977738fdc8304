package main

import (
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// tenantSecretType marks the Secrets that describe tenants. A real controller
// would have a resource of its own that refers to one.
const tenantSecretType = "example.com/eks-tenant"

// A tenant is a cluster, and the only identity that may be used for it.
type tenant struct {
	name       string
	clusterARN string
	identity   eks.Config
}

func tenantOf(secret *corev1.Secret) (tenant, error) {
	for _, key := range []string{"clusterARN", "accessKeyID", "secretAccessKey"} {
		if len(secret.Data[key]) == 0 {
			return tenant{}, token.ErrConfig.Errorf("the Secret has no %s", key).WithRemedy("add that key to its data")
		}
	}
	// A value made with `echo | base64` ends in a newline.
	value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
	return tenant{
		name:       secret.Name,
		clusterARN: value("clusterARN"),
		identity: eks.Config{
			Identity: eks.FromProvider(credentials.NewStaticCredentialsProvider(value("accessKeyID"), value("secretAccessKey"), value("sessionToken"))),
			RoleARNs: strings.Fields(value("roleARN")),
			// The controller's proxy variables apply only through this client.
			HTTPClient: http.DefaultClient,
		},
	}, nil
}
