package plugin_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
)

func TestKeepsTheLastTenAndStaysSmall(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	for code := range 12 {
		if err := plugin.RecordFailure(dir, plugin.Failure{ExitCode: code, Cause: strings.Repeat("<\n", 1<<16)}); err != nil {
			t.Fatal(err)
		}
	}
	got := plugin.RecentFailures(dir)
	if len(got) != 10 || got[0].ExitCode != 2 || got[9].ExitCode != 11 || len(got[0].Cause) > 1100 {
		t.Fatalf("kept %d failures", len(got))
	}
}
