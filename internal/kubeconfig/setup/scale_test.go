package setup

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// manyContexts is what aws eks update-kubeconfig writes for n clusters.
func manyContexts(n int) string {
	var clusters, contexts, users strings.Builder
	for i := range n {
		name := fmt.Sprintf("arn:aws:eks:eu-west-1:111122223333:cluster/c%05d", i)
		fmt.Fprintf(&clusters, "- cluster:\n    certificate-authority-data: %s\n    server: https://c%d.example.com\n  name: %s\n", strings.Repeat("LS0t", 370), i, name)
		fmt.Fprintf(&contexts, "- context:\n    cluster: %[1]s\n    user: %[1]s\n  name: %[1]s\n", name)
		fmt.Fprintf(&users, "- name: %s\n  user:\n    exec:\n      apiVersion: %s\n      args:\n      - eks\n      - get-token\n      - --cluster-name\n      - c%05d\n      command: aws\n", name, execcred.V1beta1, i)
	}
	return "clusters:\n" + clusters.String() + "contexts:\n" + contexts.String() + "users:\n" + users.String()
}

type cost struct{ seconds, bytes, allocations float64 }

func costOfConverting(t testing.TB, text string, users int) cost {
	e := editorOf(t, text)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	report := convert(t, e)
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	if len(report.Changed) != users {
		t.Fatalf("%d of %d users were converted", len(report.Changed), users)
	}
	return cost{elapsed.Seconds(), float64(after.TotalAlloc - before.TotalAlloc), float64(after.Mallocs - before.Mallocs)}
}

var scaledLayouts = []string{"as it is", "JSON on one line"}

func TestAllocationsGrowLinearly(t *testing.T) {
	for _, layout := range scaledLayouts {
		small := costOfConverting(t, savedAs[layout](t, manyContexts(50)), 50)
		large := costOfConverting(t, savedAs[layout](t, manyContexts(500)), 500)
		if bytes, allocations := large.bytes/small.bytes, large.allocations/small.allocations; bytes > 14 || allocations > 11 {
			t.Errorf("%s: 10 times the contexts took %.1f times the bytes in %.1f times the allocations", layout, bytes, allocations)
		}
	}
}

// BenchmarkConvert reports the cost of 5,000 contexts over that of 500. Linear is 10.
func BenchmarkConvert(b *testing.B) {
	for _, layout := range scaledLayouts {
		b.Run(layout, func(b *testing.B) {
			smallText, largeText := savedAs[layout](b, manyContexts(500)), savedAs[layout](b, manyContexts(5000))
			var small, large cost
			for b.Loop() {
				small.add(costOfConverting(b, smallText, 500))
				large.add(costOfConverting(b, largeText, 5000))
			}
			b.ReportMetric(large.seconds/small.seconds, "time-ratio")
			b.ReportMetric(large.bytes/small.bytes, "bytes-ratio")
			b.ReportMetric(large.allocations/small.allocations, "allocs-ratio")
		})
	}
}

// BenchmarkRemove reports the time to remove 90% of 4,000 contexts over that for 400.
// Linear is 10, and the limit is 12.
func BenchmarkRemove(b *testing.B) {
	seconds := func(n int) float64 {
		e, names := editorOf(b, manyContexts(n)), make([]string, n*9/10)
		for i := range names {
			names[i] = fmt.Sprintf("arn:aws:eks:eu-west-1:111122223333:cluster/c%05d", n-1-i)
		}
		runtime.GC()
		start := time.Now()
		if report, err := Remove(b.Context(), e, names); err != nil || len(report.Users) != len(names) {
			b.Fatalf("%d of %d users were removed: %v", len(report.Users), len(names), err)
		}
		return time.Since(start).Seconds()
	}
	var small, large float64
	for b.Loop() {
		small, large = small+seconds(400), large+seconds(4000)
	}
	b.ReportMetric(large/small, "time-ratio")
}

func (c *cost) add(other cost) {
	*c = cost{c.seconds + other.seconds, c.bytes + other.bytes, c.allocations + other.allocations}
}
