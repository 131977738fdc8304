//go:build unix

package connect_test

import (
	"context"
	"os"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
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

func TestOneStoreRunsAHelperOnceForEachEnvironment(t *testing.T) {
	const other = "arn:aws:iam::111122223333:user/other"
	e := newTestEnv(t)
	e.Write("dev", string(e.AddSession(devARN, time.Hour).ProcessJSON()))
	e.Write("other", string(e.AddSession(other, time.Hour).ProcessJSON()))
	e.Write(".aws/config", "[default]\ncredential_process = "+e.WriteExecutable("helper", `#!/bin/sh
echo "$VAULT_ROLE" >>"$HOME/runs"
/bin/cat "$HOME/$VAULT_ROLE"
`))
	opts := connect.Options{Store: cache.NewMemory(0)}
	for range 15 {
		for _, as := range [][2]string{{"dev", devARN}, {"other", other}} {
			cfg := e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod")
			cfg.ExecProvider.Env = []clientcmdapi.ExecEnvVar{{Name: "VAULT_ROLE", Value: as[0]}}
			e.wantUser(e.fromRESTConfig(cfg, opts).Config, as[1])
		}
	}
	if got := check.ReadFile(t, e.Path("runs")); got != "dev\nother\n" {
		t.Errorf("the helper ran for %q", got)
	}
}

func TestAStuckHelperHoldsUpNoOtherEnvironment(t *testing.T) {
	e := newTestEnv(t)
	e.Write("quick", "")
	e.Write(".aws/config", "[default]\ncredential_process = "+e.WriteExecutable("helper", `#!/bin/sh
echo >"$HOME/started"
until [ -e "$HOME/$TENANT" ]; do /bin/sleep 0.05; done
echo '`+string(e.AddSession(devARN, time.Hour).ProcessJSON())+"'\n"))
	opts := connect.Options{Store: cache.NewMemory(0)}
	as := func(tenant string) *rest.Config {
		cfg := e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod")
		cfg.ExecProvider.Env = []clientcmdapi.ExecEnvVar{{Name: "TENANT", Value: tenant}}
		cfg.Timeout = time.Minute
		return e.fromRESTConfig(cfg, opts).Config
	}
	stuck, done := as("stuck"), make(chan error, 1)
	go func() {
		_, _, err := get(stuck)
		done <- err
	}()
	for _, err := os.Stat(e.Path("started")); err != nil && len(done) == 0; _, err = os.Stat(e.Path("started")) {
		time.Sleep(10 * time.Millisecond)
	}
	e.wantUser(as("quick"), devARN)
	e.Write("stuck", "")
	check.NoError(t, <-done)
}

func TestAHelperOutlastsTheCallersTimeout(t *testing.T) {
	for name, try := range map[string]func(*testEnv) func(time.Duration) error{
		"a request": func(e *testEnv) func(time.Duration) error {
			cfg := e.fromRESTConfig(e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod"), connect.Options{}).Config
			return func(timeout time.Duration) (err error) {
				cfg.Timeout = timeout
				_, _, err = get(cfg)
				return err
			}
		},
		"Open": func(*testEnv) func(time.Duration) error {
			opts := connect.Options{Store: cache.NewMemory(0)}
			return func(timeout time.Duration) error {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				_, err := connect.Open(ctx, eksARN, opts)
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.Write(".aws/config", "[default]\ncredential_process = "+e.WriteExecutable("helper", `#!/bin/sh
echo run >>"$HOME/runs"
until [ -e "$HOME/answer" ]; do /bin/sleep 0.05; done
echo '`+string(e.AddSession(devARN, time.Hour).ProcessJSON())+"'\n"))
			within := try(e)
			for range 3 {
				if within(200*time.Millisecond) == nil {
					t.Fatal("the call did not wait for the helper")
				}
			}
			e.Write("answer", "")
			check.NoError(t, within(time.Minute))
			if got := check.ReadFile(t, e.Path("runs")); got != "run\n" {
				t.Errorf("want one run of the helper, got %q", got)
			}
		})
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
