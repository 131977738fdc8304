package lab

import (
	"cmp"
	"crypto/rand"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// ClusterOptions says how to start a cluster. The zero value works.
type ClusterOptions struct {
	// Name is the name that EKS tokens must be signed for; "lab" by default.
	Name string

	// Partition is the AWS partition whose tokens are accepted; "aws" by default.
	Partition string

	// Address is the IP address and port to listen on; by default a free port
	// of 127.0.0.1.
	Address string

	// ExtraNames are more host names and IP addresses for the serving certificate.
	ExtraNames []string

	// ExtraFlags are added to kube-apiserver's.
	ExtraFlags []string
}

// A Cluster is a real etcd and kube-apiserver that accept both clouds' tokens,
// from the principals that its [Authenticator] has been told about.
type Cluster struct {
	*Authenticator

	Name       string
	Address    string // IP address and port
	Server     string // https URL
	CAData     []byte
	CAFile     string
	AdminToken string // a static token in system:masters
}

// StartCluster starts a cluster that lasts until the test ends. That takes
// seconds, so subtests should share one.
func (l *Lab) StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	dir := TempDir(t)
	c := &Cluster{
		Name:       cmp.Or(options.Name, "lab"),
		Address:    cmp.Or(options.Address, loopback(FreePort())),
		CAFile:     filepath.Join(dir, "serving.crt"),
		AdminToken: rand.Text(),
	}
	c.Server = "https://" + c.Address
	c.Authenticator = l.NewAuthenticator(t, c.Name, cmp.Or(options.Partition, "aws"))

	host, port, err := net.SplitHostPort(c.Address)
	check.NoError(t, err)
	var key []byte
	c.CAData, key = NewCertificate(t, append([]string{host}, options.ExtraNames...)...)
	writeFile(t, c.CAFile, string(c.CAData))
	keyFile := writeFile(t, filepath.Join(dir, "serving.key"), string(key))

	flags := []string{
		"--etcd-servers=" + startEtcd(t),
		"--watch-cache=false", // it needs progress reports, which this etcd is too old to send
		"--bind-address=" + host,
		"--secure-port=" + port,
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=" + c.CAFile,
		"--tls-private-key-file=" + keyFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
		"--disable-admission-plugins=ServiceAccount",
		"--authorization-mode=RBAC",
		"--token-auth-file=" + writeFile(t, filepath.Join(dir, "tokens.csv"), c.AdminToken+",admin,admin,"+Admins+"\n"),
		"--authentication-token-webhook-config-file=" + writeWebhookConfig(t, dir, c.webhook.URL),
		"--authentication-token-webhook-version=v1",
		"--authentication-token-webhook-cache-ttl=0s",
	}
	server := StartDaemon(t, Command(t, Tool(t, "kube-apiserver"), append(flags, options.ExtraFlags...)...))
	c.waitUntilReady(t, server)
	return c
}

// Admin returns a configuration that may do anything, and needs no cloud.
func (c *Cluster) Admin() *rest.Config {
	return &rest.Config{
		Host:            c.Server,
		BearerToken:     c.AdminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CAData},
	}
}

// Kubeconfig returns a kubeconfig for the cluster that signs in with exec, which
// may be nil. Its cluster, user and context are all called c.Name.
func (c *Cluster) Kubeconfig(exec *clientcmdapi.ExecConfig) *clientcmdapi.Config {
	config := clientcmdapi.NewConfig()
	config.Clusters[c.Name] = &clientcmdapi.Cluster{Server: c.Server, CertificateAuthorityData: c.CAData}
	config.AuthInfos[c.Name] = &clientcmdapi.AuthInfo{Exec: exec}
	config.Contexts[c.Name] = &clientcmdapi.Context{Cluster: c.Name, AuthInfo: c.Name}
	config.CurrentContext = c.Name
	return config
}

// AwaitRejection waits until a token that was revoked, here or in the cloud, gets
// 401. kube-apiserver trusts a token for ten seconds after accepting it, and no
// flag changes that. The 401 is left out of the reviews.
func (c *Cluster) AwaitRejection(t testing.TB, token string) {
	t.Helper()
	client := c.client(t, token)
	Eventually(t, "a 401", func() bool { return statusOf(client, c.Server+"/version") == http.StatusUnauthorized })
	c.forgetLastRejection(token)
}

func (c *Cluster) waitUntilReady(t testing.TB, server *Daemon) {
	t.Helper()
	client := c.client(t, c.AdminToken)
	server.WaitUntil(t, func() bool {
		return statusOf(client, c.Server+"/readyz") == http.StatusOK &&
			statusOf(client, c.Server+"/api/v1/namespaces/default") == http.StatusOK
	})
}

func (c *Cluster) client(t testing.TB, token string) *http.Client {
	t.Helper()
	config := c.Admin()
	config.BearerToken, config.Timeout = token, Timeout
	client, err := rest.HTTPClientFor(config)
	check.NoError(t, err)
	return client
}

// NewCertificate returns a PEM chain and key to serve the given host names and
// IP addresses with. The chain ends in a new CA, so clients can trust it as it is.
func NewCertificate(t testing.TB, names ...string) (chain, key []byte) {
	t.Helper()
	var addresses []net.IP
	var hosts []string
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			addresses = append(addresses, ip)
		} else {
			hosts = append(hosts, name)
		}
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(names[0], addresses, hosts)
	check.NoError(t, err)
	return chain, key
}

func startEtcd(t testing.TB) (url string) {
	t.Helper()
	url, peerURL := "http://"+loopback(FreePort()), "http://"+loopback(FreePort())
	etcd := StartDaemon(t, Command(t, Tool(t, "etcd"),
		"--data-dir="+TempDir(t),
		"--unsafe-no-fsync",
		"--listen-client-urls="+url,
		"--advertise-client-urls="+url,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	))
	client := &http.Client{Timeout: 10 * time.Second}
	etcd.WaitUntil(t, func() bool { return statusOf(client, url+"/health") == http.StatusOK })
	return url
}

func writeWebhookConfig(t testing.TB, dir, url string) string {
	t.Helper()
	webhook := Cluster{Name: "webhook", Server: url}
	path := filepath.Join(dir, "webhook.yaml")
	check.NoError(t, clientcmd.WriteToFile(*webhook.Kubeconfig(nil), path))
	return path
}

// statusOf returns 0 if the request fails.
func statusOf(client *http.Client, url string) int {
	response, err := client.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
