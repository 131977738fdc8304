// Package sshlab puts a cluster of package lab behind a real OpenSSH server.
//
//	cluster := sshlab.StartPrivateCluster(t, l, lab.ClusterOptions{Name: "prod"})
//	bastion := sshlab.Start(t, sshlab.Options{})
//	exec := lab.Exec(append([]string{"eks", "--cluster-name", "prod"}, bastion.Flags()...)...)
//	user.WriteKubeconfig(cluster.TunnelKubeconfig(exec, sshlab.ProxyURL()))
//
// Only bastions can resolve [PrivateHost], so a client that goes around the
// tunnel fails.
package sshlab

import (
	"fmt"
	"net"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// PrivateHost is 127.0.0.1 to a [Bastion], and unknown to everyone else.
const PrivateHost = "api.private.test"

// OtherHost is the same, but is in no cluster's certificate.
const OtherHost = "other.private.test"

// A PrivateCluster is a cluster that clients know by [PrivateHost]. Its Server,
// Address and Admin still lead straight to it, for the test's own use.
type PrivateCluster struct {
	*lab.Cluster

	PrivateAddress string // host and port
	PrivateServer  string // https URL
}

// StartPrivateCluster is [lab.Lab.StartCluster] with a certificate for [PrivateHost].
func StartPrivateCluster(t testing.TB, l *lab.Lab, options lab.ClusterOptions) *PrivateCluster {
	t.Helper()
	options.ExtraNames = append(options.ExtraNames, PrivateHost)
	c := &PrivateCluster{Cluster: l.StartCluster(t, options)}
	_, port, err := net.SplitHostPort(c.Address)
	check.NoError(t, err)
	c.PrivateAddress = net.JoinHostPort(PrivateHost, port)
	c.PrivateServer = "https://" + c.PrivateAddress
	return c
}

// TunnelKubeconfig is [lab.Cluster.Kubeconfig] with a tunnel.
func (c *PrivateCluster) TunnelKubeconfig(exec *clientcmdapi.ExecConfig, proxyURL string) *clientcmdapi.Config {
	exec.ProvideClusterInfo = true
	config := c.Kubeconfig(exec)
	config.Clusters[c.Name].Server, config.Clusters[c.Name].ProxyURL = c.PrivateServer, proxyURL
	return config
}

// ProxyURL returns a free proxy URL for a new tunnel.
func ProxyURL() string { return fmt.Sprintf("http://127.0.0.1:%d", lab.FreePort()) }
