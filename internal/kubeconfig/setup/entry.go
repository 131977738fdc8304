package setup

import (
	"cmp"
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Entry is a cluster, the user who signs in to it, and the context of the two.
// Its exported fields are its report, and so hold no secret of the kubeconfig.
type Entry struct {
	Context string `json:"name"`
	Cluster string `json:"cluster"`
	User    string `json:"user"`
	address

	// These are set once it is written.
	Tunnel   string   `json:"tunnel,omitempty"`
	Command  string   `json:"command"`
	Args     []string `json:"args"`
	Status   string   `json:"status"`         // added, changed or unchanged
	Note     string   `json:"note,omitempty"` // how it differs from what was asked for
	Identity string   `json:"identity,omitempty"`
	// KeptIdentity says that it signs in otherwise than the flags of a search say.
	KeptIdentity bool `json:"keptIdentity,omitempty"`

	request
	inv        cloud.Invocation         // its Env holds all of the entry's variables
	found      cloud.Cluster            // what a look-up has said
	old        *clientcmdapi.AuthInfo   // the user that the request is merged onto; nil for a new entry
	exec       *clientcmdapi.ExecConfig // what its user will run; nil for an unknown program
	proxyURL   string                   // with a bastion, the tunnel's local address
	namespace  string                   // of a new context
	sharedUser bool                     // other clusters have the same user
}

// An address says how to reach an API server.
type address struct {
	Server   string `json:"server"`
	caData   []byte // empty for a publicly trusted certificate
	tlsName  string // the name in the certificate, if Server has another
	verbatim bool   // the kubeconfig's text for these stays as it is
}

func addressOf(cluster *clientcmdapi.Cluster) address {
	return address{cluster.Server, cluster.CertificateAuthorityData, cluster.TLSServerName, true}
}

// A request is what the user asks of a context.
type request struct {
	typed        Flags
	command      Command
	named        bool // its cluster was named: it becomes current, and runs this plugin
	userNamed    bool // --user-alias chose its user
	setsIdentity bool // typed identity flags apply even if it exists
	replace      bool // it starts from nothing

	marker marker // if a team file asks
	where  string // the line of that file
}

// asksForIdentity reports whether the user typed a flag that may change who e signs in as.
func (e Entry) asksForIdentity() bool {
	isTyped := func(c *cloud.Cloud) bool { return e.typed.has(c.Rules.Identity()...) }
	return e.replace || e.setsIdentity && slices.ContainsFunc(entry.Clouds(), isTyped)
}

// identity says who the entry signs in as, with no secret, or is "" if it does not say.
func (e Entry) identity() string { return describeIdentity(e.inv) }

// A PortChooser returns a proxy URL for a tunnel that is none of those taken.
type PortChooser func(flags execentry.Tunnel, taken []string) (string, error)

// isOpaque is true for an existing context whose user we cannot rewrite.
func (e Entry) isOpaque() bool { return e.inv.Config == nil }

func (e Entry) hasBastion() bool { return e.inv.Common.Tunnel.Bastion != "" }

// tunnel returns the bastion's flags with the server and proxy URL. They become
// arguments, and so have no password.
func (e Entry) tunnel() execentry.Tunnel {
	flags := e.inv.Common.Tunnel
	flags.Server, flags.ProxyURL = urlOf(e.Server).Redacted(), e.proxyURL
	return flags
}

// assignPorts gives a port to each cluster that has a bastion and lacks one.
func assignPorts(entries []Entry, taken []string, choose PortChooser) (err error) {
	ports := map[string]string{}
	for _, e := range entries {
		taken = append(taken, e.proxyURL)
		ports[e.Cluster] = cmp.Or(e.proxyURL, ports[e.Cluster])
	}
	for i, e := range entries {
		if e.hasBastion() && ports[e.Cluster] == "" {
			if ports[e.Cluster], err = choose(e.tunnel(), taken); err != nil {
				return err
			}
			taken = append(taken, ports[e.Cluster])
		}
		entries[i].proxyURL = ports[e.Cluster]
	}
	return nil
}

// args include the ends of a tunnel, since some clients send no cluster info.
func (e Entry) args() []string {
	if e.hasBastion() && !e.sharedUser {
		e.inv.Common.Tunnel = e.tunnel()
	}
	return e.inv.Args()
}

// hasSecret reports whether an existing user has one in its arguments or variables.
func (e Entry) hasSecret() bool {
	args := orZero(e.exec).Args
	return e.old != nil && (hasSecretIdentity(e.inv.Env) || !slices.Equal(maskArgs(args), args))
}

// The fields that have no value are removed from an entry that is
// there already, and fields that are not listed are kept.

func (e Entry) clusterFields() yamledit.Map {
	return yamledit.Map{
		text("server", e.Server),
		text("certificate-authority-data", base64.StdEncoding.EncodeToString(e.caData)),
		text("tls-server-name", e.tlsName),
		text("proxy-url", e.proxyURL),
		{Key: "certificate-authority"},
		{Key: "insecure-skip-tls-verify"},
	}
}

func (e Entry) contextFields() yamledit.Map {
	fields := yamledit.Map{text("cluster", e.Cluster), text("user", e.User)}
	if e.namespace != "" {
		fields = slices.Insert(fields, 1, text("namespace", e.namespace))
	}
	return fields
}

func userFields(exec *clientcmdapi.ExecConfig) yamledit.Map {
	return yamledit.Map{optional("exec", execFields(exec)), {Key: authProviderKey}}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func orZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

func header() yamledit.Map { return yamledit.Map{text("apiVersion", "v1"), text("kind", "Config")} }

// Preview returns a kubeconfig that holds only what an addition sets, and so no
// secret of the real one. It leaves out a user that would need such a secret.
func Preview(addition Addition) string {
	p := plan{byName: map[itemName]*itemEdit{}}
	for _, e := range addition.Contexts {
		p.set(clusters, e.Cluster, e.clusterFields(), e)
		p.set(contexts, e.Context, e.contextFields(), e)
		if e.exec != nil && !e.hasSecret() {
			exec := newExec(e.Command, e.Args, filterVariables(e.inv.Env, isShowable))
			p.set(users, e.User, userFields(exec), e)
		}
	}
	items := map[section]yamledit.List{}
	for _, edit := range p.edits {
		items[edit.section] = append(items[edit.section], edit.item())
	}
	fields := header()
	for _, s := range []section{clusters, contexts, users} {
		fields = append(fields, field(s.list(), items[s]))
	}
	return yamledit.Format(append(fields, text("current-context", addition.CurrentContext)))
}

func newExec(command string, args []string, env environ.Env) *clientcmdapi.ExecConfig {
	exec := &clientcmdapi.ExecConfig{
		APIVersion:         execcred.V1beta1, // the version that clients in every language support
		Command:            command,
		Args:               args,
		InstallHint:        execentry.InstallHint,
		InteractiveMode:    clientcmdapi.IfAvailableExecInteractiveMode,
		ProvideClusterInfo: true,
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	return exec
}

func execFields(exec *clientcmdapi.ExecConfig) yamledit.Map {
	var env yamledit.List
	for _, variable := range exec.Env {
		env = append(env, yamledit.Map{text("name", variable.Name), field("value", yamledit.Text(variable.Value))})
	}
	return yamledit.Map{
		text("apiVersion", exec.APIVersion),
		text("command", exec.Command),
		field("args", yamledit.Texts(exec.Args)),
		optional("env", env),
		text("installHint", exec.InstallHint),
		text("interactiveMode", string(exec.InteractiveMode)),
		field("provideClusterInfo", yamledit.Bool(exec.ProvideClusterInfo)),
	}
}

func field(key string, value yamledit.Value) yamledit.Field {
	return yamledit.Field{Key: key, Value: value}
}

// optional is a field that is left out, or removed, if its value is empty.
func optional[T interface {
	yamledit.Value
	yamledit.Text | yamledit.List | yamledit.Map
}](key string, value T) yamledit.Field {
	if len(value) == 0 {
		return yamledit.Field{Key: key}
	}
	return field(key, value)
}

func text(key, value string) yamledit.Field { return optional(key, yamledit.Text(value)) }

// repairExec corrects the mistakes that keep client-go from running exec and have
// only one possible fix. It returns the fields that it changed.
func repairExec(exec *clientcmdapi.ExecConfig) (fields yamledit.Map) {
	if exec.APIVersion == execcred.V1alpha1 {
		exec.APIVersion = execcred.V1beta1
		fields = append(fields, text("apiVersion", exec.APIVersion))
	}
	intended := cmp.Or(exec.InteractiveMode, clientcmdapi.IfAvailableExecInteractiveMode) // v1 has no default
	for _, mode := range []clientcmdapi.ExecInteractiveMode{
		clientcmdapi.NeverExecInteractiveMode, clientcmdapi.IfAvailableExecInteractiveMode, clientcmdapi.AlwaysExecInteractiveMode,
	} {
		if mode != exec.InteractiveMode && strings.EqualFold(string(mode), string(intended)) {
			exec.InteractiveMode = mode
			fields = append(fields, text("interactiveMode", string(mode)))
		}
	}
	return fields
}

// validateExec applies client-go's rules to one exec entry, so that a mistake
// elsewhere in the file does not block an edit.
func validateExec(user string, exec *clientcmdapi.ExecConfig) error {
	if err := clientcmd.Validate(clientcmdapi.Config{AuthInfos: map[string]*clientcmdapi.AuthInfo{user: {Exec: exec}}}); err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("correct that by hand; kubectl refuses it too")
	}
	return nil
}

// A Command says how exec entries should name the plugin.
type Command struct {
	Name     string
	FullPath string // empty if the user chose Name
}

// FindCommand returns the program that the user chose, or else this one: by its
// bare name if that is on PATH, which survives upgrades, and otherwise by its path.
func FindCommand(chosen string, env environ.Env) Command {
	if chosen != "" {
		if filepath.Base(chosen) != chosen {
			chosen = env.Abs(chosen) // client-go would start from the kubeconfig's directory
		}
		return Command{Name: chosen}
	}
	name := string(execentry.Self)
	if path, err := child.LookPath(env, name); err == nil {
		return Command{name, env.Abs(path)}
	}
	if path, err := os.Executable(); err == nil {
		name = path
	}
	return Command{name, name}
}

// inPlaceOf returns the full path if old is one. People give it for desktop
// programs, whose PATH is not their shell's.
func (c Command) inPlaceOf(old string) string {
	if c.FullPath != "" && strings.ContainsAny(old, `/\`) {
		return c.FullPath
	}
	return c.Name
}

// runsUs reports whether exec runs this plugin with no wrapper, under any name.
func runsUs(exec *clientcmdapi.ExecConfig) bool {
	if exec == nil {
		return false
	}
	plugin := entry.PluginOf(exec)
	return plugin.Program == execentry.Self && plugin.Wrapper == nil
}
