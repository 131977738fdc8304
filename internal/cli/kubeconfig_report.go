package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

// A printout is a report for people to read.
type printout struct{ strings.Builder }

// line adds a line, which no text from a file or a cloud can break.
func (p *printout) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	indent := len(text) - len(strings.TrimLeft(text, " "))
	p.WriteString(text[:indent] + oneline.Of(text) + "\n")
}

func (p *printout) identityChanges(changes []setup.IdentityChange) {
	for _, c := range changes {
		p.line("The context %q changes who it signs in as:", c.Context)
		p.line("  was: %s", c.Before)
		p.line("  now: %s", c.After)
	}
}

func (p *printout) written(files []kubeconfig.Written) {
	for _, file := range files {
		if file.Backup == "" {
			p.line("Wrote %s", file.Path)
		} else {
			p.line("Wrote %s (backup: %s)", file.Path, file.Backup)
		}
	}
}

func (p *printout) noCurrent(example string) {
	p.line("There is no current context. Choose one, as in: kubectl config use-context %s", shellword.Join(example))
}

func describeContexts(contexts []setup.ListedContext) string {
	if len(contexts) == 0 {
		return "There are no contexts. To add some, see: kube-cloud-auth kubeconfig add --help\n"
	}
	rows := [][]string{{"CURRENT", "NAME", "PLUGIN", "CLOUD", "BASTION", "IDENTITY"}}
	for _, c := range contexts {
		row := []string{""}
		if c.Current {
			row[0] = "*"
		}
		for _, cell := range []string{c.Name, string(c.Plugin), c.Cloud, c.Bastion, c.Identity} {
			row = append(row, cmp.Or(cell, "-"))
		}
		rows = append(rows, row)
	}
	return table(rows)
}

// describeAddition writes the report of the named contexts, or the summary of a search.
func describeAddition(r setup.Addition, isSearch bool) string {
	var p printout
	count, keptIdentity := map[string]int{}, false
	for _, c := range r.Contexts {
		count[c.Status]++
		keptIdentity = keptIdentity || c.KeptIdentity
		switch {
		case isSearch:
			p.line("%-9s  %s%s", c.Status, c.Context, details(c))
		case c.Tunnel != "":
			p.line("Context %q: %s, through a tunnel at %s%s", c.Context, c.Server, c.Tunnel, details(c))
		default:
			p.line("Context %q: %s%s", c.Context, c.Server, details(c))
		}
	}
	for _, name := range r.Gone {
		p.line("gone       %s", name)
	}
	for _, s := range r.Skipped {
		count[s.Status]++
		p.line("%-9s  %s: %s", s.Status, s.What, s.Reason)
		if s.Remedy != "" {
			p.line("           hint: %s", s.Remedy)
		}
	}
	if isSearch {
		p.line("%d added, %d changed, %d unchanged, %d gone, %d skipped",
			count["added"], count["changed"], count["unchanged"], len(r.Gone), count["skipped"])
	}
	if len(r.Gone) > 0 && !r.Pruned {
		p.line("To remove the contexts that are gone, add --prune.")
	} else if len(r.Gone) > 0 && !r.DryRun {
		p.line("Removed the contexts that are gone.")
	}

	if r.Identity != "" {
		p.line("Signs in with %s", r.Identity)
	}
	p.identityChanges(r.IdentityChanges)
	if keptIdentity {
		p.line("Existing contexts have kept their identities. To change one, give the flags to: kube-cloud-auth kubeconfig set CONTEXT")
	}
	if r.Uncached {
		p.line("These credentials are not cached. Adding %s", cloud.CacheOpaqueAdvice)
	}
	if r.DryRun {
		return p.String() + "Nothing was written.\n"
	}

	if r.CurrentContext != "" {
		p.line("The current context is %q", r.CurrentContext)
	}
	if len(r.Files) == 0 && len(r.Contexts) > 0 && !keptIdentity && count["kept"] == 0 {
		p.line("The kubeconfig was up to date.")
	}
	p.written(r.Files)
	if len(r.Duplicates) > 0 {
		p.line("The old names still work too. To remove them, run: kube-cloud-auth kubeconfig remove %s", shellword.Join(r.Duplicates...))
	}
	if r.NoCurrent && len(r.Contexts) > 0 {
		p.noCurrent(r.Contexts[0].Context)
	} else if r.NoCurrent && len(r.Files) > 0 {
		p.line("There is no current context.")
	}
	return p.String()
}

// details says who a context signs in as, and how it differs from what was asked for.
func details(c setup.Entry) string {
	if c.KeptIdentity {
		c.Identity = strings.TrimSpace("keeps its own identity " + c.Identity)
	}
	if text := strings.Trim(c.Identity+"; "+c.Note, "; "); text != "" {
		return " (" + text + ")"
	}
	return ""
}

func describeRemoval(r setup.Removal) string {
	var p printout
	verb := "Removed"
	if r.DryRun {
		verb = "Would remove"
	}
	list := func(kind string, names []string) {
		for _, name := range names {
			p.line("%s the %s %q", verb, kind, name)
		}
	}
	list("context", r.Contexts)
	list("cluster", r.Clusters)
	list("user", r.Users)
	for _, name := range r.KeptUsers {
		p.line("The user %q stays, as it may hold the only copy of its credentials. To delete it, run: kubectl config delete-user %s",
			name, shellword.Join(name))
	}
	if r.DryRun {
		return p.String() + "Nothing was written.\n"
	}
	p.written(r.Files)
	if r.WasCurrent {
		p.noCurrent("NAME")
	}
	return p.String()
}

func describeConversion(r setup.Conversion, verb string) string {
	var p printout
	var uncached []string
	for _, user := range r.Changed {
		p.line("User %q in %s:", user.User, user.File)
		for _, diff := range user.Diff {
			if diff.Before != nil {
				p.line("- %s: %s", diff.Field, diff.Before)
			}
			if diff.After != nil {
				p.line("+ %s: %s", diff.Field, diff.After)
			}
		}
		p.line("")
		if user.Uncached {
			uncached = append(uncached, strconv.Quote(user.User))
		}
	}
	for _, user := range r.Skipped {
		p.line("User %q in %s is left alone: %s", user.User, user.File, user.Reason)
		if user.Remedy != "" {
			p.line("hint: %s", user.Remedy)
		}
		p.line("")
	}
	if len(uncached) > 0 {
		p.line("The credentials of %s are not cached. Converting again with %s", strings.Join(uncached, ", "), cloud.CacheOpaqueAdvice)
		p.line("")
	}

	p.identityChanges(r.IdentityChanges)
	switch {
	case len(r.Changed) == 0:
		p.line("Nothing to %s.", verb)
	case r.DryRun:
		p.line("Users to %s: %d. Nothing was written.", verb, len(r.Changed))
	default:
		p.line("Users %sed: %d", verb, len(r.Changed))
		p.written(r.Files)
	}
	return p.String()
}
