//go:build unix

package kubeconfig_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestProfilesThatShareAHelperRunItOnce(t *testing.T) {
	for ending, want := range map[string]string{"exit 0": "5 added", "exit 1": "and 3 more"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			u := clitest.New(t)
			keys := u.AddSession(devARN, time.Hour)
			u.Write("helper.sh", "echo run >>runs\necho '"+string(keys.ProcessJSON())+"'\n"+ending+"\n")
			u.Write(".aws/config", "[profile base]\ncredential_process = /bin/sh helper.sh\n"+roleProfiles(u, 5, devARN))
			wantOnce(t, u.Run(searchCommand(searchProfiles+",us-east-1")...), want)
			check.File(t, u.Path("runs"), "run\n")
		})
	}
}
