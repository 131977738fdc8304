package setup

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The cluster info, CA included, reaches the plugin in one variable, and Linux
// allows that 128 KiB.
const maxCASize = 64 << 10

// A Query says which clusters to look up, and how their entries should sign in.
type Query struct {
	// Invocation holds the identity, and the cache's and tunnel's flags. Its
	// Server replaces the cluster's own, and its ProxyURL need not be a tunnel's.
	Invocation execentry.Invocation

	Name             string
	All              bool
	Alias, UserAlias string // for the context and the user
	CAFile           string // with a Server, there is nothing left to look up
	Command          string

	Finder cloud.Finder
}

// Found is the result of a look-up.
type Found struct {
	Entries []Entry

	// Identity says whose credentials the entries use, for people to read.
	Identity string
}

// LookUp asks the cloud for the clusters, and pins the identity that it asked as.
// With All, it may return both entries and the error of a cluster that is missing.
func LookUp(ctx context.Context, q Query, host plugin.Host) (Found, error) {
	if err := q.validate(); err != nil {
		return Found{}, err
	}
	ca, err := readCA(q.CAFile)
	if err != nil {
		return Found{}, err
	}
	result, err := q.Finder.Find(ctx, cloud.Query{
		Request: plugin.Open(q.Invocation, host).Request(),
		Name:    q.Name,
		All:     q.All,
		Offline: q.Invocation.Common.Tunnel.Server != "" && q.CAFile != "",
	})
	found := Found{Identity: result.Identity}
	for _, cluster := range result.Clusters {
		e := q.entry(cluster, ca, host.Env)
		found.Entries = append(found.Entries, e)
		if e.ProxyURL != "" {
			if err := tunnel.Validate(tunnel.Options(e.tunnel())); err != nil {
				return Found{}, err
			}
		}
	}
	if len(found.Entries) == 0 && err == nil {
		err = token.ErrConfig.Errorf("found no clusters, as %s", found.Identity).WithRemedy("check the identity, and the region or project")
	}
	return found, err
}

func (q Query) validate() error {
	flags := q.Invocation.Common.Tunnel
	switch {
	case q.All == (q.Name != ""):
		return token.ErrConfig.Errorf("exactly one of --name and --all is needed").WithRemedy("give --name NAME, or --all")
	case q.All && q.Alias+q.UserAlias+q.CAFile+flags.Server != "":
		return token.ErrConfig.Errorf("--alias, --user-alias, --server and --certificate-authority are for one cluster, not --all").
			WithRemedy("add that cluster on its own, with --name")
	case q.All && flags.Bastion != "" && flags.ProxyURL != "":
		return token.ErrConfig.Errorf("each cluster needs a port of its own").WithRemedy("leave out --proxy-url, and free ones are chosen")
	case flags.Server != "" && !isURL(flags.Server, "https"):
		return token.ErrConfig.Errorf("--server is not an https URL, and client-go sends credentials to no other").
			WithRemedy("write it as https://HOST[:PORT]")
	case strings.Contains(flags.Server, "@"):
		return token.ErrConfig.Errorf("--server holds a user name or password").WithRemedy("write it as https://HOST[:PORT]")
	case flags.ProxyURL != "" && !isURL(flags.ProxyURL, "http", "https", "socks5"):
		return token.ErrConfig.Errorf("--proxy-url is not an http, https or socks5 URL").WithRemedy("write it as http://HOST:PORT")
	}
	return nil
}

func isURL(text string, schemes ...string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme)
}

// entry applies the flags that are the same for every cloud.
func (q Query) entry(cluster cloud.Cluster, ca []byte, env environ.Env) Entry {
	e := Entry{Cluster: cluster.Name, Server: cluster.Server, CAData: cluster.CAData, Invocation: cluster.Invocation}
	e.Context, e.User, e.Command = cmp.Or(q.Alias, e.Cluster), cmp.Or(q.UserAlias, e.Cluster), q.Command
	if ca != nil {
		e.CAData = ca
	}
	common := &e.Invocation.Common
	flags := &common.Tunnel
	e.Server, e.ProxyURL = cmp.Or(flags.Server, e.Server), flags.ProxyURL
	flags.Server, flags.ProxyURL = "", ""
	common.Verbose = false // that was for this run

	// kubectl runs in any directory.
	for _, path := range []*string{&common.CacheDir, &flags.SSHKey, &flags.SSHKnownHosts} {
		*path = env.Abs(*path)
	}
	if flags.SSHConfig != "none" {
		flags.SSHConfig = env.Abs(flags.SSHConfig)
	}
	return e
}

// readCA returns only the certificates of a file, never a key that shares it.
func readCA(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, maxCASize)
	if err != nil {
		return nil, err
	}
	var ca []byte
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			ca = append(ca, pem.EncodeToMemory(block)...)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return nil, token.ErrConfig.Errorf("%s holds no PEM certificate", path).
			WithRemedy("give the cluster's CA; if you have it in base64, decode it first")
	}
	return ca, nil
}
