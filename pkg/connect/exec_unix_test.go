//go:build unix

package connect_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

func TestProfileWithAHelperWorksAsWithThePlugin(t *testing.T) {
	e := newTestEnv(t)
	helper := e.WriteExecutable("helper", "#!/bin/sh\necho run >>\"$HOME/runs\"\necho '"+string(e.AddSession(devARN, time.Hour).ProcessJSON())+"'\n")
	e.Write(".aws/config", "[default]\ncredential_process = "+helper+"\n")

	e.wantUser(e.fromRESTConfig(e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod"), connect.Options{}).Config, devARN)
	e.wantUser(e.open(eksARN, connect.Options{}).Config, devARN)
	if got := check.ReadFile(t, e.Path("runs")); got != "run\nrun\n" {
		t.Errorf("want one run of the helper for each connection, got %q", got)
	}
}

func TestAnotherProgramIsRunByClientGo(t *testing.T) {
	const user = "dev@example.com"
	e := newTestEnv(t)
	plugin := e.WriteExecutable("plugin", `#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "`+e.AddAccessToken(user)+`"}}'
`)
	conn := e.fromRESTConfig(e.restConfig(plugin), connect.Options{})
	e.wantUser(conn.Config, user)
	e.wantUser(childConfig(t, conn), user)
}
