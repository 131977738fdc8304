//go:build unix

package kubeconfig_test

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestProgressIsShownOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	u, _ := ssoUser(t, 2, "eu-west-1")
	const line = "add eks --all --sso-session acme --region eu-west-1,us-east-1"
	if r := kubeconfig(u, line); strings.Contains(r.Stdout+r.Stderr, "\r") {
		t.Errorf("got %+v", r)
	}
	cmd := u.Command(strings.Fields("kubeconfig " + line)...)
	terminal, err := pty.Start(cmd)
	check.NoError(t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // it ends with an error on Linux
	check.NoError(t, cmd.Wait())
	check.Contains(t, string(shown), "Listing roles: 1/2\r", "Listing clusters: 1/4\r", strings.Repeat(" ", len("Listing clusters: 4/4"))+"\r")
}
