package setup

import (
	"context"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
)

// A Removal reports what [Remove] did.
type Removal struct {
	DryRun   bool     `json:"dryRun"`
	Contexts []string `json:"contexts"`
	Clusters []string `json:"clusters"`
	Users    []string `json:"users"`
	// KeptUsers are no longer used, but hold credentials that may have no other copy.
	KeptUsers []string `json:"keptUsers"`
	// WasCurrent says that there is no current context now, because it was removed.
	WasCurrent bool                 `json:"wasCurrent"`
	Files      []kubeconfig.Written `json:"files"`
}

// Remove removes the named contexts, with the clusters and users that no other
// context needs. If one of them does not exist, it removes nothing.
func Remove(ctx context.Context, e kubeconfig.Editor, names []string) (Removal, error) {
	var report Removal
	written, err := e.Edit(ctx, func(files []*kubeconfig.File) error {
		p := newPlan(files)
		for _, name := range names {
			if p.Contexts[name] == nil {
				return errNoContext(name)
			}
		}
		report = p.remove(slices.Compact(slices.Sorted(slices.Values(names))), nil)
		return p.apply()
	})
	report.DryRun, report.Files = e.DryRun, written
	return report, err
}

// remove plans a removal, beside the entries that are being added.
func (p *plan) remove(names []string, adding []Entry) Removal {
	report := Removal{Contexts: names, Clusters: []string{}, Users: []string{}, KeptUsers: []string{}}
	for _, name := range names {
		p.add(itemEdit{itemName: itemName{contexts, name}})
	}
	report.WasCurrent = p.removesContext(p.CurrentContext)

	needed := map[itemName]bool{}
	for _, e := range adding {
		needed[itemName{clusters, e.Cluster}], needed[itemName{users, e.User}] = true, true
	}
	for _, f := range p.files {
		for name, context := range f.Config.Contexts {
			// A context that is hidden by one in an earlier file stays.
			if !p.removesContext(name) || context != p.Contexts[name] {
				needed[itemName{clusters, context.Cluster}], needed[itemName{users, context.AuthInfo}] = true, true
			}
		}
	}
	for _, name := range names {
		context := p.Contexts[name]
		cluster, user := itemName{clusters, context.Cluster}, itemName{users, context.AuthInfo}
		if !needed[cluster] && p.Clusters[cluster.name] != nil {
			p.add(itemEdit{itemName: cluster})
			report.Clusters = append(report.Clusters, cluster.name)
		}
		switch info := p.AuthInfos[user.name]; {
		case needed[user] || info == nil:
		case hasOwnCredentials(info), hasSecretIdentity(execentry.Env(nil, orZero(info.Exec))):
			report.KeptUsers = append(report.KeptUsers, user.name)
		default:
			p.add(itemEdit{itemName: user})
			report.Users = append(report.Users, user.name)
		}
		needed[cluster], needed[user] = true, true // report each once
	}
	return report
}
