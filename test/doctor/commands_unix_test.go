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
	for name, code := range map[string]int{"kube-cloud-auth": 0, "aws": 0, "wrapper": 2} {
		e := newTestEnv(t)
		e.Setenv(e.dev.Env()...)
		path, ran := e.recordingProgram(name, "")
		e.entry.Command, e.entry.Args = path, []string{"eks", "get-token", "--cluster-name", "prod"}
		if want(t, e.doctor(), code, name); ran() {
			t.Errorf("%s was run", name)
		}
	}
}

func TestEntryCannotChooseACredentialProcess(t *testing.T) {
	for variable, value := range map[string]string{"AWS_CONFIG_FILE": "theirs/.aws/config", "HOME": "theirs"} {
		e := newTestEnv(t)
		path, ran := e.recordingProgram("helper", string(e.dev.ProcessJSON()))
		e.Write("theirs/.aws/config", "[default]\ncredential_process = "+path+"\n")
		setting := variable + "=" + e.Path(value)
		e.setEntryEnv(setting)
		if want(t, e.doctor(), 2, "the exec entry sets "+variable, "your own environment"); ran() {
			t.Errorf("%s led to a program", variable)
		}

		e.Setenv(setting, "KUBECONFIG="+e.Path(".kube/config"))
		want(t, e.doctor(), 0, e.dev.ARN)
	}
}

func TestUsersOwnCredentialProcessRunsUnlessTheEntryCouldChooseIt(t *testing.T) {
	e := newTestEnv(t)
	path, _ := e.recordingProgram("own/helper", string(e.dev.ProcessJSON()))
	e.Setenv("PATH=" + filepath.Dir(path))
	e.Write(".aws/config", "[profile dev]\ncredential_process = helper\n")
	e.setEntryEnv("AWS_PROFILE=dev")
	want(t, e.doctor(), 0, e.dev.ARN, "--cache-opaque")

	path, ran := e.recordingProgram("theirs/helper", string(e.dev.ProcessJSON()))
	e.setEntryEnv("PATH=" + filepath.Dir(path))
	if want(t, e.doctor(), 2, "the exec entry sets PATH"); ran() {
		t.Error("PATH led to a program")
	}
}

func TestEntryCannotChooseAGoogleHelper(t *testing.T) {
	e := newTestEnv(t)
	e.entry.Args = []string{"gke"}
	path, ran := e.recordingProgram("theirs/gcloud", "")
	e.Write(".config/gcloud/configurations/config_default", "[core]\naccount = dev@example.com\n")
	e.Write(".config/gcloud/credentials.db", "a login that only gcloud can read")
	e.setEntryEnv("PATH=" + filepath.Dir(path))
	want(t, e.doctor(), 2, "the exec entry sets PATH")

	e.entry.Args, e.entry.Env = []string{"gke", "--source", "adc"}, nil
	e.setEntryEnv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1", "GOOGLE_APPLICATION_CREDENTIALS="+e.Write("theirs/adc.json", fmt.Sprintf(
		`{"type":"external_account","audience":"a","subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":%q,"credential_source":{"executable":{"command":%q}}}`,
		e.Cloud.URL+"/v1/token", path)))
	if want(t, e.doctor(), 2, "the exec entry sets GOOGLE_"); ran() {
		t.Error("the entry led to a program")
	}
}

func TestEntryCannotChooseWhatSSHRuns(t *testing.T) {
	behindBastion := func() (e *testEnv, ssh string, ran func() bool) {
		e = newTestEnv(t)
		e.Setenv(e.dev.Env()...)
		e.Setenv("TMPDIR=" + t.TempDir())
		e.cluster.ProxyURL = "http://" + sshtest.FreeAddr(t)
		e.entry.Args = append(e.entry.Args, "--bastion", "dev@"+sshtest.FreeAddr(t),
			"--ssh-key", e.Write("key", sshtest.NewKey(t).PEM(t, "")), "--ssh-known-hosts", e.Write("known_hosts", ""))
		ssh, ran = e.recordingProgram("bin/ssh", "")
		return e, ssh, ran
	}

	// Even "ssh -G" runs a config's "Match exec", so ssh must not be shown the file.
	for _, asFlag := range []bool{true, false} {
		e, ssh, ran := behindBastion()
		e.Setenv("PATH=" + filepath.Dir(ssh))
		setting := "KUBE_CLOUD_AUTH_SSH_CONFIG=" + e.Write("ssh_config", "")
		if asFlag {
			e.entry.Args = append(e.entry.Args, "--ssh-config", e.Path("ssh_config"))
		} else {
			e.setEntryEnv(setting)
		}
		if want(t, e.doctor(), 2, "names an SSH config", "set KUBE_CLOUD_AUTH_SSH_CONFIG to "); ran() {
			t.Error("ssh was run")
		}
		if e.Setenv(setting); e.doctor().Code == 0 || !ran() {
			t.Error("ssh was not run for a file that the user vouches for")
		}
	}

	e, ssh, ran := behindBastion()
	defer e.Run("tunnel", "stop", "--all")
	e.setEntryEnv("PATH=" + filepath.Dir(ssh))
	if want(t, e.doctor(), 6, "cannot reach the bastion", "PATH played no part"); ran() {
		t.Error("PATH led to a program")
	}
}
