//go:build unix

package kubeconfig_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A discovery is the cost of one add --all.
type discovery struct {
	elapsed, inSeries time.Duration
	peakMemory        float64 // in a unit that depends on the system
}

// discover adds three clusters from each account, with a delay on every call to the cloud.
func discover(b *testing.B, accounts int) discovery {
	const delay = 300 * time.Millisecond
	regions := []string{"eu-west-1", "us-east-1", "ap-south-1"}
	u, _ := ssoUser(b, accounts, regions...)
	u.Cloud.SetSSORateLimit(20)
	u.Cloud.Break(fakecloud.Any, fakecloud.Delay(delay))
	cmd := u.Command("kubeconfig", "add", "eks", "--all", "--sso-session", "acme", "--region", strings.Join(regions, ","))
	start := time.Now()
	r := u.Start(cmd)()
	elapsed := time.Since(start)
	if r.Code != 0 || len(load(u).Contexts) != accounts*len(regions) {
		b.Fatalf("got %+v", r)
	}
	// In series, the same calls could not take less than the sum of their delays.
	return discovery{elapsed, time.Duration(u.Cloud.Count(fakecloud.Any)) * delay, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)}
}

// BenchmarkAddAll reports how much faster 36 clusters in 12 accounts are added than
// by the same calls in series, and the cost of 360 in 120 over that. Linear is 10.
func BenchmarkAddAll(b *testing.B) {
	for b.Loop() {
		small, large := discover(b, 12), discover(b, 120)
		b.ReportMetric(small.elapsed.Seconds(), "s/36")
		b.ReportMetric(small.inSeries.Seconds()/small.elapsed.Seconds(), "speed-up")
		b.ReportMetric(large.elapsed.Seconds()/small.elapsed.Seconds(), "time-ratio")
		b.ReportMetric(large.peakMemory/small.peakMemory, "memory-ratio")
	}
}
