package setup

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// AddAll adds the clusters that have no context yet. For the others it refreshes
// what the cloud reports, and applies the cache's and tunnel's flags if any were
// given; it never changes who they sign in as. With prune, it removes the
// contexts that are gone.
func AddAll(ctx context.Context, e kubeconfig.Editor, found Found, prune bool, choose PortChooser) (Addition, error) {
	var report Addition
	written, err := e.Edit(ctx, func(files []*kubeconfig.File) error {
		p := newPlan(files)
		report = Addition{Gone: p.gone(found.Listings)}
		for _, entry := range found.Entries {
			entries, err := p.fit(entry)
			if err != nil {
				return err
			}
			report.Entries = append(report.Entries, entries...)
		}
		if err := p.addEntries(report.Entries, choose); err != nil {
			return err
		}
		if prune {
			p.remove(report.Gone, report.Entries)
		}
		return p.applyAndReport(&report)
	})
	report.Files = written
	return report, err
}

// gone returns our contexts whose cluster is missing from a listing that covers it.
func (x existing) gone(listings []cloud.Listing) []string {
	names := []string{}
	for cluster, refs := range x.byCluster {
		covers := func(l cloud.Listing) bool { return strings.HasPrefix(cluster, l.Prefix) }
		has := func(l cloud.Listing) bool { return covers(l) && slices.Contains(l.Clusters, cluster) }
		if !slices.ContainsFunc(listings, covers) || slices.ContainsFunc(listings, has) {
			continue
		}
		for _, ref := range refs {
			if user := x.user(ref.user); runsUs(user.Exec) && !hasOwnCredentials(user) {
				names = append(names, ref.context)
			}
		}
	}
	slices.Sort(names)
	return names
}

// fit returns the contexts that found's cluster already has, refreshed, or else found.
func (x existing) fit(found Entry) ([]Entry, error) {
	if cluster := x.Clusters[found.Cluster]; cluster != nil && !found.endpointNamed {
		found.keepRoute(cluster)
	}
	var entries []Entry
	for _, ref := range x.byCluster[found.Cluster] {
		// kubectl renames a context, but neither its cluster nor its user.
		if found.Context == found.Cluster || ref.context == found.Context || ref.user == found.User {
			e, err := x.refreshed(ref, found)
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	if len(entries) > 0 {
		return entries, nil
	}
	if other := x.Contexts[found.Context]; other != nil {
		return nil, token.ErrConfig.Errorf("the name %q for the cluster %q is taken by a context of the cluster %q", found.Context, found.Cluster, other.Cluster).
			WithRemedy("choose other names with --alias, or remove that context first")
	}
	if tunnel, ok := x.tunnelOf(found.Cluster); ok && !found.hasBastion() {
		tunnel.Server, tunnel.ProxyURL = "", ""
		found.Invocation.Common.Tunnel = tunnel
	}
	return []Entry{found}, nil
}

// keepRoute chooses the kind of endpoint that the cluster has in the kubeconfig.
func (e *Entry) keepRoute(cluster *clientcmdapi.Cluster) {
	host := cmp.Or(cluster.TLSServerName, hostOf(cluster.Server))
	i := slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return hostOf(endpoint.Server) == host })
	if i < 0 {
		i = slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return kindOf(hostOf(endpoint.Server)) == kindOf(host) })
	}
	switch {
	case i < 0:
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

// asWritten returns an existing context. Its Invocation is zero unless its user
// runs us, or a plugin that we replace, with no wrapper.
func (x existing) asWritten(ref contextRef) Entry {
	e := Entry{Cluster: ref.cluster, User: ref.user, Context: ref.context, refreshOnly: true}
	if user := x.user(ref.user); user.Exec != nil && !hasOwnCredentials(user) {
		if inv, err := translated(user, nil); err == nil {
			e.Command, e.Invocation = user.Exec.Command, inv
			e.Invocation.Env = slices.Concat(showableVariables(execentry.EntryEnv(nil, user.Exec)), inv.Env)
		}
	}
	return e
}

// refreshed returns an existing context with found's endpoint and settings.
func (x existing) refreshed(ref contextRef, found Entry) (Entry, error) {
	e := x.asWritten(ref)
	e.Server, e.CAData, e.TLSServerName, e.ownEndpoint = found.Server, found.CAData, found.TLSServerName, found.ownEndpoint
	e.newBastion = found.hasBastion()
	switch {
	case e.Invocation.Cloud == "" && e.newBastion:
		return Entry{}, token.ErrConfig.Errorf("the context %q does not run %s itself, so it cannot be given a bastion", ref.context, execentry.Self).
			WithRemedy("add its cluster by name, which replaces its user")
	case e.Invocation.Cloud == "":
		e.Note = "keeps its own way of signing in"
		return e, nil
	case !sameIdentity(x.user(ref.user), found.Invocation):
		e.Note = strings.TrimSpace("keeps its own identity " + describeIdentity(e.Invocation))
	}

	own, given := &e.Invocation.Common, found.Invocation.Common
	before := e.Invocation.Args()
	own.Cache, own.CacheDir, own.Timeout = cmp.Or(given.Cache, own.Cache), cmp.Or(given.CacheDir, own.CacheDir), cmp.Or(given.Timeout, own.Timeout)
	own.CacheOpaque, own.Login = own.CacheOpaque || given.CacheOpaque, cmp.Or(given.Login, own.Login)
	if e.newBastion {
		own.Tunnel = given.Tunnel
	}
	if !e.hasBastion() {
		e.ProxyURL = found.ProxyURL
	}
	chosen := found.command.FullPath == ""
	if chosen || !runsUs(x.user(ref.user).Exec) && !slices.Equal(before, e.Invocation.Args()) {
		e.Command = found.command.inPlaceOf(e.Command)
	}
	return e, nil
}

// refreshUser writes the command and arguments of an existing user, if they differ.
func (p *plan) refreshUser(e Entry) {
	if e.Invocation.Cloud == "" {
		return
	}
	exec := *p.user(e.User).Exec
	old, err := translated(p.user(e.User), nil)
	if err != nil || e.Command == exec.Command && slices.Equal(e.Args(), old.Args()) {
		return
	}
	exec.Command, exec.Args, exec.InstallHint = e.Command, e.Args(), installHint
	exec.Env = slices.Concat(exec.Env, newExec("", nil, old.Env).Env) // flags that we express as variables
	fields := slices.DeleteFunc(execFields(&exec), func(field yamledit.Field) bool {
		return !slices.Contains([]string{"command", "args", "env", "installHint"}, field.Key)
	})
	p.add(itemEdit{itemName: itemName{users, e.User}, fields: fields, exec: &exec})
}
