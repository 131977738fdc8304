package clitest

import (
	"encoding/json"
	"os/exec"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Cluster is the EKS cluster for which [User.WantPrincipal] verifies tokens.
const Cluster = "prod"

// A Result is a run's output and exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the binary to its end. It may be called from several goroutines.
func (u *User) Run(args ...string) Result {
	u.T.Helper()
	return u.Start(u.Command(args...))()
}

// Start starts cmd, and returns the function that waits for it.
func (u *User) Start(cmd *exec.Cmd) (wait func() Result) {
	u.T.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		u.T.Errorf("starting the binary: %v", err)
	}
	return func() Result {
		_ = cmd.Wait() // the exit code is in the result
		return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// A Credential is the content of an ExecCredential.
type Credential struct {
	APIVersion string
	Token      string
	Expiry     time.Time
}

// WantCredential requires exit code 0, and one ExecCredential and nothing else on stdout.
func (u *User) WantCredential(r Result) Credential {
	u.T.Helper()
	var cred struct {
		Kind, APIVersion string
		Status           struct {
			Token               string
			ExpirationTimestamp time.Time
		}
	}
	if err := json.Unmarshal([]byte(r.Stdout), &cred); err != nil || r.Code != 0 || cred.Kind != "ExecCredential" {
		u.T.Errorf("want an ExecCredential, got exit code %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
	}
	return Credential{cred.APIVersion, cred.Status.Token, cred.Status.ExpirationTimestamp}
}

// WantPrincipal requires a token that the cloud verifies as name, and that lasts
// as long as its ExecCredential says.
func (u *User) WantPrincipal(r Result, name string) (Credential, fakecloud.Identity) {
	u.T.Helper()
	cred := u.WantCredential(r)
	who, err := u.Cloud.Verify(cred.Token, Cluster)
	if err != nil || who.Name != name || cred.Expiry.After(who.Expiry) {
		u.T.Errorf("want %s until %v; the cloud says %q until %v, %v", name, cred.Expiry, who.Name, who.Expiry, err)
	}
	return cred, who
}

// WantFailure requires the exit code, an empty stdout, and on stderr a remedy,
// each of the texts, and none of the cloud's secrets.
func (u *User) WantFailure(r Result, code int, texts ...string) {
	u.T.Helper()
	if r.Code != code || r.Stdout != "" {
		u.T.Errorf("want exit code %d and no output, got %d\nstdout: %s\nstderr: %s", code, r.Code, r.Stdout, r.Stderr)
	}
	for _, text := range append([]string{"\nhint: "}, texts...) {
		if !strings.Contains(r.Stderr, text) {
			u.T.Errorf("stderr lacks %q: %s", text, r.Stderr)
		}
	}
	u.WantNoSecret(r.Stderr)
}

// ExecInfo returns the variable that client-go sets for a client with no terminal.
// The version is "v1" or "v1beta1".
func ExecInfo(version string) string {
	return `KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/` +
		version + `","spec":{"interactive":false}}`
}
