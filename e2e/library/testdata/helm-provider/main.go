// Helm-provider takes a release name and a chart, and installs it with the Helm SDK
// as terraform-provider-helm does, with the same versions in go.mod.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

const namespace = "default"

func main() {
	if err := install(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func install(ctx context.Context, name, chartDir string) error {
	flags := genericclioptions.NewConfigFlags(false)
	cfg, err := flags.ToRESTConfig()
	if err != nil {
		return err
	}
	conn, err := connect.FromRESTConfig(ctx, cfg, connect.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	flags.WrapConfigFn = func(*rest.Config) *rest.Config { return rest.CopyConfig(conn.Config) }

	var helm action.Configuration
	if err := helm.Init(flags, namespace, "secret", log.Printf); err != nil {
		return err
	}
	chart, err := loader.Load(chartDir)
	if err != nil {
		return err
	}
	installer := action.NewInstall(&helm)
	installer.ReleaseName, installer.Namespace = name, namespace
	release, err := installer.RunWithContext(ctx, chart, nil)
	if err != nil {
		return err
	}
	fmt.Println(release.Info.Status)
	return nil
}
