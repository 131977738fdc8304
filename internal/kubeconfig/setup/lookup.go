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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The cluster info, CA included, reaches the plugin in one variable, and Linux
// allows that 128 KiB.
const maxCASize = 64 << 10

// A Query says which clusters to look up, and how their entries should sign in.
type Query struct {
	cloud.Query // of its Options, only Common is needed
	Cloud       *cloud.Cloud
	Finder      cloud.Finder

	// Settings are the cache's and tunnel's flags for the entries. Their
	// Server replaces the cluster's own, and their ProxyURL need not be a tunnel's.
	Settings         execentry.Common
	Alias, UserAlias string // templates for the names of the context and the user
	CAFile           string // with a Server, there is nothing left to look up
	Command          Command
	Typed            Flags
	Replace          bool // existing contexts start from nothing

	// Before is the kubeconfig as it was before the look-up. It may be nil.
	Before *clientcmdapi.Config
}

// Found is the result of a look-up.
type Found struct {
	cloud.Found
	Entries []Entry

	before map[string]*clientcmdapi.Context
	files  *safefile.Memo // as the look-up read them

	// These are a team file's.
	scopes      []scope
	unusedRules []item // wholly or in part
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
func (q Query) LookUp(ctx context.Context, host plugin.Host) (Found, error) {
	if err := q.validate(); err != nil {
		return Found{}, err
	}
	ca, err := readCA(q.CAFile)
	if err != nil {
		return Found{}, err
	}
	flags := q.Settings.Tunnel
	q.Offline = flags.Server != "" && ca != nil

	own := q.ownContext(ctx, host)
	result, err := q.find(ctx, own.inv, host)
	if err == nil && own.Context != "" && own.Context != q.Alias && own.Cluster != result.Clusters[0].Name {
		result, err = q.find(ctx, cloud.Invocation{}, host) // that context was another cluster's after all
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Found{}, err
	}
	if _, err := os.Stat(host.Env.Abs(flags.SSHKey)); errors.Is(err, os.ErrNotExist) && flags.SSHKey != "" && !tunnel.IsSSM(flags.Bastion) {
		// The entry may be for another machine. The path is left out, as it could be a key's text.
		host.Logger.WarnContext(ctx, "the file in --ssh-key does not exist")
	}

	found := Found{Found: result, files: host.Files, before: orZero(q.Before).Contexts}
	for _, cluster := range result.Clusters {
		e, err := q.entry(cluster, ca, host.Env)
		if err != nil {
			return Found{}, err
		}
		found.Entries = append(found.Entries, e)
	}
	return found, nil
}

// find asks as own, or if that is zero as the flags and the shell say.
func (q Query) find(ctx context.Context, own cloud.Invocation, host plugin.Host) (cloud.Found, error) {
	host.Env = host.Env.With(own.Env...)
	q.Options = plugin.Open(cloud.Invocation{Common: q.Common}, host).Options()
	q.As = own.Config
	q.WithLogin = func(identity cloud.Config, try func() error) error {
		return plugin.Open(cloud.Invocation{Config: identity, Common: q.Common}, host).WithLogin(ctx, try)
	}
	return q.Finder(ctx, q.Query)
}

// ownContext returns the existing context that a query by name is for, with any typed
// identity merged onto it. It returns the zero value if there is doubt.
func (q Query) ownContext(ctx context.Context, host plugin.Host) Entry {
	if q.All || q.Replace || q.Before == nil {
		return Entry{}
	}
	p := newPlan(q.Before, nil, host.Env)
	p.opts.Files = host.Files
	identity := q.Typed.only(q.Cloud.Rules.Identity()...)
	name := q.Alias
	if name == "" {
		name = q.contextOfCluster(ctx, p, host, len(identity) > 0)
	}
	e := p.asWritten(name)
	if p.Contexts[name] == nil || e.inv.CloudName() != q.Cloud.Name {
		return Entry{}
	}
	var err error
	e.inv, err = merge(e.inv, identity, nil, p.opts)
	if err != nil { // the look-up may complete the flags, and otherwise reports it
		return Entry{}
	}
	return e
}

// contextOfCluster returns a context of the only cluster that the query can mean, or "".
func (q Query) contextOfCluster(ctx context.Context, p *plan, host plugin.Host, identityTyped bool) string {
	// This guess is not written, so it needs no principal, and no network.
	q.Offline = true
	q.Login = execentry.LoginNever
	host.Logger = slog.New(slog.DiscardHandler)
	host.Env = host.Env.With(environ.Principal + "=" + environ.AnyPrincipal)
	var guess cloud.AliasFields
	if found, err := q.find(ctx, cloud.Invocation{}, host); err == nil {
		guess = found.Clusters[0].Alias
	} else if identityTyped {
		return ""
	}
	// A short name is not enough if the shell's credentials may be another account's.
	accountInDoubt := guess.Account == "" && host.Env.Get(q.Cloud.Rules.AccountVariables...) != ""

	var matches []string
	for cluster, refs := range p.byCluster {
		if cluster != q.Name && (accountInDoubt || !mayBeNamed(cluster, cmp.Or(guess.Name, q.Name), guess.Account, guess.Region)) {
			continue
		}
		switch {
		case identityTyped && p.context(cluster).Cluster == cluster:
			matches = append(matches, cluster)
		case identityTyped: // it is only for the context with the default name
		case p.context(p.CurrentContext).Cluster == cluster:
			matches = append(matches, p.CurrentContext)
		default:
			matches = append(matches, refs[0].context)
		}
	}
	if len(matches) != 1 {
		return ""
	}
	return matches[0]
}

// mayBeNamed reports whether a cluster's full name has these parts. An empty place matches any.
func mayBeNamed(cluster, name, account, region string) bool {
	place, ok := strings.CutSuffix(cluster, name)
	parts := append(nameParts(place), "")
	return ok && strings.TrimRight(place, "/_") != place && slices.Contains(parts, account) && slices.Contains(parts, region)
}

func (q Query) validate() error {
	flags := q.Settings.Tunnel
	switch {
	case q.All == (q.Name != ""):
		return token.ErrConfig.Errorf("exactly one of --name and --all is needed").WithRemedy("give --name NAME, or --all")
	case !q.All && len(q.Exclude) > 0:
		return token.ErrConfig.Errorf("--exclude is only for --all").WithRemedy("leave it out, or give --all in place of the cluster's name")
	case q.All && q.Alias != "" && !strings.Contains(q.Alias, "{{"):
		return token.ErrConfig.Errorf("the alias %q can name only one cluster", q.Alias).
			WithRemedy("for a search, give a template such as '{{.Name}}-{{.Account}}'")
	case q.All && q.CAFile+flags.Server != "":
		return token.ErrConfig.Errorf("--server and --certificate-authority are for one cluster, not --all").
			WithRemedy("add that cluster on its own, with --name")
	case q.All && flags.Bastion != "" && flags.ProxyURL != "":
		return token.ErrConfig.Errorf("each cluster needs a port of its own").WithRemedy("leave out --proxy-url, and free ones are chosen")
	case flags.Server != "" && !httpx.HasScheme(flags.Server, "https"):
		return token.ErrConfig.Errorf("--server is not an https URL, and client-go sends credentials to no other").
			WithRemedy("write it as https://HOST[:PORT]")
	case strings.Contains(flags.Server, "@"):
		return token.ErrConfig.Errorf("--server holds a user name or password").WithRemedy("write it as https://HOST[:PORT]")
	}
	return cmp.Or(httpx.CheckProxyURL(flags.ProxyURL), checkAlias(q.Alias), checkAlias(q.UserAlias))
}

// entry applies the flags that are the same for every cloud.
func (q Query) entry(cluster cloud.Cluster, ca []byte, env environ.Env) (Entry, error) {
	alias, aliasErr := expandAlias(q.Alias, cluster.Alias)
	userAlias, userErr := expandAlias(q.UserAlias, cluster.Alias)
	if err := cmp.Or(aliasErr, userErr); err != nil {
		return Entry{}, err
	}
	settings, flags := q.Settings, q.Settings.Tunnel
	settings.Tunnel.Server, settings.Tunnel.ProxyURL = "", ""
	settings.Verbose = false // that was for this run
	cluster.EndpointNamed = cluster.EndpointNamed || q.Typed.has("server") || ca != nil
	e := Entry{
		Cluster:  cluster.Name,
		Context:  cmp.Or(alias, cluster.Name),
		User:     cmp.Or(userAlias, alias, cluster.Name),
		address:  address{Server: cluster.Server, caData: cluster.CAData},
		proxyURL: flags.ProxyURL,
		inv:      withAbsolutePaths(cloud.Invocation{Config: cluster.Config, Common: settings, Env: cluster.Env}, env),
		request:  request{typed: q.Typed, command: q.Command, named: !q.All, userNamed: userAlias != "", setsIdentity: !q.All, replace: q.Replace},
		found:    cluster,
	}
	if flags.Server != "" {
		e.useServer(flags.Server)
	}
	if ca != nil {
		e.caData = ca
	}
	if e.proxyURL == "" { // a port is yet to be chosen
		return e, nil
	}
	return e, tunnel.Validate(e.tunnel())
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
	parts := strings.Split(template, "{{")
	name := parts[0]
	for _, part := range parts[1:] {
		field, literal, closed := strings.Cut(part, "}}")
		value, known := values[strings.TrimSpace(field)]
		switch {
		case !closed || !known:
			return "", token.ErrConfig.Errorf("the alias has %q, which is not a field", "{{"+field).
				WithRemedy("use any of {{%s}}", strings.Join(sortedKeys(values), "}}, {{"))
		case value == "":
			return "", token.ErrConfig.Errorf("the alias has {{%s}}, which the cluster %s lacks", field, f.Name).
				WithRemedy("leave that field out")
		}
		name += value + literal
	}
	return name, nil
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
		if other, ok := byUser[e.User]; ok && !slices.Equal(e.args(), other.args()) {
			return token.ErrConfig.Errorf("two users would be named %q: %s and %s", e.User, other.describe(), e.describe()).WithRemedy(remedy, "--user-alias")
		}
		byContext[e.Context], byUser[e.User] = e, e
	}
	return nil
}

func (e Entry) describe() string {
	return strings.TrimSuffix(e.Cluster+" ("+e.identity()+") from "+e.where, " from ")
}

// endpoints returns all that the cloud reports for the cluster.
func (e Entry) endpoints() []cloud.Endpoint {
	return append([]cloud.Endpoint{e.found.Endpoint}, e.found.Alternatives...)
}

// endpointLike returns the first endpoint whose host has the same trait as host.
func (e Entry) endpointLike(host string, trait func(host string) string) (cloud.Endpoint, bool) {
	for _, endpoint := range e.endpoints() {
		if trait(hostOf(endpoint.Server)) == trait(host) {
			return endpoint, true
		}
	}
	return cloud.Endpoint{}, false
}

// useServer takes the user's address for the cluster. Unless the cloud reports
// it too, it is a forwarded port or the like, which the certificate does not name.
func (e *Entry) useServer(server string) {
	if same, ok := e.endpointLike(hostOf(server), strings.ToLower); ok {
		e.caData = same.CAData
	} else {
		e.tlsName = hostOf(e.Server)
	}
	e.Server = server
}

// isAt reports whether a cluster that has another name in the kubeconfig is e's.
func (e Entry) isAt(cluster *clientcmdapi.Cluster) bool {
	host := hostOf(cluster.Server)
	same, ok := e.endpointLike(host, strings.ToLower)
	// Clusters in different networks can have the same private address.
	return ok && host != "" && (net.ParseIP(host) == nil || bytes.Equal(same.CAData, cluster.CertificateAuthorityData))
}

// keepEndpoint chooses the kind of endpoint that the cluster has in the kubeconfig.
func (e *Entry) keepEndpoint(cluster *clientcmdapi.Cluster) {
	host := cmp.Or(cluster.TLSServerName, hostOf(cluster.Server))
	same, hasSame := e.endpointLike(host, strings.ToLower)
	alike, hasAlike := e.endpointLike(host, kindOf)
	switch {
	case hasSame: // the server may have a port of the user's
		e.address = address{cluster.Server, same.CAData, cluster.TLSServerName, false}
	case !hasAlike || cluster.InsecureSkipTLSVerify: // as people set for a host that forwards to the cluster
		e.address = addressOf(cluster)
	case cluster.TLSServerName != "":
		e.address = address{cluster.Server, alike.CAData, hostOf(alike.Server), false}
	default:
		e.Server, e.caData = alike.Server, alike.CAData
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

func hostOf(server string) string { return strings.ToLower(urlOf(server).Hostname()) }

// urlOf returns an empty URL for a server that is not one.
func urlOf(server string) *url.URL {
	u, _ := url.Parse(server)
	return orZero(u)
}
