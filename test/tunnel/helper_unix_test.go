//go:build unix

package tunnel_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// The test process is the parent of each run, as one kubectl would be.
func TestHelperRunsOnceForEachClientBehindATunnel(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Unsetenv("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	u.Setenv(clitest.ExecInfo("v1"))
	reply := u.AddSession(devARN, time.Hour).ProcessJSON()
	u.Write(".aws/config", "[default]\ncredential_process = /bin/sh "+u.Write("helper.sh", "echo >>runs; echo '"+string(reply)+"'")+"\n")
	want := func(r clitest.Result, runs int) clitest.Credential {
		t.Helper()
		cred, _ := u.WantPrincipal(r, devARN)
		if got, _ := os.ReadFile(u.Path("runs")); len(got) != runs {
			t.Fatalf("the helper ran %d times, want %d", len(got), runs)
		}
		return cred
	}

	time.Sleep(time.Until(want(u.signIn(), 1).Expiry))
	want(u.signIn(), 1)

	// Another process, and the same process with other variables, are other clients.
	other := u.Command(u.args()...)
	other.Path, other.Args = "/bin/sh", slices.Concat([]string{"sh", "-c", `"$@"; exit $?`, "sh"}, other.Args)
	want(u.Start(other)(), 2)
	want(u.With("TEAM=other").Run(u.args()...), 3)

	// Asking again at once means a 401. A busy machine may need several tries to be that quick.
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		u.signIn()
		if runs, _ := os.ReadFile(u.Path("runs")); len(runs) > 3 {
			break
		}
	}
	want(u.signIn(), 4)
}

func TestClientsOwnTokenIsNotReusedOnceTheProfileNamesAnotherHelper(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Unsetenv("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	u.Setenv(clitest.ExecInfo("v1"))
	for _, name := range []string{"dev", "ops"} {
		arn := "arn:aws:iam::111122223333:user/" + name
		reply := u.Write(name+".json", string(u.AddSession(arn, time.Hour).ProcessJSON()))
		u.Write(".aws/config", "[default]\ncredential_process = /bin/cat "+reply+"\n")
		cred, _ := u.WantPrincipal(u.signIn(), arn)
		time.Sleep(time.Until(cred.Expiry)) // asking sooner would mean a 401
	}
}
