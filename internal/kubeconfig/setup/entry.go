package setup

import (
	"encoding/base64"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Entry is a cluster, the user who signs in to it, and the context of the two.
type Entry struct {
	Cluster, User, Context string // their names

	Server        string
	CAData        []byte // empty for a publicly trusted certificate
	TLSServerName string // the name in the certificate, if Server has another
	ProxyURL      string // with a bastion, the tunnel's local address

	Command    string
	Invocation cloud.Invocation // its Env holds the variables that are pinned

	Status  Status
	Dropped []string // the flags that the context had before, and has no longer
	Note    string   // how an existing context differs from what was asked for

	command       Command
	endpoints     []cloud.Endpoint // all that the cloud reports
	endpointNamed bool             // a flag chose Server
	userNamed     bool             // --user-alias chose User
	sharedUser    bool             // other clusters have the same user
	refreshOnly   bool             // the context exists, and keeps its identity
	newBastion    bool             // a refresh sets the bastion
	ownEndpoint   bool             // a refresh keeps a server that the cloud does not report
	peerArgs      []string         // a refresh keeps another plugin, with these arguments
	hasSecret     bool             // an existing user has one in its arguments or variables
}

// A PortChooser returns a proxy URL for a tunnel that is none of those taken.
type PortChooser func(flags execentry.Tunnel, taken []string) (string, error)

func (e Entry) hasBastion() bool { return e.Invocation.Common.Tunnel.Bastion != "" }

// TunnelURL returns the local address of the entry's tunnel, or "" if it has none.
func (e Entry) TunnelURL() string {
	if !e.hasBastion() {
		return ""
	}
	return e.ProxyURL
}

// tunnel returns the bastion's flags with the server and proxy URL.
func (e Entry) tunnel() execentry.Tunnel {
	flags := e.Invocation.Common.Tunnel
	flags.Server, flags.ProxyURL = e.Server, e.ProxyURL
	return flags
}

// finish gives a port to each entry that has a bastion and lacks one, and
// validates them all.
func finish(entries []Entry, taken []string, choose PortChooser) error {
	for _, e := range entries {
		taken = append(taken, e.ProxyURL)
	}
	for i, e := range entries {
		if e.hasBastion() && e.ProxyURL == "" {
			url, err := choose(e.tunnel(), taken)
			if err != nil {
				return err
			}
			entries[i].ProxyURL, taken = url, append(taken, url)
		}
		if err := entries[i].validate(); err != nil {
			return err
		}
	}
	return nil
}

// Args returns the plugin's arguments, or none for an unknown program. Ours
// include the ends of a tunnel, since some clients send no cluster info.
func (e Entry) Args() []string {
	switch flags := &e.Invocation.Common.Tunnel; {
	case e.Invocation.Config == nil:
		return []string{}
	case e.peerArgs != nil:
		return e.peerArgs
	case e.hasBastion() && e.sharedUser:
		flags.Server, flags.ProxyURL = "", ""
	case e.hasBastion():
		*flags = e.tunnel()
	}
	return e.Invocation.Args()
}

// ReportedArgs is Args without the secrets that were read from the kubeconfig.
func (e Entry) ReportedArgs() []string {
	if e.hasSecret {
		return maskArgs(e.Args())
	}
	return e.Args()
}

func (e Entry) exec() *clientcmdapi.ExecConfig {
	return newExec(e.Command, e.Args(), e.Invocation.Env)
}

// validate applies client-go's rules to the entry on its own.
func (e Entry) validate() error {
	if e.refreshOnly {
		return nil
	}
	err := clientcmd.Validate(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{e.Cluster: {Server: e.Server, ProxyURL: e.ProxyURL}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{e.User: {Exec: e.exec()}},
		Contexts:  map[string]*clientcmdapi.Context{e.Context: {Cluster: e.Cluster, AuthInfo: e.User}},
	})
	if err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s kubeconfig add %s --help", execentry.Self, e.Invocation.CloudName())
	}
	return nil
}

// The fields that have no value are removed from an entry that is
// there already, and fields that are not listed are kept.

func (e Entry) clusterFields() yamledit.Map {
	return yamledit.Map{
		text("server", e.Server),
		text("certificate-authority-data", base64.StdEncoding.EncodeToString(e.CAData)),
		text("tls-server-name", e.TLSServerName),
		text("proxy-url", e.ProxyURL),
		{Key: "certificate-authority"},
		{Key: "insecure-skip-tls-verify"},
	}
}

func (e Entry) contextFields() yamledit.Map {
	return yamledit.Map{text("cluster", e.Cluster), text("user", e.User)}
}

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
	p := newPlan(nil)
	for _, e := range addition.Entries {
		p.add(itemEdit{itemName: itemName{clusters, e.Cluster}, fields: e.clusterFields()})
		p.add(itemEdit{itemName: itemName{contexts, e.Context}, fields: e.contextFields()})
		if e.Invocation.Config != nil && !e.hasSecret {
			p.add(itemEdit{itemName: itemName{users, e.User}, fields: execFields(e.exec())})
		}
	}
	fields := header()
	for _, s := range []section{clusters, contexts, users} {
		var items yamledit.List
		for _, edit := range p.edits {
			if edit.section == s {
				items = append(items, edit.item())
			}
		}
		fields = append(fields, yamledit.Field{Key: s.list(), Value: items})
	}
	return yamledit.Format(append(fields, text("current-context", addition.CurrentContext)))
}
