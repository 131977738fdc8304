//go:build unix

package awsconfig

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// An update of the SDK shows when the list has fallen behind.
func TestEveryRegionThatTheSDKKnowsForEKSIsListed(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/aws-sdk-go-v2/service/eks").Output()
	check.NoError(t, err)
	source := check.ReadFile(t, filepath.Join(strings.TrimSpace(string(dir)), "internal/endpoints/endpoints.go"))
	matches := regexp.MustCompile(`Region: +"([a-z0-9-]+)"`).FindAllStringSubmatch(source, -1)
	if len(matches) == 0 {
		t.Fatal("found no region in the SDK")
	}
	for _, match := range matches {
		region := strings.TrimPrefix(match[1], "fips-")
		if name, regions := PartitionOf(region); name != "" && !slices.Contains(regions, region) {
			t.Errorf("%s is missing from the partition %s", region, name)
		}
	}
}
