package setup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The cluster info, CA included, reaches the plugin in one variable, and Linux
// allows that 128 KiB.
const maxCASize = 64 << 10

// A Query says which clusters to look up, and how their entries should sign in.
type Query struct {
	// Invocation holds the cache's and tunnel's flags. Its
	// Server replaces the cluster's own, and its ProxyURL need not be a tunnel's.
	Invocation cloud.Invocation

	Name             string
	All              bool
	Exclude          cloud.Patterns
	Alias, UserAlias string // templates for the names of the context and the user
	CAFile           string // with a Server, there is nothing left to look up
	Command          Command
	Typed            Flags
	Replace          bool // existing contexts start from nothing

	// Before is the kubeconfig as it was before the look-up. It may be nil.
	Before *clientcmdapi.Config

	Cloud    cloud.Cloud
	Finder   cloud.Finder
	Progress func(step string, done, total int)

	run *cloud.Run // of a team file's searches
}

// Found is the result of a look-up.
type Found struct {
	Entries []Entry

	// Identity says whose credentials the entries use, for people to read.
	Identity string
	// Uncached says that the entries would be cached only with --cache-opaque.
	Uncached bool

	Listings        []cloud.Listing
	Skipped         []cloud.Skipped
	Unknown, Closed cloud.Patterns // as in [cloud.Found]

	before map[string]*clientcmdapi.Context
	scopes []scope // of a team file's searches
}

// Err returns the first failure among what was skipped.
func (f Found) Err() error {
	for _, skipped := range f.Skipped {
		// An expected denial is a failure too if everything was denied.
		if !skipped.Expected || len(f.Listings)+len(f.Entries) == 0 {
			return fmt.Errorf("%s: %w", skipped.What, skipped.Err)
		}
	}
	return nil
}

// LookUp asks the cloud for the clusters, and pins the identity that it asked as.
func LookUp(ctx context.Context, q Query, host plugin.Host) (Found, error) {
	found, err := q.lookUp(ctx, host)
	return found, cmp.Or(err, checkCollisions(found.Entries))
}

func (q Query) lookUp(ctx context.Context, host plugin.Host) (Found, error) {
	if err := q.validate(); err != nil {
		return Found{}, err
	}
	ca, err := readCA(q.CAFile)
	if err != nil {
		return Found{}, err
	}
	own, cluster := q.ownIdentity(ctx, host)
	result, err := q.find(ctx, own, host)
	if err == nil && own.Config != nil && result.Clusters[0].Name != cluster && q.Before.Contexts[q.Alias] == nil {
		result, err = q.find(ctx, cloud.Invocation{}, host) // that context was another cluster's after all
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Found{}, err
	}
	if q.lacksSSHKey(host.Env) {
		// The entry may be for another machine. The path is left out, as it could be a key's text.
		host.Logger.WarnContext(ctx, "the file in --ssh-key does not exist")
	}
	found := Found{Identity: result.Identity, Listings: result.Listings, Skipped: result.Skipped, Unknown: result.Unknown, Closed: result.Closed, before: orZero(q.Before).Contexts}
	for _, cluster := range result.Clusters {
		e, err := q.entry(cluster, ca, host.Env)
		if err == nil && e.ProxyURL != "" {
			err = tunnel.Validate(e.tunnel())
		}
		if err != nil {
			return Found{}, err
		}
		found.Entries = append(found.Entries, e)
		found.Uncached = found.Uncached || needsCacheOpaque(e.Invocation, host.Env.With(e.Invocation.Env...), host.Files)
	}
	return found, nil
}

// find asks as own, or if that is zero as the flags and the shell say.
func (q Query) find(ctx context.Context, own cloud.Invocation, host plugin.Host) (cloud.Found, error) {
	host.Env = host.Env.With(own.Env...)
	return q.Finder.Find(ctx, cloud.Query{
		Options:  plugin.Open(q.Invocation, host).Options(),
		As:       own.Config,
		Name:     q.Name,
		All:      q.All,
		Exclude:  q.Exclude,
		Progress: q.Progress,
		Run:      q.run,
		ForTeam:  q.run != nil,
		Offline:  q.Invocation.Common.Tunnel.Server != "" && q.CAFile != "",
		WithLogin: func(identity cloud.Config, try func() error) error {
			return plugin.Open(cloud.Invocation{Config: identity, Common: q.Invocation.Common}, host).WithLogin(ctx, try)
		},
	})
}

// ownIdentity returns the merged identity of the existing context that a query by name
// is for, and that context's cluster. It returns nothing if there is doubt.
func (q Query) ownIdentity(ctx context.Context, host plugin.Host) (_ cloud.Invocation, cluster string) {
	if q.All || q.Replace || q.Before == nil {
		return cloud.Invocation{}, ""
	}
	x := indexContexts(q.Before, host.Env)
	name := q.Alias
	if x.Contexts[name] == nil {
		name = q.contextOfCluster(ctx, x, host)
	}
	if name == "" {
		return cloud.Invocation{}, ""
	}
	e := x.asWritten(name)
	if e.Invocation.CloudName() != q.Cloud.Name() {
		return cloud.Invocation{}, ""
	}
	inv, err := merge(e.Invocation, q.Typed.only(q.Cloud.Rules().Identity()), nil, cloud.Options{Env: host.Env, Files: host.Files})
	if err != nil { // the look-up may complete the flags, and otherwise reports it
		return cloud.Invocation{}, ""
	}
	return inv, e.Cluster
}

// contextOfCluster returns a context of the only cluster that the query can mean, or "".
func (q Query) contextOfCluster(ctx context.Context, x existing, host plugin.Host) string {
	if q.Alias != "" {
		return ""
	}
	var where cloud.AliasFields
	// This guess is not written, so it needs no principal, and no network.
	host.Logger, host.Env = slog.New(slog.DiscardHandler), host.Env.With(environ.Principal+"="+environ.AnyPrincipal)
	offline := cloud.Query{Options: plugin.Open(q.Invocation, host).Options(), Name: q.Name, Offline: true}
	offline.WithLogin = func(_ cloud.Config, try func() error) error { return try() }
	if guess, err := q.Finder.Find(ctx, offline); err == nil {
		where = guess.Clusters[0].Alias
	} else if q.Typed.hasAny(q.Cloud.Rules().Identity()...) {
		return ""
	}
	// A short name is not enough if the shell's credentials may be another account's.
	inDoubt := where.Account == "" && host.Env.Get(q.Cloud.Rules().AccountVariables...) != ""
	var matches []contextRef
	for cluster, refs := range x.byCluster {
		rest, ok := strings.CutSuffix(cluster, cmp.Or(where.Name, q.Name))
		parts := append(strings.FieldsFunc(rest, func(r rune) bool { return r == ':' || r == '_' }), "")
		if cluster == q.Name || ok && !inDoubt && strings.TrimRight(rest, "/_") != rest && slices.Contains(parts, where.Account) && slices.Contains(parts, where.Region) {
			i := slices.IndexFunc(refs, func(ref contextRef) bool { return ref.context == cluster })
			if !q.Typed.hasAny(q.Cloud.Rules().Identity()...) {
				i = max(0, slices.IndexFunc(refs, func(ref contextRef) bool { return ref.context == x.CurrentContext }))
			}
			if i >= 0 {
				matches = append(matches, refs[i])
			}
		}
	}
	if len(matches) != 1 {
		return ""
	}
	return matches[0].context
}

func (q Query) validate() error {
	flags := q.Invocation.Common.Tunnel
	switch {
	case q.All == (q.Name != ""):
		return token.ErrConfig.Errorf("exactly one of --name and --all is needed").WithRemedy("give --name NAME, or --all")
	case !q.All && len(q.Exclude) > 0:
		return token.ErrConfig.Errorf("--exclude is only for --all").WithRemedy("leave it out, or give --all in place of the cluster's name")
	case q.All && q.Alias != "" && !strings.Contains(q.Alias, "{{"):
		return token.ErrConfig.Errorf("the alias %q can name only one cluster", q.Alias).
			WithRemedy("with --all, give a template such as '{{.Name}}-{{.Account}}'")
	case q.All && q.CAFile+flags.Server != "":
		return token.ErrConfig.Errorf("--server and --certificate-authority are for one cluster, not --all").
			WithRemedy("add that cluster on its own, with --name")
	case q.All && flags.Bastion != "" && flags.ProxyURL != "":
		return token.ErrConfig.Errorf("each cluster needs a port of its own").WithRemedy("leave out --proxy-url, and free ones are chosen")
	case flags.Server != "" && !isURL(flags.Server, "https"):
		return token.ErrConfig.Errorf("--server is not an https URL, and client-go sends credentials to no other").
			WithRemedy("write it as https://HOST[:PORT]")
	case strings.Contains(flags.Server, "@"):
		return token.ErrConfig.Errorf("--server holds a user name or password").WithRemedy("write it as https://HOST[:PORT]")
	case flags.ProxyURL != "" && !isURL(flags.ProxyURL, "http", "https", "socks5"):
		return errBadProxyURL()
	}
	return cmp.Or(checkAlias(q.Alias), checkAlias(q.UserAlias))
}

func (q Query) lacksSSHKey(env environ.Env) bool {
	flags := q.Invocation.Common.Tunnel
	if flags.SSHKey == "" || tunnel.IsSSM(flags.Bastion) {
		return false
	}
	_, err := os.Stat(env.Abs(flags.SSHKey))
	return errors.Is(err, os.ErrNotExist)
}

func errBadProxyURL() error {
	return token.ErrConfig.Errorf("--proxy-url is not an http, https or socks5 URL").WithRemedy("write it as http://HOST:PORT")
}

func isURL(text string, schemes ...string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme)
}

// entry applies the flags that are the same for every cloud.
func (q Query) entry(cluster cloud.Cluster, ca []byte, env environ.Env) (Entry, error) {
	alias, err := expandAlias(q.Alias, cluster.Alias)
	userAlias, userErr := expandAlias(q.UserAlias, cluster.Alias)
	e := Entry{
		Cluster: cluster.Name, Context: cmp.Or(alias, cluster.Name), User: cmp.Or(userAlias, alias, cluster.Name),
		Server: cluster.Server, CAData: cluster.CAData, Command: q.Command.Name, alias: cluster.Alias,
		Invocation: cloud.Invocation{Program: execentry.Self, Config: cluster.Config.WithAbsolutePaths(env), Common: q.Invocation.Common.WithAbsolutePaths(env), Env: cluster.Env},
		endpoints:  slices.Concat([]cloud.Endpoint{cluster.Endpoint}, cluster.Alternatives), endpointNamed: cluster.EndpointNamed || q.Typed.hasAny("server") || ca != nil,
		request: request{typed: q.Typed, command: q.Command, named: !q.All, userNamed: userAlias != "", setsIdentity: !q.All, replace: q.Replace},
	}
	common := &e.Invocation.Common
	flags := &common.Tunnel
	if flags.Server != "" {
		e.useServer(flags.Server)
	}
	if ca != nil {
		e.CAData = ca
	}
	e.ProxyURL, flags.Server, flags.ProxyURL = flags.ProxyURL, "", ""
	common.Verbose = false // that was for this run
	return e, cmp.Or(err, userErr)
}

// readCA returns only the certificates of a file, never a key that shares it.
func readCA(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	text, err := safefile.ReadText(path, maxCASize)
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

// expandAlias replaces each field such as {{.Name}} in template. The linker could
// drop no unused method if text/template ran here, and the binary would be far larger.
func expandAlias(template string, f cloud.AliasFields) (string, error) {
	values := map[string]string{
		".Name": f.Name, ".Account": f.Account, ".AccountName": cmp.Or(cloud.Hyphenate(f.AccountName), f.Account), ".Project": f.Account,
		".Region": f.Region, ".Location": f.Region, ".Profile": f.Profile, ".Role": f.Role,
	}
	var name strings.Builder
	for {
		literal, rest, opened := strings.Cut(template, "{{")
		if name.WriteString(literal); !opened {
			return name.String(), nil
		}
		field, rest, closed := strings.Cut(rest, "}}")
		value, known := values[strings.TrimSpace(field)]
		switch {
		case !closed || !known:
			return "", token.ErrConfig.Errorf("the alias has %q, which is not a field", "{{"+field).
				WithRemedy("use any of {{%s}}", strings.Join(slices.Sorted(maps.Keys(values)), "}}, {{"))
		case value == "":
			return "", token.ErrConfig.Errorf("the alias has {{%s}}, which the cluster %s lacks", field, f.Name).
				WithRemedy("leave that field out")
		}
		name.WriteString(value)
		template = rest
	}
}

// checkAlias finds a mistake in template before anything is looked up.
func checkAlias(template string) error {
	_, err := expandAlias(template, cloud.AliasFields{Name: "-", Account: "-", Region: "-", Profile: "-", Role: "-"})
	return err
}

// checkCollisions refuses two entries that would overwrite each other.
func checkCollisions(entries []Entry) error {
	const remedy = "make the names differ with %s, as in '{{.Name}}-{{.Account}}-{{.Region}}'; {{.Profile}} and {{.Role}} tell identities apart"
	byContext, byUser := map[string]Entry{}, map[string]Entry{}
	for _, e := range entries {
		if other, ok := byContext[e.Context]; ok {
			return token.ErrConfig.Errorf("two contexts would be named %q: %s and %s", e.Context, other.describe(), e.describe()).WithRemedy(remedy, "--alias")
		}
		if other, ok := byUser[e.User]; ok && !slices.Equal(e.Args(), other.Args()) {
			return token.ErrConfig.Errorf("two users would be named %q: %s and %s", e.User, other.describe(), e.describe()).WithRemedy(remedy, "--user-alias")
		}
		byContext[e.Context], byUser[e.User] = e, e
	}
	return nil
}

func (e Entry) describe() string {
	return strings.TrimSuffix(e.Cluster+" ("+describeIdentity(e.Invocation)+") from "+e.where, " from ")
}

// useServer takes the user's address for the cluster. Unless the cloud reports
// it too, it is a forwarded port or the like, which the certificate does not name.
func (e *Entry) useServer(server string) {
	e.Server, e.TLSServerName = server, hostOf(e.Server)
	for _, endpoint := range e.endpoints {
		if hostOf(endpoint.Server) == hostOf(server) {
			e.CAData, e.TLSServerName = endpoint.CAData, ""
		}
	}
}

// isAt reports whether a cluster that has another name in the kubeconfig is e's.
func (e Entry) isAt(cluster *clientcmdapi.Cluster) bool {
	return cluster != nil && slices.ContainsFunc(e.endpoints, func(endpoint cloud.Endpoint) bool {
		// Clusters in different networks can have the same private address.
		host := hostOf(endpoint.Server)
		return host == hostOf(cluster.Server) && (net.ParseIP(host) == nil || bytes.Equal(endpoint.CAData, cluster.CertificateAuthorityData))
	})
}

// keepEndpoint chooses the kind of endpoint that the cluster has in the kubeconfig.
func (e *Entry) keepEndpoint(cluster *clientcmdapi.Cluster) {
	host := cmp.Or(cluster.TLSServerName, hostOf(cluster.Server))
	i := slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return hostOf(endpoint.Server) == host })
	if i >= 0 { // the server may have a port of the user's
		e.Server, e.CAData, e.TLSServerName = cluster.Server, e.endpoints[i].CAData, cluster.TLSServerName
		return
	}
	i = slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return kindOf(hostOf(endpoint.Server)) == kindOf(host) })
	switch {
	case i < 0 || cluster.InsecureSkipTLSVerify: // as people set for a host that forwards to the cluster
		e.Server, e.CAData, e.TLSServerName, e.ownEndpoint = cluster.Server, cluster.CertificateAuthorityData, cluster.TLSServerName, true
	case cluster.TLSServerName != "":
		e.Server, e.CAData, e.TLSServerName = cluster.Server, e.endpoints[i].CAData, hostOf(e.endpoints[i].Server)
	default:
		e.Server, e.CAData = e.endpoints[i].Server, e.endpoints[i].CAData
	}
}

// kindOf returns what stays the same about an endpoint when a cluster is created
// again: its domain, or the kind of its IP address.
func kindOf(host string) string {
	switch ip := net.ParseIP(host); {
	case ip == nil:
		labels := strings.Split(host, ".")
		return strings.Join(labels[max(0, len(labels)-2):], ".")
	case ip.IsLoopback():
		return "loopback IP"
	case ip.IsPrivate():
		return "private IP"
	}
	return "public IP"
}

func hostOf(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}
