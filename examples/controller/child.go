package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// How long an interrupted command has to release its locks before it is killed.
const shutdownGrace = 20 * time.Second

// runAs runs command in a new home directory, with a kubeconfig and an environment
// that lead to the tenant's cluster and to nothing else.
func runAs(ctx context.Context, t tenant, cluster token.Cluster, command []string) error {
	id, err := arn.Parse(cluster.ID)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "tenant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	kubeconfig := filepath.Join(home, "kubeconfig")
	if err := clientcmd.WriteToFile(kubeconfigFor(cluster, id.Region), kubeconfig); err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// Built from nothing, not filtered: an inherited variable such as
	// AWS_WEB_IDENTITY_TOKEN_FILE would give a tenant the controller's identity.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"TENANT=" + t.name,
		"KUBECONFIG=" + kubeconfig,
		"KUBE_CONFIG_PATH=" + kubeconfig, // the name that Terraform's providers read
		"AWS_REGION=" + id.Region,
		"AWS_ACCESS_KEY_ID=" + t.credentials.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY=" + t.credentials.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + t.credentials.SessionToken,
		"AWS_EC2_METADATA_DISABLED=true", // no falling back on the node's role
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = home, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = shutdownGrace
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("running %s: %w", command[0], err)
	}
	return nil
}

// kubeconfigFor holds no secret, and no token that could expire: the plugin signs
// each one with the keys in the command's environment.
func kubeconfigFor(cluster token.Cluster, region string) clientcmdapi.Config {
	name := cluster.Name
	return clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   cluster.Server,
			CertificateAuthorityData: cluster.CAData,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Exec: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         "kube-cloud-auth",
			Args:            []string{"eks", "--cluster-name=" + cluster.Audience, "--region=" + region, "--cache=none"},
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}},
	}
}
