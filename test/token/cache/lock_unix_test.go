//go:build unix

package cache

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestWaiterTakesOverFromAKilledOrStoppedLockHolder(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]os.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			bothClouds(t, func(t *testing.T, s signIn) {
				s.Break(s.op, fakecloud.Hang().Times(1))
				holder := s.Command(s.args...)
				wait := s.Start(holder)
				defer wait()
				defer func() { _ = holder.Process.Kill() }()
				eventually(t, "the holder's call", func() bool { return s.Count(s.op) == 1 })
				if err := holder.Process.Signal(signal); err != nil {
					t.Fatal(err)
				}
				s.run()
				s.run()
				s.wantCalls(2)
			})
		})
	}
}

func TestDirectoryThatOthersControlIsNotTrusted(t *testing.T) {
	t.Parallel()
	for reason, expose := range map[string]func(signIn) (dir string, err error){
		"others can write to it": func(s signIn) (string, error) {
			return s.CacheDir(), os.Chmod(s.CacheDir(), 0o777)
		},
		"belongs to another user": func(s signIn) (string, error) {
			if os.Geteuid() != 0 {
				return "/", nil
			}
			return s.CacheDir(), os.Chown(s.CacheDir(), 65534, 65534)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := awsRole(t)
			s.run()
			dir, err := expose(s)
			if err != nil {
				t.Fatal(err)
			}
			if _, stderr := s.run("--cache-dir", dir); strings.Count(stderr, reason) != 1 {
				t.Errorf("stderr: %s", stderr)
			}
			s.wantCalls(2)
		})
	}
}
