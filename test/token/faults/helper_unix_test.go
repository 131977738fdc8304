//go:build unix

package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A helper sets up a login that runs the shell script.
type helper func(u *clitest.User, script string) signIn

var helpers = map[string]helper{
	"credential_process": func(u *clitest.User, script string) signIn {
		u.Write(".aws/config", "[default]\ncredential_process = helper --password "+newSecret(u)+"\n")
		install(u, "helper", script)
		return signIn{User: u, args: eks()}
	},
	"gcloud": func(u *clitest.User, script string) signIn {
		s := gcloudUser(u)
		check.NoError(u.T, os.RemoveAll(u.Path("gcloud/legacy_credentials")))
		u.Write("gcloud/credentials.db", "") // a login that only gcloud can read
		install(u, "gcloud", script)
		return s
	},
	"federation executable": func(u *clitest.User, script string) signIn {
		command := install(u, "helper", script) + " --password " + newSecret(u)
		file, err := json.Marshal(map[string]any{
			"type":               "external_account",
			"audience":           fakecloud.WorkloadAudience,
			"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
			"token_url":          u.URL + "/v1/token",
			"credential_source":  map[string]any{"executable": map[string]string{"command": command}},
		})
		check.NoError(u.T, err)
		u.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
		return adc(u, file, "", fakecloud.GoogleExchange)
	},
}

func install(u *clitest.User, name, script string) string {
	// A child that is forked while the file is open would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := filepath.Join(u.Bin, name)
	check.NoError(u.T, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	return path
}

func TestHangingHelperIsKilledWithItsChildren(t *testing.T) {
	t.Parallel()
	sleep, err := exec.LookPath("sleep")
	check.NoError(t, err)
	runEach(t, helpers, func(t *testing.T, helper helper) {
		u := clitest.New(t)
		// Every process of the helper holds this pipe open, so its end shows theirs.
		check.NoError(t, syscall.Mkfifo(u.Path("alive"), 0o600))
		alive, err := syscall.Open(u.Path("alive"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		check.NoError(t, err)
		defer syscall.Close(alive)

		s := helper(u, fmt.Sprintf(`trap '' HUP INT TERM
exec 3>"$HOME/alive" 2>/dev/null
%s 120 &
(%[1]s 120 & : >"$HOME/started"; wait) &
wait`, shellword.Join(sleep)))
		r := timeOut(s, func() bool { return len(glob(t, u.Home, "started")) > 0 })
		u.WantFailure(r, ExitUnreachable, "did not finish in time")

		eventually(t, "the helper's processes to end", func() bool {
			n, err := syscall.Read(alive, []byte{0})
			return n == 0 && err == nil
		})
	})
}

func TestHelperThatPrintsWithoutEndIsRefused(t *testing.T) {
	t.Parallel()
	runEach(t, helpers, func(t *testing.T, helper helper) {
		s := helper(clitest.New(t), "while :; do printf '%4096s' ''; done")
		code := ExitConfig
		if s.op == fakecloud.GoogleToken {
			code = ExitLogin // however gcloud fails, the way out is to log in again
		}
		s.WantFailure(s.run(), code, "limit of 1 MiB")
	})
}

func TestHelpersOutputAndArgumentsDoNotLeak(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"bare secret":       `echo %s`,
		"then a failure":    `echo %s; exit 1`,
		"cut short":         `echo '{"Version": 1, "SecretAccessKey": "%s'`,
		"in the wrong type": `echo '{"Version": "%s", "version": "%[1]s", "credential": "%[1]s"}'`,
		"in the wrong field": `echo '{"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "B", "Expiration": "%s",` +
			` "success": true, "token_type": "%[1]s", "credential": {"access_token": "C", "token_expiry": "%[1]s"}}'`,
	} {
		t.Run(name, func(t *testing.T) {
			runEach(t, helpers, func(t *testing.T, helper helper) {
				u := clitest.New(t)
				s := helper(u, fmt.Sprintf(script, newSecret(u)))
				if name == "in the wrong field" && s.args[0] == "eks" { // an unreadable date is only a warning
					wantNoLeak(s, s.run("-v").Stderr, output(runDoctor(s)))
					return
				}
				wantFailureWithoutLeak(s)
			})
		})
	}
}
