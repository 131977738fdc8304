package cloud

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
)

// A Finder looks up clusters for "kubeconfig add".
type Finder interface {
	// Find pins the identity that it used in each cluster's invocation. With
	// All, it may return both clusters and the error of one that it left out.
	Find(ctx context.Context, q Query) (Found, error)
}

// A Query says which clusters to look up, and as whom.
type Query struct {
	Request
	Name string
	All  bool
	// Offline says that the user gave the server and its CA, so that only the
	// cluster's name and the identity are left to work out.
	Offline bool
}

// Found is the result of a look-up.
type Found struct {
	Clusters []Cluster
	// Identity says whose credentials the entries use, for people to read.
	Identity string
}

// A Cluster is what a kubeconfig needs to reach a cluster and sign in to it.
type Cluster struct {
	Name       string // the one that the cloud's own CLI writes
	Server     string
	CAData     []byte
	Invocation execentry.Invocation
}
