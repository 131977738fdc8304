package setup

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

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
		report = Addition{Gone: p.gone(found)}
		for _, e := range found.Entries {
			entries, err := p.contextsFor(e)
			if err != nil {
				return err
			}
			report.Entries = append(report.Entries, entries...)
			if !entries[0].refreshOnly && p.hasDefaultContextLike(e) {
				report.Duplicates = append(report.Duplicates, e.Cluster)
			}
		}
		if err := p.checkNewBastions(report.Entries); err != nil {
			return err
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

// contextsFor returns the contexts that found's cluster already has, refreshed, or else found.
func (x existing) contextsFor(found Entry) ([]Entry, error) {
	if cluster := x.Clusters[found.Cluster]; cluster != nil && !found.endpointNamed {
		found.keepEndpoint(cluster)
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

// hasDefaultContextLike reports whether the context that is named after e's cluster
// differs from e only in its name.
func (x existing) hasDefaultContextLike(e Entry) bool {
	old := orZero(x.Contexts[e.Cluster])
	return old.Cluster == e.Cluster && old.Namespace == "" && sameIdentity(x.user(old.AuthInfo), e.Invocation)
}

// checkNewBastions refuses a bastion for a user that also serves a cluster which
// would get no tunnel.
func (x existing) checkNewBastions(entries []Entry) error {
	for _, e := range entries {
		for _, ref := range x.byUser[e.User] {
			if e.newBastion && !slices.ContainsFunc(entries, func(other Entry) bool { return other.Cluster == ref.cluster }) {
				return token.ErrConfig.Errorf("the context %q shares the user %q, and would get its bastion too", ref.context, e.User).
					WithRemedy("add the cluster of %q by name, which gives it a user of its own", e.Context)
			}
		}
	}
	return nil
}

// asWritten returns an existing context. Its Invocation is zero unless its user
// runs us, or a plugin that we replace, with no wrapper.
func (x existing) asWritten(ref contextRef) Entry {
	e := Entry{Cluster: ref.cluster, User: ref.user, Context: ref.context, refreshOnly: true}
	if user := x.user(ref.user); user.Exec != nil && !hasOwnCredentials(user) {
		if inv, ok := direct(user); ok {
			env := execentry.Env(nil, user.Exec)
			e.Command, e.Invocation = user.Exec.Command, inv
			e.Invocation.Env = showableVariables(env)
			e.hasSecret = hasSecretIdentity(env) || !slices.Equal(maskArgs(user.Exec.Args), user.Exec.Args)
		}
	}
	return e
}

// refreshed returns an existing context with found's endpoint and settings.
func (x existing) refreshed(ref contextRef, found Entry) (Entry, error) {
	e := x.asWritten(ref)
	e.Server, e.CAData, e.TLSServerName, e.ownEndpoint = found.Server, found.CAData, found.TLSServerName, found.ownEndpoint
	e.newBastion = found.hasBastion()
	if e.ownEndpoint {
		e.addNote("keeps a server that the cloud does not report")
	}
	switch {
	case e.Invocation.Config == nil && e.newBastion:
		return Entry{}, token.ErrConfig.Errorf("the context %q does not run %s itself, so it cannot be given a bastion", ref.context, execentry.Self).
			WithRemedy("add its cluster by name, which replaces its user")
	case e.Invocation.Config == nil:
		e.addNote("keeps its own credentials")
		return e, nil
	case !sameIdentity(x.user(ref.user), found.Invocation):
		e.addNote(strings.TrimSpace("keeps its own identity " + describeIdentity(e.Invocation)))
	}

	own, given := &e.Invocation.Common, found.Invocation.Common
	before := e.Invocation.Args()
	own.Cache, own.CacheDir, own.Timeout = cmp.Or(given.Cache, own.Cache), cmp.Or(given.CacheDir, own.CacheDir), cmp.Or(given.Timeout, own.Timeout)
	own.CacheOpaque, own.Login = own.CacheOpaque || given.CacheOpaque, cmp.Or(given.Login, own.Login)
	if e.newBastion {
		own.Tunnel = given.Tunnel
	}
	if e.hasBastion() {
		own.Tunnel.IdleTimeout = cmp.Or(given.Tunnel.IdleTimeout, own.Tunnel.IdleTimeout)
	} else {
		e.ProxyURL = found.ProxyURL
	}
	chosen, old := found.command.FullPath == "", x.user(ref.user).Exec
	switch {
	case chosen, !runsUs(old) && !slices.Equal(before, e.Invocation.Args()):
		e.Command = found.command.inPlaceOf(e.Command)
	case !runsUs(old):
		e.peerArgs = append([]string{}, old.Args...)
		e.addNote("still runs " + string(execentry.ProgramOf(old.Command)) + "; see kubeconfig convert")
	}
	return e, nil
}

func (e *Entry) addNote(note string) { e.Note = strings.TrimPrefix(e.Note+"; "+note, "; ") }

// refreshUser writes the command and arguments of an existing user, if they differ.
func (p *plan) refreshUser(e Entry) {
	if e.Invocation.Config == nil || e.peerArgs != nil {
		return
	}
	exec := *p.user(e.User).Exec
	old, ok := direct(p.user(e.User))
	if !ok || e.Command == exec.Command && slices.Equal(e.Args(), old.Args()) {
		return
	}
	exec.Command, exec.Args, exec.InstallHint = e.Command, e.Args(), execentry.InstallHint
	fields := slices.DeleteFunc(execFields(&exec), func(field yamledit.Field) bool {
		return !slices.Contains([]string{"command", "args", "env", "installHint"}, field.Key)
	})
	p.add(itemEdit{itemName: itemName{users, e.User}, fields: fields, exec: &exec, partial: true})
}

// gone returns our contexts whose cluster is missing from a listing that covers it.
func (x existing) gone(found Found) []string {
	names := []string{}
	for cluster, refs := range x.byCluster {
		covers := func(l cloud.Listing) bool { return strings.HasPrefix(cluster, l.Prefix) }
		has := func(l cloud.Listing) bool { return covers(l) && slices.Contains(l.Clusters, cluster) }
		if !slices.ContainsFunc(found.Listings, covers) || slices.ContainsFunc(found.Listings, has) || x.mayBeCopy(cluster, found.Entries) {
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

// mayBeCopy reports whether a cluster could be a second entry for a live one, such
// as NAME-internal: it extends that one's name, and has no other CA.
func (x existing) mayBeCopy(cluster string, live []Entry) bool {
	ca := orZero(x.Clusters[cluster]).CertificateAuthorityData
	sameCA := func(endpoint cloud.Endpoint) bool { return len(ca) == 0 || bytes.Equal(ca, endpoint.CAData) }
	return slices.ContainsFunc(live, func(e Entry) bool {
		return strings.HasPrefix(cluster, e.Cluster) && slices.ContainsFunc(e.endpoints, sameCA)
	})
}
