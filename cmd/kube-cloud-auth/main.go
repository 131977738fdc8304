// Command kube-cloud-auth signs kubectl, Helm, Terraform and other Kubernetes
// clients in to EKS and GKE clusters.
package main

import (
	"context"
	"os"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

func main() {
	env := os.Environ()
	_ = os.Unsetenv(environ.SSHKeyData) // libraries, such as the keyring's, start programs too
	os.Exit(cli.Run(context.Background(), os.Args, env, os.Stdin, os.Stdout, os.Stderr))
}
