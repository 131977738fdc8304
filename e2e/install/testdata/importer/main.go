// Command importer prints a token for each cloud, as a user of the library would.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"

	// The other public packages have to build too.
	_ "github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	_ "github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache/keyring"
	_ "github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	_ "github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
)

func main() {
	printToken(eks.New(eks.Config{Cluster: "prod", Region: "eu-west-1"}))
	printToken(gke.New(gke.Config{}))
}

func printToken(source token.Source, err error) {
	if err != nil {
		log.Fatal(err)
	}
	minted, err := cache.New(source, cache.Options{}).Token(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(minted.Value)
}
