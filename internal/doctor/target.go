package doctor

import (
	"net/url"
	"slices"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxCAFile = 8 << 20

// A target is the API server, and how a client gets to it. It has no
// credentials, and no Host while the server is unknown.
type target struct {
	rest.Config
	proxy     *url.URL
	entryName string // the cluster's name in the kubeconfig
	namespace string
}

func targetOf(cluster *clientcmdapi.Cluster) (target, error) {
	var t target
	t.CAData, t.ServerName, t.Insecure = cluster.CertificateAuthorityData, cluster.TLSServerName, cluster.InsecureSkipTLSVerify
	if err := t.setServer(cluster.Server); err != nil {
		return t, err
	}
	return t, t.setRoute(cluster.ProxyURL, cluster.CertificateAuthority)
}

// override applies those of the user's flags that are set.
func (t *target) override(flags execentry.Tunnel, caFile string) error {
	if flags.Server != "" {
		if err := t.setServer(flags.Server); err != nil {
			return err
		}
	}
	return t.setRoute(flags.ProxyURL, caFile)
}

func (t *target) setServer(server string) error {
	if _, err := connectproxy.Target(server); err != nil {
		return token.ErrConfig.Errorf("%w, and clients use a plugin only over https", err)
	}
	t.Host = server
	return nil
}

func (t *target) setRoute(proxyURL, caFile string) (err error) {
	if proxyURL != "" {
		t.proxy, err = url.Parse(proxyURL) // its error would quote any password
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, t.proxy.Scheme) {
			return token.ErrConfig.Errorf("the proxy URL is not valid").
				WithRemedy("write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")
		}
	}
	if caFile != "" {
		t.CAData, err = safefile.Read(caFile, maxCAFile)
	}
	return err
}

func (t *target) impersonate(user *clientcmdapi.AuthInfo) {
	t.Impersonate = rest.ImpersonationConfig{
		UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
	}
}

func (t *target) proxyURL() string {
	if t.proxy == nil {
		return ""
	}
	return t.proxy.String()
}

// address returns the server's host and port.
func (t *target) address() string { return cloud.Address(t.Host) }
