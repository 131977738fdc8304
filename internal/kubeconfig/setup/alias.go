package setup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// expandAlias replaces each field such as {{.Name}} in template. The linker could
// drop no unused method if text/template ran here, and the binary would be far larger.
func expandAlias(template string, f cloud.AliasFields) (string, error) {
	accountName := strings.Join(strings.Fields(f.AccountName), "-")
	values := map[string]string{
		".Name": f.Name, ".Account": f.Account, ".AccountName": cmp.Or(accountName, f.Account), ".Project": f.Account,
		".Region": f.Region, ".Location": f.Region, ".Profile": f.Profile, ".Role": f.Role,
	}
	var name strings.Builder
	for {
		literal, rest, opened := strings.Cut(template, "{{")
		if name.WriteString(literal); !opened {
			return name.String(), nil
		}
		field, rest, closed := strings.Cut(rest, "}}")
		value, known := values[strings.TrimSpace(field)]
		switch {
		case !closed || !known:
			return "", token.ErrConfig.Errorf("the alias has %q, which is not a field", "{{"+field).
				WithRemedy("use any of {{%s}}", strings.Join(slices.Sorted(maps.Keys(values)), "}}, {{"))
		case value == "":
			return "", token.ErrConfig.Errorf("the alias has {{%s}}, which the cluster %s lacks", field, f.Name).
				WithRemedy("leave that field out")
		}
		name.WriteString(value)
		template = rest
	}
}

// checkAlias finds a mistake in template before anything is looked up.
func checkAlias(template string) error {
	_, err := expandAlias(template, cloud.AliasFields{Name: "-", Account: "-", Region: "-", Profile: "-", Role: "-"})
	return err
}

// checkCollisions refuses two entries that would overwrite each other.
func checkCollisions(entries []Entry) error {
	const remedy = "make the names differ with %s, as in '{{.Name}}-{{.Account}}-{{.Region}}'; {{.Profile}} tells profiles apart"
	byContext, byUser := map[string]Entry{}, map[string]Entry{}
	for _, e := range entries {
		if other, ok := byContext[e.Context]; ok {
			return token.ErrConfig.Errorf("two contexts would be named %q: %s and %s", e.Context, other.describe(), e.describe()).WithRemedy(remedy, "--alias")
		}
		if other, ok := byUser[e.User]; ok && !slices.Equal(e.Args(), other.Args()) {
			return token.ErrConfig.Errorf("two users would be named %q: %s and %s", e.User, other.describe(), e.describe()).WithRemedy(remedy, "--user-alias")
		}
		byContext[e.Context], byUser[e.User] = e, e
	}
	return nil
}

func (e Entry) describe() string { return e.Cluster + " (" + describeIdentity(e.Invocation) + ")" }
