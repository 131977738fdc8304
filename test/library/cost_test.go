package library_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Limits that the benchmarks enforce.
const (
	maxTimesOAuth2    = 3
	maxBytesPerTenant = 32_000
	maxGrowth         = 1.25 // of bytes per tenant, from 1,000 tenants to 10,000
)

func warmSource(t testing.TB) token.Source {
	src := gkeTenant(startCloud(t), nil, 0).cached(t, cache.NewMemory(0))
	_, err := src.Token(t.Context())
	check.NoError(t, err)
	return src
}

func TestCachedTokenDoesNotAllocate(t *testing.T) {
	src, ctx := warmSource(t), t.Context()
	if got := testing.AllocsPerRun(1000, func() { _, _ = src.Token(ctx) }); got != 0 {
		t.Errorf("a cached Token makes %v allocations", got)
	}
}

// BenchmarkCachedToken alternates between the two sources, so that a change in
// the machine's load affects both.
func BenchmarkCachedToken(b *testing.B) {
	const batch = 10_000
	src, ctx := warmSource(b), context.Background()
	fixed := &oauth2.Token{AccessToken: "made-up", Expiry: time.Now().Add(time.Hour)}
	reference := oauth2.ReuseTokenSource(fixed, oauth2.StaticTokenSource(fixed))

	var ours, theirs time.Duration
	b.ReportAllocs()
	for b.Loop() {
		start := time.Now()
		for range batch {
			if _, err := src.Token(ctx); err != nil {
				b.Fatal(err)
			}
		}
		middle := time.Now()
		for range batch {
			if _, err := reference.Token(); err != nil {
				b.Fatal(err)
			}
		}
		ours += middle.Sub(start)
		theirs += time.Since(middle)
	}

	calls, ratio := float64(b.N*batch), float64(ours)/float64(theirs)
	b.ReportMetric(float64(ours)/calls, "ns/op")
	b.ReportMetric(float64(theirs)/calls, "oauth2-ns/op")
	b.ReportMetric(ratio, "x-oauth2")
	if ratio > maxTimesOAuth2 {
		b.Errorf("a cached Token takes %.1f times as long as oauth2's", ratio)
	}
}

func BenchmarkMemoryPerTenant(b *testing.B) {
	for name, newTenant := range tenantMakers {
		b.Run(name, func(b *testing.B) {
			var few, many float64
			for b.Loop() {
				few, many = bytesPerTenant(b, newTenant, 1000), bytesPerTenant(b, newTenant, 10_000)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(few, "B/tenant@1000")
			b.ReportMetric(many, "B/tenant@10000")
			b.ReportMetric(many/few, "x-growth")
			if max(few, many) > maxBytesPerTenant || many/few > maxGrowth {
				b.Errorf("a tenant takes %.0f bytes among 1,000, and %.0f among 10,000", few, many)
			}
		})
	}
}

// bytesPerTenant measures what is freed when the tenants' sources, tokens and
// configurations become unreachable, which leaves out the fake cloud's own records.
func bytesPerTenant(b *testing.B, newTenant tenantMaker, tenants int) float64 {
	cloud, err := fakecloud.Start()
	check.NoError(b, err)
	defer cloud.Close()
	client := pooledClient()
	defer client.CloseIdleConnections()

	store := cache.NewMemory(tenants)
	configs := make([]*rest.Config, tenants)
	for n := range configs {
		src := newTenant(cloud, client, n).cached(b, store)
		_, err := src.Token(b.Context())
		check.NoError(b, err)
		configs[n] = restconfig.New(token.Cluster{Server: "https://api.example.com", CAData: slices.Clone(cloud.CAPEM)}, src)
	}
	with := liveHeap()
	runtime.KeepAlive(configs)
	return (with - liveHeap()) / float64(tenants)
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties each sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
