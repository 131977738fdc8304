// Package lab runs the real binary against real Kubernetes servers and clients,
// with a fake cloud behind them.
//
//	l := lab.New(t)
//	cluster := l.StartCluster(t, lab.ClusterOptions{Name: "prod"})
//	dev := l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")
//	cluster.Map(dev.ARN, lab.Admins)
//
//	user := l.NewUser(t, "kubectl")
//	user.Setenv(dev.Env()...)
//	user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec("eks", "--cluster-name", "prod")))
//	user.MustRun("kubectl", "get", "namespaces")
//
// Run tests with scripts/e2e.sh. It gives each test binary a network namespace
// with only loopback, so that no tool can reach a real cloud, and a process
// namespace, so that no server outlives it.
package lab

import (
	"net"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A Lab is a fake cloud, to which a test adds clusters and users. Labs share
// nothing, so tests that each have one can run in parallel.
type Lab struct {
	Cloud *fakecloud.Cloud
}

// New starts a lab that lasts until the test ends.
func New(t testing.TB) *Lab {
	t.Helper()
	requireIsolation(t)
	cloud, err := fakecloud.Start()
	check.NoError(t, err)
	t.Cleanup(cloud.Close)
	return &Lab{Cloud: cloud}
}

func requireIsolation(t testing.TB) {
	t.Helper()
	Root(t)
	interfaces, err := net.Interfaces()
	check.NoError(t, err)
	for _, device := range interfaces {
		// Some kernels put tunnel devices, which are down, in every namespace.
		if device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the network interface %s could reach a real cloud; run these tests with scripts/e2e.sh", device.Name)
		}
	}
}
