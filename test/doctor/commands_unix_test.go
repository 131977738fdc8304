//go:build unix

package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// recordingProgram writes a program that prints output and leaves a mark, and returns its
// path and a function that reports whether it has run.
func (e *testEnv) recordingProgram(name, output string) (path string, ran func() bool) {
	path = e.Write(name, fmt.Sprintf("#!/bin/sh\n: >\"$0.ran\"\nprintf %%s '%s'\n", output))
	if err := os.Chmod(path, 0o700); err != nil {
		e.T.Fatal(err)
	}
	return path, func() bool {
		_, err := os.Stat(path + ".ran")
		return err == nil
	}
}

func TestNamedCommandIsNotRun(t *testing.T) {
	const shim = "# asdf-plugin: x" // marks a script that only starts the program
	for _, tt := range []struct {
		name, text string
		code       int
	}{
		{"kube-cloud-auth", shim, 0},
		{"aws", shim, 0},
		{"aws", "", 2},
		{"wrapper", "", 2},
	} {
		e := newTestEnv(t)
		e.Setenv(e.dev.Env()...)
		path, ran := e.recordingProgram(tt.name, tt.text)
		e.entry.Command, e.entry.Args = path, []string{"eks", "get-token", "--cluster-name", "prod"}
		if want(t, e.doctor(), tt.code, tt.name); ran() {
			t.Errorf("%s was run", tt.name)
		}
	}
}

func TestDoctorFollowsAnEntryToItsHelperAsTokenDoes(t *testing.T) {
	for variable, value := range map[string]string{"AWS_CONFIG_FILE": "work/.aws/config", "HOME": "work"} {
		e := newTestEnv(t)
		path, _ := e.recordingProgram("bin/helper", string(e.dev.ProcessJSON()))
		e.Write("work/.aws/config", "[profile dev]\ncredential_process = helper\n")
		e.setEntryEnv(variable+"="+e.Path(value), "AWS_PROFILE=dev", "PATH="+filepath.Dir(path))
		want(t, e.doctor(), 0, e.dev.ARN, "--cache-opaque")
		e.WantPrincipal(e.Run("token", "--context", "prod"), e.dev.ARN)
	}
}

func TestDoctorUsesTheEntrysSSHConfig(t *testing.T) {
	e := newTestEnv(t)
	ssh, ran := e.recordingProgram("bin/ssh", "")
	e.Setenv(append(e.dev.Env(), "TMPDIR="+t.TempDir(), "PATH="+filepath.Dir(ssh))...)
	e.cluster.ProxyURL = "http://" + sshtest.FreeAddr(t)
	e.entry.Args = append(e.entry.Args, "--bastion", "dev@"+sshtest.FreeAddr(t), "--ssh-config", e.Write("ssh_config", ""))
	if want(t, e.doctor(), 2, "ssh cannot read its config"); !ran() {
		t.Error("ssh was not run")
	}
}
