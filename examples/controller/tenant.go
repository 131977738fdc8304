package main

import (
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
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

// tenantOf reads a Secret that has keys, a role, or both. With no keys, the role is
// assumed from the pod's identity.
func tenantOf(secret *corev1.Secret) tenant {
	// A value made with `echo | base64` ends in a newline.
	value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
	// The controller's proxy variables apply to injected keys only through this client.
	identity := eks.Config{HTTPClient: http.DefaultClient}

	// A key that is there but empty makes connect.Open fail, and so does an empty Secret.
	_, hasKeys := secret.Data["accessKeyID"]
	_, hasRole := secret.Data["roleARN"]
	if hasKeys || !hasRole {
		identity.Identity = eks.FromProvider(credentials.NewStaticCredentialsProvider(value("accessKeyID"), value("secretAccessKey"), value("sessionToken")))
	}
	if hasRole {
		// The pod may assume every tenant's role. Each role's trust policy has to require
		// this external ID, so that one tenant cannot name another's.
		identity.Roles = []eks.Role{{ARN: value("roleARN"), ExternalID: secret.Namespace + "/" + secret.Name}}
	}
	return tenant{name: secret.Name, clusterARN: value("clusterARN"), identity: identity}
}
