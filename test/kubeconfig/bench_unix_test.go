//go:build unix

package kubeconfig_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

var benchRegions = []string{"eu-west-1", "us-east-1", "ap-south-1"}

// slowUser has three clusters in each account, and a delay on every call to the cloud.
func slowUser(b *testing.B, accounts int) *clitest.User {
	u, _ := ssoUser(b, accounts, benchRegions...)
	u.Cloud.SetSSORateLimit(20)
	u.Cloud.Break(fakecloud.Any, fakecloud.Delay(300*time.Millisecond))
	return u
}

// addAll returns the command's time, and its peak memory in a unit that depends on the system.
func addAll(b *testing.B, accounts int) (seconds, memory float64) {
	u := slowUser(b, accounts)
	cmd := u.Command("kubeconfig", "add", "eks", "--all", "--sso-session", "acme", "--region", strings.Join(benchRegions, ","))
	start := time.Now()
	r := u.Start(cmd)()
	seconds = time.Since(start).Seconds()
	if r.Code != 0 || len(load(u).Contexts) != accounts*len(benchRegions) {
		b.Fatalf("got %+v", r)
	}
	return seconds, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
}

// lookUpInSeries makes the command's calls one at a time, through the library. It
// skips those that list the accounts and roles, which is in its favour.
func lookUpInSeries(b *testing.B, accounts int) (seconds float64) {
	u := slowUser(b, accounts)
	start := time.Now()
	for i := range accounts {
		cfg := awsconfig.Config{SSOSession: "acme", SSOAccount: accountID(i), SSORole: "Reader", Env: u.Env, Store: cache.NewMemory(8)}
		for _, cfg.Region = range benchRegions {
			source, err := creds.New(cfg)
			check.NoError(b, err)
			snapshot, err := source.Snapshot(nil)
			check.NoError(b, err)
			_, err = snapshot.Clusters(b.Context())
			check.NoError(b, err)
		}
	}
	u.WantCalls(fakecloud.Any, accounts*(1+2*len(benchRegions)))
	return time.Since(start).Seconds()
}

// BenchmarkAddAll reports how much faster 36 clusters in 12 accounts are added than
// they are looked up in series, and the cost of 360 in 120 over that. Linear is 10.
func BenchmarkAddAll(b *testing.B) {
	for b.Loop() {
		seconds, memory := addAll(b, 12)
		largeSeconds, largeMemory := addAll(b, 120)
		b.ReportMetric(seconds, "s/36")
		b.ReportMetric(lookUpInSeries(b, 12)/seconds, "speed-up")
		b.ReportMetric(largeSeconds/seconds, "time-ratio")
		b.ReportMetric(largeMemory/memory, "memory-ratio")
	}
}
