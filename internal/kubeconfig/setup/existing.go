package setup

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// existing is the kubeconfig that new entries have to fit into.
type existing struct {
	*clientcmdapi.Config
	shell             environ.Env
	byCluster, byUser map[string][]contextRef
}

// A contextRef is a context, with the cluster and user that it names.
type contextRef struct {
	context, cluster, user string
	tunnel                 execentry.Tunnel
}

func (ref contextRef) isTunnelled() bool { return ref.tunnel.Bastion != "" }

func indexContexts(config *clientcmdapi.Config, shell environ.Env) existing {
	x := existing{config, shell, map[string][]contextRef{}, map[string][]contextRef{}}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		context := config.Contexts[name]
		ref := contextRef{context: name, cluster: context.Cluster, user: context.AuthInfo}
		if exec := x.user(ref.user).Exec; exec != nil && orZero(config.Clusters[ref.cluster]).ProxyURL != "" {
			// Whatever the binary is called, --bastion is ours.
			exec = entry.PluginOf(exec).Exec
			if inv, err := entry.Parse(execentry.Self, exec.Args, execentry.Env(nil, exec)); err == nil {
				ref.tunnel = inv.Common.Tunnel
			}
		}
		x.byCluster[ref.cluster] = append(x.byCluster[ref.cluster], ref)
		x.byUser[ref.user] = append(x.byUser[ref.user], ref)
	}
	return x
}

// user returns an empty user for one that is not defined.
func (x existing) user(name string) *clientcmdapi.AuthInfo { return orZero(x.AuthInfos[name]) }

// isTunnelled reports whether a cluster's proxy-url leads to a tunnel of ours.
func (x existing) isTunnelled(cluster string) bool {
	return slices.ContainsFunc(x.byCluster[cluster], contextRef.isTunnelled)
}

// asWritten returns an existing context. Its Invocation is zero unless we could write
// the user's settings back with the same meaning.
func (x existing) asWritten(name string) Entry {
	context := x.Contexts[name]
	cluster, user := orZero(x.Clusters[context.Cluster]), x.user(context.AuthInfo)
	e := Entry{
		Cluster: context.Cluster, User: context.AuthInfo, Context: name, old: user, ownEndpoint: true,
		Server: cluster.Server, CAData: cluster.CertificateAuthorityData, TLSServerName: cluster.TLSServerName,
	}
	inv, wrapper, ok := readUser(user)
	if ok && !runsUs(user.Exec) {
		_, err := entry.Translate(user, x.shell)
		ok = err == nil && (user.Exec == nil || entry.PluginOf(user.Exec).IsDirect())
	}
	if ok && wrapper == nil && !hasOwnCredentials(user) {
		e.Invocation = inv
	}
	return e
}

// shareTunnels gives each entry its cluster's bastion and port. If those change, it
// adds the cluster's other contexts, which could not work without them.
func (p *plan) shareTunnels(entries []Entry, choose PortChooser) (_ []Entry, err error) {
	has, replaced := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		has[e.Context], replaced[e.Context] = true, e.replace
	}
	for i := 0; i < len(entries); i++ {
		e := &entries[i]
		refs := slices.DeleteFunc(slices.Clone(p.byCluster[e.Cluster]), func(ref contextRef) bool { return replaced[ref.context] })
		if err := p.takeTunnel(e, refs); err != nil {
			return nil, err
		}
		sibling := *e
		sibling.request = request{typed: e.typed.only(tunnelFlags()), command: Command{e.command.Name, cmp.Or(e.command.FullPath, e.command.Name)}}
		for _, ref := range refs {
			moved := ref.tunnel.Server != "" && ref.tunnel.Server != sibling.Server
			if !has[ref.context] && e.marker.Team == "" && (len(sibling.typed.Names) > 0 || moved) {
				other := p.asWritten(ref.context)
				other.Server, other.request, has[ref.context] = sibling.Server, sibling.request, true
				entries = append(entries, other)
			}
		}
	}
	var taken []string
	for _, cluster := range p.Clusters {
		if cluster.ProxyURL != "" {
			taken = append(taken, cluster.ProxyURL)
		}
	}
	return entries, assignPorts(entries, taken, choose)
}

// takeTunnel merges what was typed onto the tunnel that a cluster's contexts have.
func (p *plan) takeTunnel(e *Entry, refs []contextRef) error {
	typed := e.typed.only(tunnelFlags()).without([]string{"server"})
	if e.Invocation.Config == nil {
		if typed.hasAny("bastion") && (len(typed.Args) > 0 || p.isTunnelled(e.Cluster)) {
			return errNotOurs(*e)
		}
		return nil
	}
	flags, mine := &e.Invocation.Common.Tunnel, e.old != nil && e.hasBastion()
	if len(refs) > 0 || e.old != nil {
		if len(refs) > 0 && !mine { // a variable in the shell does not change the cluster's
			*flags = refs[max(0, slices.IndexFunc(refs, contextRef.isTunnelled))].tunnel
		}
		flags.Server, flags.ProxyURL = "", ""
		inv, err := merge(e.Invocation, typed, nil, cloud.Options{Env: p.shell})
		if err != nil {
			return err
		}
		e.Invocation, e.ProxyURL, flags.ProxyURL = inv, inv.Common.Tunnel.ProxyURL, ""
	}
	switch {
	case e.ProxyURL != "" && !isURL(e.ProxyURL, "http", "https", "socks5"):
		return errBadProxyURL()
	case !e.hasBastion() && e.old != nil && !e.named && e.setsIdentity && *flags != (execentry.Tunnel{}):
		return token.ErrConfig.Errorf("the context %q has no bastion", e.Context).WithRemedy("give --bastion too")
	case !e.hasBastion():
	case tunnel.IsSSM(flags.Bastion) && !e.Invocation.Config.Cloud().Rules().SSM:
		return token.ErrConfig.Errorf("an ssm:// bastion is only for EKS").WithRemedy("name an SSH server, as [USER@]HOST[:PORT]")
	case p.isTunnelled(e.Cluster):
		e.ProxyURL = cmp.Or(e.ProxyURL, p.Clusters[e.Cluster].ProxyURL) // a tunnel keeps its port
	case strings.Contains(orZero(p.Clusters[e.Cluster]).ProxyURL, "@") && !e.replace && !typed.hasAny("proxy-url"):
		return token.ErrConfig.Errorf("a tunnel would replace the proxy-url of the cluster %q, which holds credentials", e.Cluster).
			WithRemedy("first remove it, with: %s kubeconfig set CONTEXT --unset proxy-url", execentry.Self)
	}
	return nil
}

// settings returns what two contexts must agree on to share a user.
func settings(inv cloud.Invocation) []string {
	if inv.Config == nil {
		return nil
	}
	inv.Common.Tunnel.Server, inv.Common.Tunnel.ProxyURL = "", ""
	return slices.Concat(inv.Args(), inv.Env)
}

// chooseUsers names each entry's user so that writing it affects no other context.
func (p *plan) chooseUsers(entries []Entry) error {
	wanted, owners := map[string]*Entry{}, map[string]*Entry{} // by context, and by user
	for i := range entries {
		wanted[entries[i].Context] = &entries[i]
	}
	fits := func(e *Entry, name string) bool {
		context, user := p.Contexts[e.Context], p.user(name)
		mine := context != nil && context.AuthInfo == name && (e.old != nil || len(p.byUser[name]) == 1)
		if owner := owners[name]; owner != nil {
			return (mine || e.userNamed) && slices.Equal(settings(owner.Invocation), settings(e.Invocation))
		}
		// Another user's own fields would become the context's, and its script would be lost.
		script := runsUs(user.Exec) && execentry.ProgramOf(user.Exec.Command) != execentry.Self && user.Exec.Command != e.command.Name
		if !mine && (holdsSecret(user) || script || user.Impersonate != "") || e.old == nil && hasOwnCredentials(user) {
			return false
		}
		return !slices.ContainsFunc(p.byUser[name], func(ref contextRef) bool {
			return ref.context != e.Context && (!mine && !e.userNamed ||
				!slices.Equal(settings(cmp.Or(wanted[ref.context], new(p.asWritten(ref.context))).Invocation), settings(e.Invocation)))
		})
	}
	for i := range entries {
		e := &entries[i]
		for n := 1; !fits(e, e.User); n++ {
			if e.userNamed {
				return token.ErrConfig.Errorf("the user %q has credentials of its own, or other settings that another context needs", e.User).
					WithRemedy("choose another name with --user-alias, or leave that flag out")
			}
			if e.User = e.Context; n > 1 {
				e.User += "-" + strconv.Itoa(n)
			}
		}
		owners[e.User] = cmp.Or(owners[e.User], e)
		e.sharedUser = owners[e.User].Cluster != e.Cluster || slices.ContainsFunc(p.byUser[e.User], func(ref contextRef) bool {
			return ref.context != e.Context && ref.cluster != e.Cluster
		})
		owners[e.User].sharedUser = owners[e.User].sharedUser || e.sharedUser
	}
	return nil
}

// addEntry keeps what the user has set by hand, such as a proxy and a TLS name.
func (p *plan) addEntry(e *Entry) error {
	cluster, old := *e, orZero(p.Clusters[e.Cluster])
	if e.ProxyURL == "" && !e.typed.hasAny("proxy-url") && (!p.isTunnelled(e.Cluster) || e.Invocation.Config == nil) {
		cluster.ProxyURL = old.ProxyURL // which may hold a password, and so stays out of reports
	}
	if e.TLSServerName == "" && e.Server == old.Server {
		cluster.TLSServerName = old.TLSServerName
	}
	fields := cluster.clusterFields()
	if e.ownEndpoint {
		fields = yamledit.Map{text("proxy-url", cluster.ProxyURL)}
	}
	if !e.ownEndpoint || p.Clusters[e.Cluster] != nil {
		p.add(itemEdit{itemName: itemName{clusters, e.Cluster}, fields: fields})
	}
	context := itemEdit{itemName: itemName{contexts, e.Context}, cluster: e.Cluster, fields: e.contextFields()}
	if e.replace || e.marker.Team != "" {
		context.marker = &e.marker
	}
	p.add(context)
	if e.Invocation.Config == nil {
		return nil
	}
	edit := p.userEdit(e)
	if edit.exec == nil {
		return nil
	}
	p.add(edit)
	return cmp.Or(tunnel.Validate(e.tunnel()), validateExec(e.User, edit.exec))
}

// userEdit sets e's command, and returns the change to its user, if any.
func (p *plan) userEdit(e *Entry) itemEdit {
	user := p.user(e.User)
	old := orZero(cmp.Or(orZero(e.old).Exec, user.Exec))
	// A command that we do not know may be a script that chooses the identity.
	if e.Command = e.command.inPlaceOf(old.Command); e.old != nil && e.command.FullPath != "" && runsUs(old) &&
		(!e.named || execentry.ProgramOf(old.Command) != execentry.Self) {
		e.Command = old.Command
	}
	edit := itemEdit{itemName: itemName{users, e.User}, cluster: e.Cluster, exec: e.exec(), merged: e.old != nil}
	if user != e.old || user.Exec == nil && e.named {
		edit.fields, edit.as = execFields(edit.exec), impersonationFields(orZero(e.old))
		return edit
	}
	was := p.asWritten(e.Context).Invocation
	same := slices.Equal(was.Args(), e.Args()) && slices.Equal(was.Env, e.Invocation.Env)
	switch {
	case same && !runsUs(old) && !e.named && e.command.FullPath != "":
		e.Command, e.peerArgs = old.Command, append([]string{}, old.Args...)
		e.addNote("still runs " + cmp.Or(string(execentry.ProgramOf(old.Command)), "an auth-provider") + "; see kubeconfig convert")
		return itemEdit{}
	case same && e.Command == old.Command && !e.named:
		return itemEdit{}
	case user.Exec != nil:
		edit.exec.APIVersion, edit.exec.InteractiveMode = cmp.Or(old.APIVersion, edit.exec.APIVersion), old.InteractiveMode
		edit.exec.ProvideClusterInfo = old.ProvideClusterInfo || e.hasBastion() || !runsUs(old)
		repairExec(edit.exec)
	}
	edit.fields = execFields(edit.exec)
	return edit
}

// impersonationFields are those that a context takes along to a user of its own.
func impersonationFields(user *clientcmdapi.AuthInfo) (fields yamledit.Map) {
	if user.Impersonate == "" {
		return nil // the rest need it
	}
	fields = yamledit.Map{text("as", user.Impersonate), text("as-uid", user.ImpersonateUID)}
	if len(user.ImpersonateGroups) > 0 {
		fields = append(fields, yamledit.Field{Key: "as-groups", Value: yamledit.Texts(user.ImpersonateGroups)})
	}
	var extra yamledit.Map
	for _, key := range slices.Sorted(maps.Keys(user.ImpersonateUserExtra)) {
		extra = append(extra, yamledit.Field{Key: key, Value: yamledit.Texts(user.ImpersonateUserExtra[key])})
	}
	if extra != nil {
		fields = append(fields, yamledit.Field{Key: "as-user-extra", Value: extra})
	}
	return fields
}

func (e *Entry) addNote(note string) { e.Note = strings.TrimPrefix(e.Note+"; "+note, "; ") }
