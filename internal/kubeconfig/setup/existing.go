package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// isTunnelled reports whether a cluster's proxy-url leads to a tunnel of ours.
func (p *plan) isTunnelled(cluster string) bool {
	return slices.ContainsFunc(p.byCluster[cluster], contextRef.isTunnelled)
}

// asWritten returns an existing context. Its Invocation is zero unless we could write
// the user's settings back with the same meaning.
func (p *plan) asWritten(name string) Entry {
	context := p.context(name)
	user := p.user(context.AuthInfo)
	e := Entry{Cluster: context.Cluster, User: context.AuthInfo, Context: name, address: addressOf(p.cluster(context.Cluster)), old: user}
	inv, wrapper, ok := readUser(user)
	if ok && !runsUs(user.Exec) {
		ok = CanConvert(user, p.opts.Env) && (user.Exec == nil || entry.PluginOf(user.Exec).IsDirect())
	}
	if ok && wrapper == nil && !hasOwnCredentials(user) {
		e.inv = inv
	}
	return e
}

// shareTunnels gives each entry its cluster's bastion and port. If those change, it
// adds the cluster's other contexts, which could not work without them.
func (p *plan) shareTunnels(entries []Entry, choose PortChooser) []Entry {
	planned, replaced := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		planned[e.Context] = true
		replaced[e.Context] = e.replace
	}
	for i := 0; i < len(entries); i++ {
		e := entries[i]
		refs := slices.DeleteFunc(slices.Clone(p.byCluster[e.Cluster]), func(ref contextRef) bool { return replaced[ref.context] })
		p.fail(p.takeTunnel(&entries[i], refs))
		typed := e.typed.tunnel()
		for _, ref := range refs {
			moved := ref.tunnel.Server != "" && ref.tunnel.Server != e.tunnel().Server
			if !planned[ref.context] && e.marker.Team == "" && (len(typed) > 0 || moved) {
				planned[ref.context] = true
				other := p.asWritten(ref.context)
				other.Server = e.Server
				other.typed = typed
				other.command = Command{e.command.Name, cmp.Or(e.command.FullPath, e.command.Name)} // --command is not for it
				entries = append(entries, other)
			}
		}
	}
	var taken []string
	for _, cluster := range p.Clusters {
		taken = append(taken, cluster.ProxyURL)
	}
	p.fail(assignPorts(entries, taken, choose))
	return entries
}

// takeTunnel merges what was typed onto the tunnel that a cluster's contexts have.
func (p *plan) takeTunnel(e *Entry, refs []contextRef) error {
	typed := e.typed.tunnel().without("server")
	if e.isOpaque() {
		if typed.has("bastion") && (typed.args() != nil || p.isTunnelled(e.Cluster)) {
			return errNotOurs(*e)
		}
		return nil
	}
	flags := &e.inv.Common.Tunnel
	exists := e.old != nil
	if len(refs) > 0 && (!exists || !e.hasBastion()) { // a variable in the shell does not change the cluster's
		*flags = refs[max(0, slices.IndexFunc(refs, contextRef.isTunnelled))].tunnel
	}
	if len(refs) > 0 || exists {
		flags.Server, flags.ProxyURL = "", ""
		inv, err := merge(e.inv, typed, nil, p.opts)
		if err := cmp.Or(err, httpx.CheckProxyURL(inv.Common.Tunnel.ProxyURL)); err != nil {
			return err
		}
		e.inv = inv
		e.proxyURL, flags.ProxyURL = flags.ProxyURL, ""
	}

	oldProxy := p.cluster(e.Cluster).ProxyURL
	switch {
	case !e.hasBastion() && exists && !e.named && e.setsIdentity && *flags != (execentry.Tunnel{}):
		return token.ErrConfig.Errorf("the context %q has no bastion", e.Context).WithRemedy("give --bastion too")
	case !e.hasBastion():
	case tunnel.IsSSM(flags.Bastion) && !rulesOf(e.inv).SSM:
		return token.ErrConfig.Errorf("an ssm:// bastion is only for EKS").WithRemedy("name an SSH server, as [USER@]HOST[:PORT]")
	case p.isTunnelled(e.Cluster):
		e.proxyURL = cmp.Or(e.proxyURL, oldProxy) // a tunnel keeps its port
	case strings.Contains(oldProxy, "@") && !e.replace && !typed.has("proxy-url"):
		return token.ErrConfig.Errorf("a tunnel would replace the proxy-url of the cluster %q, which holds credentials", e.Cluster).
			WithRemedy("first remove it, with: %s kubeconfig set CONTEXT --unset proxy-url", execentry.Self)
	}
	return nil
}

// settings returns what two contexts must agree on to share a user.
func (e Entry) settings() []string {
	if e.isOpaque() {
		return nil
	}
	return append(flagsOf(e.inv.Args()).without("server", "proxy-url").args(), e.inv.Env...)
}

// addEntries names each entry's user so that writing it affects no other context, and then adds them.
func (p *plan) addEntries(entries []Entry) {
	planned := map[string]*Entry{} // by context
	for i, e := range entries {
		planned[e.Context] = &entries[i]
	}
	owners := map[string]*Entry{} // by user
	for i := range entries {
		e := &entries[i]
		for n := 1; !p.userFits(*e, owners[e.User], planned); n++ {
			if e.userNamed {
				p.fail(token.ErrConfig.Errorf("the user %q has credentials of its own, or other settings that another context needs", e.User).
					WithRemedy("choose another name with --user-alias, or leave that flag out"))
				return
			}
			e.User = numbered(e.Context, n)
		}
		owner := cmp.Or(owners[e.User], e)
		owners[e.User] = owner
		isElsewhere := func(ref contextRef) bool { return ref.context != e.Context && ref.cluster != e.Cluster }
		if owner.Cluster != e.Cluster || slices.ContainsFunc(p.byUser[e.User], isElsewhere) {
			e.sharedUser, owner.sharedUser = true, true
		}
	}
	for i := range entries {
		p.addEntry(&entries[i])
	}
}

// numbered returns name, name-2, name-3 and so on.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprint(name, "-", n)
}

// userFits reports whether e can have the user that it names. The owner is an earlier
// entry with that user, or nil.
func (p *plan) userFits(e Entry, owner *Entry, planned map[string]*Entry) bool {
	user, refs := p.user(e.User), p.byUser[e.User]
	mine := p.Contexts[e.Context] != nil && p.context(e.Context).AuthInfo == e.User && (e.old != nil || len(refs) == 1)
	canShare := func(other *Entry) bool { return (mine || e.userNamed) && slices.Equal(other.settings(), e.settings()) }
	if owner != nil {
		return canShare(owner)
	}

	// Another user's own fields would become the context's, and its script would be lost.
	isScript := runsUs(user.Exec) && !isOurName(user.Exec.Command) && user.Exec.Command != e.command.Name
	hasOwnFields := holdsSecret(user) || isScript || user.Impersonate != ""
	if !mine && hasOwnFields || e.old == nil && hasOwnCredentials(user) {
		return false
	}
	return !slices.ContainsFunc(refs, func(ref contextRef) bool {
		return ref.context != e.Context && !canShare(cmp.Or(planned[ref.context], new(p.asWritten(ref.context))))
	})
}

func isOurName(command string) bool { return execentry.ProgramOf(command) == execentry.Self }

// addEntry keeps what the user has set by hand, such as a proxy and a TLS name.
func (p *plan) addEntry(e *Entry) {
	p.newIdentity[e.Context] = e.asksForIdentity()
	cluster, old := *e, p.cluster(e.Cluster)
	dropsTunnel := p.isTunnelled(e.Cluster) && !e.isOpaque()
	if e.proxyURL == "" && !e.typed.has("proxy-url") && !dropsTunnel {
		cluster.proxyURL = old.ProxyURL // which may hold a password, and so stays out of reports
	}
	if e.tlsName == "" && e.Server == old.Server {
		cluster.tlsName = old.TLSServerName
	}
	if !e.verbatim {
		p.set(clusters, e.Cluster, cluster.clusterFields(), *e)
	} else if p.Clusters[e.Cluster] != nil {
		p.set(clusters, e.Cluster, yamledit.Map{text("proxy-url", cluster.proxyURL)}, *e)
	}

	context := e.contextFields()
	if e.marker.Team != "" && p.Contexts[e.Context] == nil {
		context = append(context, optional(extensionsKey, yamledit.List{e.marker.extension()}))
	}
	p.set(contexts, e.Context, context, *e)
	if !e.isOpaque() {
		p.addUser(e)
	}
}

// addUser chooses e's command, and writes its user unless that can stay as it is.
func (p *plan) addUser(e *Entry) {
	user := p.user(e.User)
	old := orZero(cmp.Or(orZero(e.old).Exec, user.Exec))
	commandTyped := e.command.FullPath == ""
	exec := newExec(e.command.inPlaceOf(old.Command), e.args(), e.inv.Env)
	// A command that we do not know may be a script that chooses the identity.
	if e.old != nil && !commandTyped && runsUs(old) && (!e.named || !isOurName(old.Command)) {
		exec.Command = old.Command
	}
	e.exec = exec

	was, _, _ := readUser(user)
	inPlace := user == e.old
	same := inPlace && !e.named && slices.Equal(was.Args(), exec.Args) && slices.Equal(was.Env, e.inv.Env)
	var impersonation yamledit.Map
	switch {
	case !inPlace:
		impersonation = impersonationFields(orZero(e.old))
	case same && !runsUs(old) && !commandTyped:
		e.exec = old
		e.note(fmt.Sprintf("still runs %s; see kubeconfig convert", cmp.Or(execentry.ProgramOf(old.Command), "an auth-provider")))
		return
	case same && exec.Command == old.Command:
		return
	case user.Exec != nil:
		exec.APIVersion = cmp.Or(old.APIVersion, exec.APIVersion)
		exec.InteractiveMode = old.InteractiveMode
		exec.ProvideClusterInfo = old.ProvideClusterInfo || e.hasBastion() || !runsUs(old)
		repairExec(exec)
	}
	p.set(users, e.User, append(userFields(exec), impersonation...), *e)
	p.fail(cmp.Or(tunnel.Validate(e.tunnel()), validateExec(e.User, exec)))
}

// impersonationFields are those that a context takes along to a user of its own.
func impersonationFields(user *clientcmdapi.AuthInfo) yamledit.Map {
	if user.Impersonate == "" {
		return nil // the rest need it
	}
	var extra yamledit.Map
	for _, key := range sortedKeys(user.ImpersonateUserExtra) {
		extra = append(extra, field(key, yamledit.Texts(user.ImpersonateUserExtra[key])))
	}
	return yamledit.Map{
		text("as", user.Impersonate),
		text("as-uid", user.ImpersonateUID),
		optional("as-groups", yamledit.Texts(user.ImpersonateGroups)),
		optional("as-user-extra", extra),
	}
}

func (e *Entry) note(text string) { e.Note = strings.TrimPrefix(e.Note+"; "+text, "; ") }
