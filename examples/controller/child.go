package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

// How long an interrupted command has to release its locks before it is killed.
const shutdownGrace = 20 * time.Second

// runAs runs command in a new home directory. It gets the tenant's access to the
// cluster for as long as it runs, and no cloud credentials.
func runAs(ctx context.Context, t tenant, conn *connect.Conn, command []string) error {
	kubeconfig, err := conn.Kubeconfig()
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "tenant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// Built from nothing, not filtered: an inherited variable such as
	// AWS_WEB_IDENTITY_TOKEN_FILE would give a tenant the controller's identity.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"TENANT=" + t.name,
		"KUBECONFIG=" + kubeconfig,
		"KUBE_CONFIG_PATH=" + kubeconfig, // the name that Terraform's providers read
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
