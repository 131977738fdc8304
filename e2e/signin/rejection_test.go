package signin_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// client-go does not repeat a request that got 401, so the command that meets
// the revocation fails. It is the next one that has to work.
func TestRejectedTokenIsNotReused(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{})

	t.Run("revoked Google token", func(t *testing.T) {
		user, id := newAdmin(t, l, cluster, googleUser, "kubectl")
		wantUser(t, user, id.name)
		revoked := lastToken(cluster)
		l.Cloud.Revoke(revoked)
		cluster.AwaitRejection(t, revoked)

		wantUnauthorized(t, cluster, user)
		wantUser(t, user, id.name)
		wantMints(t, id, 2)
	})

	t.Run("revoked role session", func(t *testing.T) {
		user, id := newAdmin(t, l, cluster, awsRole, "kubectl")
		wantUser(t, user, id.name)
		revokeLastSession(t, l, cluster)

		wantUnauthorized(t, cluster, user)
		wantUser(t, user, id.name)
		wantMints(t, id, 2)
	})

	t.Run("revoked token of a user's own keys", func(t *testing.T) {
		dev := l.Cloud.AddUser(iam + "user/dev")
		cluster.Map(dev.ARN, lab.Admins)
		user := l.NewUser(t, "kubectl")
		user.Setenv(dev.Env()...)
		user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksArgs(cluster.Name)...)))
		wantUser(t, user, dev.ARN)
		revoked := lastToken(cluster)
		cluster.Revoke(revoked)
		cluster.AwaitRejection(t, revoked)

		wantUnauthorized(t, cluster, user)
		wantUser(t, user, dev.ARN)
	})

	t.Run("revoked MFA session is not prompted for", func(t *testing.T) {
		dev := l.Cloud.AddUser(iam + "user/mfa")
		role := l.Cloud.AddRole(fakecloud.Role{ARN: iam + "role/mfa", Trust: []string{dev.ARN}, MFASerial: iam + "mfa/dev", MFACode: "123456"})
		cluster.Map(role.ARN, lab.Admins)
		user := l.NewUser(t, "kubectl")
		user.WriteFile(".aws/config", fmt.Sprintf("[default]\nrole_arn = %s\nmfa_serial = %s\nsource_profile = keys\n[profile keys]\n%s", role.ARN, role.MFASerial, dev.INI()))
		user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksArgs(cluster.Name)...)))
		if screen := kubectlOnTerminal(t, user, role.MFACode); !strings.Contains(screen, "MFA code") || !strings.Contains(screen, "APIVersions") {
			t.Fatalf("want a prompt and a response, got:\n%s", screen)
		}
		revokeLastSession(t, l, cluster)

		if screen := kubectlOnTerminal(t, user, role.MFACode); strings.Contains(screen, "Enter MFA code") || !strings.Contains(screen, "You must be logged in") {
			t.Errorf("want a 401 and no prompt, got:\n%s", screen)
		}
	})
}

func TestForcedMintsAreBounded(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{})

	for cloud, logIn := range bothClouds {
		t.Run(cloud+" token that is accepted is kept", func(t *testing.T) {
			user, id := newAdmin(t, l, cluster, logIn, "kubectl")
			for range 5 {
				user.MustRun("kubectl", "get", "namespaces")
			}
			wantMints(t, id, 1)
		})

		t.Run(cloud+" principal that is always rejected costs one mint in 30 seconds", func(t *testing.T) {
			user := l.NewUser(t, "kubectl")
			id := logIn(l, cluster, user)
			user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(id.args...)))

			start := time.Now()
			for range 10 {
				wantUnauthorized(t, cluster, user)
			}
			// Discovery meets several 401s in one process.
			if result := user.Run("kubectl", "get", "pods"); result.Code == 0 {
				t.Fatalf("want a 401, got %v", result)
			}
			most := 1 + int(time.Since(start)/(30*time.Second))
			if forced := id.mints() - 1; forced < 1 || forced > most {
				t.Errorf("%d forced mints in %v, want 1 to %d", forced, time.Since(start), most)
			}

			cluster.Map(id.name)
			wantUser(t, user, id.name)
		})
	}
}

func lastToken(cluster *lab.Cluster) string {
	reviews := cluster.Reviews()
	return reviews[len(reviews)-1].Token
}

func revokeLastSession(t *testing.T, l *lab.Lab, cluster *lab.Cluster) {
	t.Helper()
	token := lastToken(cluster)
	caller, err := cluster.VerifyEKS(token)
	if err != nil {
		t.Fatal(err)
	}
	l.Cloud.Revoke(caller.AccessKeyID)
	cluster.AwaitRejection(t, token)
}

// kubectlOnTerminal makes one request with a line typed ahead, and returns the screen.
func kubectlOnTerminal(t *testing.T, user *lab.User, line string) string {
	t.Helper()
	cmd := user.Command("kubectl", "get", "--raw", "/api")
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer time.AfterFunc(lab.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	fmt.Fprintln(terminal, line)
	screen, _ := io.ReadAll(terminal) // Linux ends a terminal's output with EIO
	_ = cmd.Wait()
	return string(screen)
}
