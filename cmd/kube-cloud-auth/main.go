// Command kube-cloud-auth signs kubectl, Helm, Terraform and other Kubernetes
// clients in to EKS and GKE clusters.
package main

import (
	"os"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli"
)

func main() { os.Exit(cli.Main()) }
