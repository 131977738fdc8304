//go:build unix

package gke_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestATokenThatExpiredWhileThePluginWasStoppedIsReplaced(t *testing.T) {
	for source, op := range map[string]fakecloud.Op{
		"gcloud user":                     fakecloud.GoogleToken,
		"gcloud service account":          fakecloud.GoogleToken,
		"workload federation from a file": fakecloud.GoogleExchange,
		"ADC impersonated":                fakecloud.GenerateAccessToken,
		"metadata server":                 fakecloud.GCEToken,
	} {
		t.Run(source, func(t *testing.T) {
			u := newUser(t)
			principal := sources()[source](u)
			u.Break(op, fakecloud.Hang())
			cmd := u.Command("gke")
			wait := u.Start(cmd)
			u.awaitCall(op)
			u.Suspend(cmd)

			u.SetTokenLifetime(time.Second)
			u.Restore(op)
			time.Sleep(1500 * time.Millisecond)
			u.SetTokenLifetime(0)
			u.check(cmd.Process.Signal(syscall.SIGCONT))
			u.WantPrincipal(wait(), principal)
			u.wantCalls(op, 2)
			u.wantToken(principal)
		})
	}
}
