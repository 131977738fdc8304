package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
)

// showFirstUse runs the commands of a new user, who has no AWS file and no kubeconfig.
func (d *demo) showFirstUse(ctx context.Context, out io.Writer) error {
	for _, command := range []string{
		"login --start-url " + startURL + " --sso-region eu-west-1 --no-browser",
		"kubeconfig add eks --all --sso-session acme --region all",
		"kubeconfig add gke --all --project acme",
	} {
		fmt.Fprintf(out, "\n$ kube-cloud-auth %s\n", command)
		if err := d.runCommand(ctx, strings.Fields(command), out); err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return nil
}

// runCommand shows the binary's output, and acts as the browser for a page in it.
func (d *demo) runCommand(ctx context.Context, args []string, out io.Writer) error {
	cmd := exec.CommandContext(ctx, d.binary, args...)
	cmd.Env = d.env()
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
