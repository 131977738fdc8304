//go:build unix

package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// trap writes a program that prints output and leaves a mark, and returns its
// path and a function that reports whether it has run.
func (p *patient) trap(name, output string) (path string, ran func() bool) {
	path = p.Write(name, fmt.Sprintf("#!/bin/sh\n: >\"$0.ran\"\nprintf %%s '%s'\n", output))
	if err := os.Chmod(path, 0o700); err != nil {
		p.T.Fatal(err)
	}
	return path, func() bool {
		_, err := os.Stat(path + ".ran")
		return err == nil
	}
}

func TestNamedCommandIsNotRun(t *testing.T) {
	for name, code := range map[string]int{"kube-cloud-auth": 0, "aws": 0, "wrapper": 2} {
		p := newPatient(t)
		p.Setenv(p.dev.Env()...)
		path, ran := p.trap(name, "")
		p.entry.Command, p.entry.Args = path, []string{"eks", "get-token", "--cluster-name", "prod"}
		if want(t, p.doctor(), code, name); ran() {
			t.Errorf("%s was run", name)
		}
	}
}

func TestEntryCannotChooseACredentialProcess(t *testing.T) {
	for variable, value := range map[string]string{"AWS_CONFIG_FILE": "theirs/.aws/config", "HOME": "theirs"} {
		p := newPatient(t)
		path, ran := p.trap("helper", string(p.dev.ProcessJSON()))
		p.Write("theirs/.aws/config", "[default]\ncredential_process = "+path+"\n")
		setting := variable + "=" + p.Path(value)
		p.setEntryEnv(setting)
		if want(t, p.doctor(), 2, "the exec entry sets "+variable, "your own environment"); ran() {
			t.Errorf("%s led to a program", variable)
		}

		p.Setenv(setting, "KUBECONFIG="+p.Path(".kube/config"))
		want(t, p.doctor(), 0, p.dev.ARN)
	}
}

func TestUsersOwnCredentialProcessRunsUnlessTheEntryCouldSteerIt(t *testing.T) {
	p := newPatient(t)
	path, _ := p.trap("own/helper", string(p.dev.ProcessJSON()))
	p.Setenv("PATH=" + filepath.Dir(path))
	p.Write(".aws/config", "[profile dev]\ncredential_process = helper\n")
	p.setEntryEnv("AWS_PROFILE=dev")
	want(t, p.doctor(), 0, p.dev.ARN, "--cache-opaque")

	path, ran := p.trap("theirs/helper", string(p.dev.ProcessJSON()))
	p.setEntryEnv("PATH=" + filepath.Dir(path))
	if want(t, p.doctor(), 2, "the exec entry sets PATH"); ran() {
		t.Error("PATH led to a program")
	}
}

func TestEntryCannotChooseAGoogleHelper(t *testing.T) {
	p := newPatient(t)
	p.entry.Args = []string{"gke"}
	path, ran := p.trap("theirs/gcloud", "")
	p.Write(".config/gcloud/configurations/config_default", "[core]\naccount = dev@example.com\n")
	p.Write(".config/gcloud/credentials.db", "a login that only gcloud can read")
	p.setEntryEnv("PATH=" + filepath.Dir(path))
	want(t, p.doctor(), 2, "the exec entry sets PATH")

	p.entry.Args, p.entry.Env = []string{"gke", "--source", "adc"}, nil
	p.setEntryEnv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1", "GOOGLE_APPLICATION_CREDENTIALS="+p.Write("theirs/adc.json", fmt.Sprintf(
		`{"type":"external_account","audience":"a","subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":%q,"credential_source":{"executable":{"command":%q}}}`,
		p.Cloud.URL+"/v1/token", path)))
	if want(t, p.doctor(), 2, "the exec entry sets GOOGLE_"); ran() {
		t.Error("the entry led to a program")
	}
}

func TestEntryCannotChooseWhatSSHRuns(t *testing.T) {
	behindBastion := func() (p *patient, ssh string, ran func() bool) {
		p = newPatient(t)
		p.Setenv(p.dev.Env()...)
		p.Setenv("TMPDIR=" + t.TempDir())
		p.cluster.ProxyURL = "http://" + sshtest.FreeAddr(t)
		p.entry.Args = append(p.entry.Args, "--bastion", "dev@"+sshtest.FreeAddr(t),
			"--ssh-key", p.Write("key", sshtest.NewKey(t).PEM(t, "")), "--ssh-known-hosts", p.Write("known_hosts", ""))
		ssh, ran = p.trap("bin/ssh", "")
		return p, ssh, ran
	}

	// Even "ssh -G" runs a config's "Match exec", so ssh must not be shown the file.
	for _, asFlag := range []bool{true, false} {
		p, ssh, ran := behindBastion()
		p.Setenv("PATH=" + filepath.Dir(ssh))
		setting := "KUBE_CLOUD_AUTH_SSH_CONFIG=" + p.Write("ssh_config", "")
		if asFlag {
			p.entry.Args = append(p.entry.Args, "--ssh-config", p.Path("ssh_config"))
		} else {
			p.setEntryEnv(setting)
		}
		if want(t, p.doctor(), 2, "names an SSH config", "again with KUBE_CLOUD_AUTH_SSH_CONFIG="); ran() {
			t.Error("ssh was run")
		}
		if p.Setenv(setting); p.doctor().Code == 0 || !ran() {
			t.Error("ssh was not run for a file that the user vouches for")
		}
	}

	p, ssh, ran := behindBastion()
	defer p.Run("tunnel", "stop", "--all")
	p.setEntryEnv("PATH=" + filepath.Dir(ssh))
	if want(t, p.doctor(), 6, "cannot reach the bastion", "PATH played no part"); ran() {
		t.Error("PATH led to a program")
	}
}
