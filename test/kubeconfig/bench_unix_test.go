//go:build unix

package kubeconfig_test

import (
	"fmt"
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

// timeSearch returns the seconds that a search takes to add want clusters.
func timeSearch(u *clitest.User, line string, want int) float64 {
	start := time.Now()
	kubeconfig(u, line)
	seconds := time.Since(start).Seconds()
	wantContextCount(u, want)
	return seconds
}

// BenchmarkSilentRegion reports what a region that never answers adds to the search of
// a messy company, for two numbers of accounts. Neither may be over 10 seconds.
func BenchmarkSilentRegion(b *testing.B) {
	search := func(accounts int, silent bool) float64 {
		u := clitest.New(b)
		company := u.AddCompany(accounts)
		login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: company.Portal.StartURL, Region: company.Portal.Region, Accounts: company.Portal.Accounts})
		check.NoError(b, login.WriteCache(u.Home))
		u.Write(".aws/config", login.Config("unused"))
		if !silent {
			u.Restore(fakecloud.EKSListClusters)
		}
		return timeSearch(u, "add eks --all --sso-session acme --region all", len(company.Usable))
	}
	for b.Loop() {
		for _, accounts := range []int{10, 100} {
			healthy, silent := search(accounts, false), search(accounts, true)
			b.ReportMetric(silent-healthy, fmt.Sprintf("added-s/%d", accounts))
			b.ReportMetric(silent/healthy, fmt.Sprintf("time-ratio/%d", accounts))
		}
	}
}

// BenchmarkRoleProfiles reports how much faster 60 profiles with a role are searched
// together than one after another, with a delay on every call. It must be at least 8.
func BenchmarkRoleProfiles(b *testing.B) {
	const profiles = 60
	for b.Loop() {
		together, apart := rolesUser(b, profiles), rolesUser(b, profiles)
		together.Break(fakecloud.Any, fakecloud.Delay(300*time.Millisecond))
		apart.Break(fakecloud.Any, fakecloud.Delay(300*time.Millisecond))
		var inSeries float64
		for i := range profiles {
			inSeries += timeSearch(apart, fmt.Sprint("add eks --all --region eu-west-1 --profile team", i), i+1)
		}
		seconds := timeSearch(together, searchProfiles, profiles)
		b.ReportMetric(seconds, "s/60")
		b.ReportMetric(inSeries/seconds, "speed-up")
	}
}

// BenchmarkSync reports the time of a sync of 36 clusters, with a rule for 12 of them,
// over that of the same add --all. It must be at most 1.1.
func BenchmarkSync(b *testing.B) {
	for b.Loop() {
		seconds, _ := addAll(b, 12)
		u := slowUser(b, 12)
		file := u.Write("clusters.yaml", "name: acme\neks: {sso-session: acme, region: ["+strings.Join(benchRegions, ", ")+"]}\n"+
			"clusters: {region: eu-west-1, bastion: jump.example.com}\n")
		b.ReportMetric(timeSearch(u, "sync "+file, 36)/seconds, "time-ratio")
	}
}
