package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

type additionReport struct {
	setup.Result
	Identity       string         `json:"identity,omitempty"`
	Contexts       []addedContext `json:"contexts"`
	CurrentContext string         `json:"currentContext,omitempty"`
	Gone           []string       `json:"gone"`
	Pruned         bool           `json:"pruned"`
	Skipped        []skippedPlace `json:"skipped"`
	Uncached       bool           `json:"uncached,omitempty"`

	noCurrent  bool
	duplicates []string
}

type addedContext struct {
	Name     string       `json:"name"`
	Cluster  string       `json:"cluster"`
	User     string       `json:"user"`
	Server   string       `json:"server"`
	Tunnel   string       `json:"tunnel,omitempty"`
	Command  string       `json:"command"`
	Args     []string     `json:"args"`
	Status   setup.Status `json:"status"`
	Note     string       `json:"note,omitempty"`
	Identity string       `json:"identity,omitempty"`
	Kept     bool         `json:"keptIdentity,omitempty"`
}

type skippedPlace struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy,omitempty"`
}

func newAdditionReport(added setup.Addition, found setup.Found, prune bool) additionReport {
	report := additionReport{
		Result: added.Result, CurrentContext: added.CurrentContext,
		Contexts: []addedContext{}, Gone: append([]string{}, added.Gone...), Pruned: prune, Skipped: []skippedPlace{},
		noCurrent: added.NoCurrent, duplicates: added.Duplicates,
	}
	for _, e := range added.Entries {
		report.Contexts = append(report.Contexts, addedContext{e.Context, e.Cluster, e.User, e.Server, e.TunnelURL(), e.Command, e.ReportedArgs(), e.Status, e.Note, e.Identity(), e.KeptIdentity})
		if e.IsNew() {
			report.Identity = found.Identity
		}
		report.Uncached = report.Uncached || found.Uncached && e.IsNew() && !e.Invocation.Common.CacheOpaque
	}
	for _, s := range slices.Concat(found.Skipped, added.Kept) {
		report.Skipped = append(report.Skipped, skippedPlace{s.What, s.Err.Error(), remedy.ForCLI(s.Err)})
	}
	return report
}

// describe writes the report of the named contexts, or the summary of a search.
func (r additionReport) describe(all bool) string {
	var out strings.Builder
	if all {
		r.summarize(&out)
	} else {
		for _, c := range r.Contexts {
			fmt.Fprintf(&out, "Context %q: %s%s\n", c.Name, c.route(), c.details())
		}
	}
	if r.Identity != "" {
		fmt.Fprintf(&out, "Signs in with %s\n", oneline.Of(r.Identity))
	}
	describeIdentityChanges(&out, r.IdentityChanges)
	kept := slices.ContainsFunc(r.Contexts, func(c addedContext) bool { return c.Kept })
	if kept {
		out.WriteString("Existing contexts have kept their identities. To change one, give the flags to: kube-cloud-auth kubeconfig set CONTEXT\n")
	}
	if r.Uncached {
		fmt.Fprintf(&out, "These credentials are not cached. Adding %s\n", cloud.CacheOpaqueAdvice)
	}
	if r.DryRun {
		return out.String() + "Nothing was written.\n"
	}
	if r.CurrentContext != "" {
		fmt.Fprintf(&out, "The current context is %q\n", r.CurrentContext)
	}
	if len(r.Files) == 0 && len(r.Contexts) > 0 && !kept {
		out.WriteString("The kubeconfig was up to date.\n")
	}
	describeWritten(&out, r.Files)
	if len(r.duplicates) > 0 {
		fmt.Fprintf(&out, "The old names still work too. To remove them, run: kube-cloud-auth kubeconfig remove %s\n", shellword.Join(r.duplicates...))
	}
	if r.noCurrent && len(r.Contexts) > 0 {
		describeNoCurrent(&out, r.Contexts[0].Name)
	}
	return out.String()
}

// details says who the context signs in as, and how it differs from what was asked for.
func (c addedContext) details() string {
	if c.Kept {
		c.Identity = strings.TrimSpace("keeps its own identity " + c.Identity)
	}
	if text := strings.Trim(c.Identity+"; "+c.Note, "; "); text != "" {
		return " (" + oneline.Of(text) + ")"
	}
	return ""
}

func (c addedContext) route() string {
	if c.Tunnel == "" {
		return oneline.Of(c.Server)
	}
	return oneline.Of(c.Server + ", through a tunnel at " + c.Tunnel)
}

func (r additionReport) summarize(out *strings.Builder) {
	line := func(status, text string) { fmt.Fprintf(out, "%-9s  %s\n", status, oneline.Of(text)) }
	count := map[setup.Status]int{}
	for _, c := range r.Contexts {
		count[c.Status]++
		line(string(c.Status), c.Name+c.details())
	}
	for _, name := range r.Gone {
		line("gone", name)
	}
	for _, s := range r.Skipped {
		if line("skipped", s.What+": "+s.Reason); s.Remedy != "" {
			line("", "hint: "+s.Remedy)
		}
	}
	fmt.Fprintf(out, "%d added, %d changed, %d unchanged, %d gone, %d skipped\n",
		count[setup.Added], count[setup.Changed], count[setup.Unchanged], len(r.Gone), len(r.Skipped))
	switch {
	case len(r.Gone) > 0 && !r.Pruned:
		out.WriteString("To remove the contexts that are gone, add --prune.\n")
	case len(r.Gone) > 0 && !r.DryRun:
		out.WriteString("Removed the contexts that are gone.\n")
	}
}
