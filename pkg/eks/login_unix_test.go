//go:build unix

package eks_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

func TestRenewalByRootKeepsTheFilesOwner(t *testing.T) {
	const uid, gid = 1234, 5678
	forEachLogin(t, -time.Hour, func(t *testing.T, e *testEnv, l savedLogin) {
		if err := os.Chown(l.path, uid, gid); err != nil {
			t.Skipf("only root can renew another user's login: %v", err)
		}
		e.wantSigner(eks.Config{Profile: "dev", SaveLogins: true}, l.arn)
		var info syscall.Stat_t
		check.NoError(t, syscall.Stat(l.path, &info))
		if info.Uid != uid || info.Gid != gid {
			t.Errorf("the file now belongs to %d:%d", info.Uid, info.Gid)
		}
	})
}
