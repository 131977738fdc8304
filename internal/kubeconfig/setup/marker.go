package setup

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

const markerName = "kube-cloud-auth/sync"

// A marker is the extension of a context that a team file owns. Every later version must read it.
type marker struct {
	Version int
	Team    string   // the name in the file
	Context string   // the name that the file gave, which kubectl may have changed since
	Flags   []string // those that the file set, and so may unset
}

// markerOf returns the zero value unless the context has a marker that we can read.
func markerOf(context *clientcmdapi.Context) (m marker) {
	if body, ok := context.Extensions[markerName].(*runtime.Unknown); !ok || json.Unmarshal(body.Raw, &m) != nil || m.Version != 1 {
		return marker{}
	}
	return m
}

func (m marker) extension() yamledit.Map {
	return yamledit.Map{text("name", markerName), {Key: "extension", Value: yamledit.Map{
		{Key: "version", Value: yamledit.Number("1")}, text("team", m.Team), text("context", m.Context), {Key: "flags", Value: yamledit.Texts(m.Flags)},
	}}}
}

// write returns the changes that mark a context, or for the zero value unmark it.
func (m marker) write(context *yamledit.Node) []yamledit.Change {
	switch old := findExtension(context, markerName); {
	case old != nil && m.Team != "":
		return old.Merge(m.extension())
	case old != nil && len(context.Get(extensionsKey).Items()) == 1:
		return context.Merge(yamledit.Map{{Key: extensionsKey}})
	case old != nil:
		return []yamledit.Change{old.Remove()}
	case m.Team != "":
		return context.Append(extensionsKey, m.extension())
	}
	return nil
}
