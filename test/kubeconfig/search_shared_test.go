package kubeconfig_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekscmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gkecmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// findInRun searches in this process, with no cache.
func findInRun(u *clitest.User, run *cloud.Run, provider *cloud.Cloud, flags string, want int) cloud.Found {
	u.T.Helper()
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	finder := provider.BindFinder(fs)
	check.NoError(u.T, fs.Parse(strings.Fields(flags)))
	found, err := finder(u.T.Context(), cloud.Query{
		Options: cloud.Options{Env: u.Env, Logger: slog.New(slog.DiscardHandler)}, All: true, Run: run,
		Progress:  func(string, int, int) {},
		WithLogin: func(_ cloud.Config, try func() error) error { return try() },
	})
	if err != nil || len(found.Clusters) != want {
		u.T.Fatalf("%s: got %d clusters, want %d; %v, %v", flags, len(found.Clusters), want, found.Skipped, err)
	}
	return found
}

func TestSearchesOfOneRunRepeatNoCall(t *testing.T) {
	t.Run("eks", func(t *testing.T) {
		t.Parallel()
		roles := []string{"Admin", "Reader"}
		u, _ := ssoUserOf(t, []fakecloud.SSOAccount{{ID: accountID(0), Roles: roles}, {ID: accountID(1), Roles: roles}, {ID: accountID(2), Roles: roles}}, "eu-west-1", "us-east-1")
		u.Break(fakecloud.EKSListClusters, fakecloud.Reset().In(fakecloud.SilentRegion))
		run := new(cloud.Run)
		findInRun(u, run, ekscmd.Cloud, "--sso-session acme --sso-role Reader --region all", 6)
		u.ResetCalls()
		findInRun(u, run, ekscmd.Cloud, "--sso-session acme --sso-role Reader --region all", 6)
		const role = "arn:aws:iam::111122223333:role/viewer"
		found := findInRun(u, run, ekscmd.Cloud, "--sso-session acme --sso-role Reader --region us-east-1 --role-arn "+role, 3)
		check.Contains(t, strings.Join(found.Clusters[0].Config.Args(), " "), role)
		u.WantCalls(fakecloud.Any, 0)

		// Another role may see other clusters, but the region is as dead for it.
		findInRun(u, run, ekscmd.Cloud, "--sso-session acme --sso-role Admin --region eu-west-1,"+fakecloud.SilentRegion, 3)
		for _, op := range []fakecloud.Op{fakecloud.SSOGetRoleCredentials, fakecloud.EKSListClusters, fakecloud.EKSDescribeCluster} {
			u.WantCalls(op, 3)
		}
		u.WantCalls(fakecloud.Any, 9)
	})
	t.Run("gke", func(t *testing.T) {
		u, run := projectsUser(t, 3), new(cloud.Run)
		u.Setenv("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE=" + u.CAFile)
		findInRun(u, run, gkecmd.Cloud, "--project all", 3)
		u.ResetCalls()
		findInRun(u, run, gkecmd.Cloud, "--project all", 3)
		findInRun(u, run, gkecmd.Cloud, "--project team1", 1)
		u.WantCalls(fakecloud.Any, 0)
	})
}
