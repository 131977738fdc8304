package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

const teamFile = `name: acme
eks:
- sso-session: acme
  start-url: ` + startURL + `
  sso-region: eu-west-1
  region: all
  alias: "{{.Name}}"
gke:
- project: shop
  alias: "shop-{{.Name}}"
clusters:
- name: tools
  bastion: ssm://tag:Name=bastion
`

// showFirstUse runs the command of a new user, who has no AWS file and no kubeconfig.
func (d *demo) showFirstUse(ctx context.Context, out io.Writer) error {
	if err := os.WriteFile(d.path("clusters.yaml"), []byte(teamFile), 0o600); err != nil {
		return err
	}
	fmt.Fprintf(out, "\n$ cat clusters.yaml\n%s\n$ kube-cloud-auth kubeconfig sync clusters.yaml\n", teamFile)
	return d.runCommand(ctx, []string{"kubeconfig", "sync", "clusters.yaml"}, out)
}

// runCommand shows the binary's output, and acts as the browser for a page in it.
func (d *demo) runCommand(ctx context.Context, args []string, out io.Writer) error {
	cmd := exec.CommandContext(ctx, d.binary, args...)
	// It logs in as on a terminal. With no PATH, it finds no browser to open.
	cmd.Dir, cmd.Env = d.home, append(d.env(), "KUBE_CLOUD_AUTH_LOGIN=always", "PATH=")
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	shorten := strings.NewReplacer(d.home, "~")
	for lines := bufio.NewScanner(output); lines.Scan(); {
		switch line := strings.TrimSpace(lines.Text()); {
		case strings.HasPrefix(line, d.cloud.URL):
			page, _, _ := strings.Cut(line, "?")
			fmt.Fprintf(out, "    %s?... (the demo approves it)\n", page)
			if err := d.visit(line); err != nil {
				_ = cmd.Process.Kill()
				return errors.Join(err, cmd.Wait())
			}
		case line != "":
			fmt.Fprintf(out, "  %s\n", shorten.Replace(lines.Text()))
		}
	}
	return cmd.Wait()
}

func (d *demo) visit(page string) error {
	resp, err := d.cloud.Client().Get(page)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
