package eks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

// Key is on the path of every cache hit.
func BenchmarkKey(b *testing.B) {
	for _, profiles := range []int{1, 500} {
		b.Run(fmt.Sprint("profiles=", profiles), func(b *testing.B) {
			var config strings.Builder
			config.WriteString("[default]\naws_access_key_id = AKIDEXAMPLE\naws_secret_access_key = example\n")
			for i := range profiles {
				fmt.Fprintf(&config, "\n[profile team-%d]\nrole_arn = %s\nsource_profile = default\nregion = eu-west-1\n", i, roleARN("admin"))
			}
			path := filepath.Join(b.TempDir(), "config")
			check.NoError(b, os.WriteFile(path, []byte(config.String()), 0o600))
			src, err := eks.New(eks.Config{Cluster: "prod", Profile: "team-0", Env: []string{"AWS_CONFIG_FILE=" + path}})
			check.NoError(b, err)
			b.ReportAllocs()
			for b.Loop() {
				_, err = src.Key()
			}
			check.NoError(b, err)
		})
	}
}

// BenchmarkTenant reports what a source and its cached token keep alive.
func BenchmarkTenant(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var tenants []*cache.Source
	before := heap()
	for b.Loop() {
		keys := credentials.NewStaticCredentialsProvider(fmt.Sprint("AKID", len(tenants)), "example", "")
		src, err := eks.New(eks.Config{Cluster: "prod", Identity: eks.FromProvider(keys)})
		check.NoError(b, err)
		tenant := cache.New(src, cache.Options{})
		_, err = tenant.Token(b.Context())
		check.NoError(b, err)
		tenants = append(tenants, tenant)
	}
	b.ReportMetric((heap()-before)/float64(len(tenants)), "B/tenant")
	runtime.KeepAlive(tenants)
}
