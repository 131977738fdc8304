//go:build unix

package faults

import (
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestReplyThatExpiresWhileThePluginIsStoppedIsNotUsed(t *testing.T) {
	t.Parallel()
	const lifetime = 2 * time.Second
	runEach(t, logins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		setLifetime := func(d time.Duration) {
			s.SetSessionLifetime(d)
			s.SetTokenLifetime(d)
		}
		s.Break(s.op, fakecloud.Hang())
		cmd := s.Command(s.args...)
		wait := s.Start(cmd)
		eventually(t, "the call to the cloud", func() bool { return s.Count(s.op) > 0 })
		s.Suspend(cmd)
		setLifetime(lifetime)
		s.Restore(s.op)
		time.Sleep(time.Second) // for the reply to be made
		setLifetime(time.Hour)
		time.Sleep(lifetime + time.Second) // for it to expire, however late it was made
		check.NoError(t, cmd.Process.Signal(syscall.SIGCONT))

		if r := wait(); r.Code == 0 {
			s.WantPrincipal(r, s.who)
		} else {
			s.WantFailure(r, r.Code, "expired")
		}
		s.wantToken()
	})
}

func TestInterruptIsNotReportedAsAnOutage(t *testing.T) {
	t.Parallel()
	runEach(t, logins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(s.op, fakecloud.Hang())
		cmd := s.Command(s.args...)
		wait := s.Start(cmd)
		eventually(t, "the call to the cloud", func() bool { return s.Count(s.op) > 0 })
		check.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		if r := wait(); r.Code != 1 || r.Stdout != "" {
			t.Errorf("got %+v", r)
		}
	})
}
