package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxTeamFile = 1 << 20

// The file comes from a colleague, so no key names a program, a variable, a local path,
// a server or a person's account. A profile or a Systems Manager document could.
var (
	matchKeys  = []string{"name", "account", "project", "region"}
	searchKeys = []string{"sso-session", "start-url", "sso-region", "sso-account", "sso-role", "assume-role-arn", "source",
		"project", "region", "location", "zone", "exclude"}
	clusterKeys = []string{"alias", "role-arn", "external-id", "duration", "forward-session-name", "impersonate-service-account",
		"bastion", "ssh-host-key", "tunnel-idle-timeout", "internal-ip", "dns-endpoint"}
)

// A TeamFile lists searches for clusters, and rules for those that they find.
type TeamFile struct {
	path, name      string
	searches, rules []item
}

// An item is a search or a rule.
type item struct {
	cloud *cloud.Cloud // of a search
	where string       // FILE:LINE
	keys  map[string]value
	match map[string]cloud.Patterns // of a rule
}

func (it item) has(key string) bool { return it.keys[key].texts != nil }

// A value is text as it is written, so an ID keeps its leading zeros.
type value struct {
	where string
	texts []string
}

func (v value) String() string { return strings.Join(v.texts, ",") }

// ReadTeamFile finds every mistake that it can without the network.
func ReadTeamFile(path string) (*TeamFile, error) {
	t := &TeamFile{path: path}
	top, err := t.read()
	if err != nil {
		return nil, err
	}
	name := top["name"]
	if name.Tag == "!!null" || !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(name.Value) {
		return nil, errAt(t.at(name), "name is needed, as one word of ASCII letters, digits and _.-")
	}
	t.name = name.Value
	if top["eks"].Kind+top["gke"].Kind == 0 { // a file that was cut short would remove every context
		return nil, errAt(t.at(name), "eks or gke is needed")
	}
	for _, provider := range entry.Clouds() {
		searches, err := t.items(top[provider.Name], provider)
		if err != nil {
			return nil, err
		}
		t.searches = append(t.searches, searches...)
	}
	t.rules, err = t.items(top["clusters"], nil)
	return t, err
}

// read returns the keys at the top of the file.
func (t *TeamFile) read() (map[string]yaml.Node, error) {
	text, err := safefile.ReadText(t.path, maxTeamFile)
	if err != nil {
		return nil, err
	}
	text = strings.ReplaceAll(text, "\u00a0", " ") // as pasted from a wiki
	var document, next yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err = decoder.Decode(&document); err == nil {
		err = decoder.Decode(&next)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, token.ErrConfig.Errorf("%s", kubeconfig.SyntaxError(t.path, text, err)).
			WithRemedy("correct the YAML; indent with spaces, and quote a value that starts with { or *")
	case document.IsZero() || err == nil && next.Content[0].Tag != "!!null":
		return nil, errAt(t.at(next), "a team file is one YAML document")
	}
	return t.mapping(document.Content[0], []string{"name", "eks", "gke", "clusters"})
}

func (t *TeamFile) at(node yaml.Node) string { return fmt.Sprint(t.path, ":", max(node.Line, 1)) }

func errAt(where, format string, args ...any) error {
	return token.ErrConfig.Errorf("%s: %w", where, fmt.Errorf(format, args...)).
		WithRemedy("correct the file; for an example, run: %s kubeconfig sync --help", execentry.Self)
}

// elements takes any other value for a list of one, and a missing one for an empty list.
func elements(node *yaml.Node) []*yaml.Node {
	if node = cmp.Or(node.Alias, node); node.Kind == yaml.SequenceNode || node.IsZero() {
		return node.Content
	}
	return []*yaml.Node{node}
}

func (t *TeamFile) mapping(node *yaml.Node, allowed []string) (fields map[string]yaml.Node, _ error) {
	if node = cmp.Or(node.Alias, node); node.Kind != yaml.MappingNode {
		return nil, errAt(t.at(*node), "expected keys such as %s", allowed[0])
	}
	if err := node.Decode(&fields); err != nil {
		return nil, errAt(t.path, "%s", strings.Join(strings.Fields(err.Error()), " "))
	}
	for key := range slices.Chunk(node.Content, 2) {
		if field, ok := fields[key[0].Value]; ok {
			field.Line = key[0].Line // a list starts below its key
			fields[key[0].Value] = field
		}
	}
	for _, key := range sortedKeys(fields) {
		if !slices.Contains(allowed, key) {
			return nil, token.ErrConfig.Errorf("%s: a team file cannot have the key %.40q here", t.at(fields[key]), key).
				WithRemedy("use any of %s; give your own settings to: %s kubeconfig set", strings.Join(allowed, ", "), execentry.Self)
		}
	}
	return fields, nil
}

// items reads a cloud's searches, or for nil the rules.
func (t *TeamFile) items(list yaml.Node, provider *cloud.Cloud) (items []item, _ error) {
	allowed, providers := slices.Concat(matchKeys, clusterKeys), entry.Clouds()
	if provider != nil {
		fs := new(Query).bind(provider)
		allowed = slices.DeleteFunc(slices.Concat(searchKeys, clusterKeys), func(key string) bool { return fs.Lookup(key) == nil })
		providers = []*cloud.Cloud{provider}
	}
	for _, node := range elements(&list) {
		fields, err := t.mapping(node, allowed)
		if err != nil {
			return nil, err
		}
		it := item{provider, t.at(*node), map[string]value{}, map[string]cloud.Patterns{}}
		for _, key := range sortedKeys(fields) {
			v := value{where: t.at(fields[key])}
			for _, scalar := range elements(new(fields[key])) {
				scalar = cmp.Or(scalar.Alias, scalar)
				text := strings.TrimSpace(scalar.Value)
				if scalar.Tag == "!!null" || text == "" || text[0] == '-' || oneline.Of(text) != text {
					return nil, errAt(v.where, "%s needs text on one line, with no dash in front, and in quotes if it starts with {", key)
				}
				v.texts = append(v.texts, text)
			}
			var patterns cloud.Patterns
			switch {
			case len(v.texts) == 0:
				return nil, errAt(v.where, "%s is empty", key)
			case provider != nil || !slices.Contains(matchKeys, key):
				it.keys[key] = v
			case patterns.Set(v.String()) != nil:
				return nil, errAt(v.where, "%s needs names or patterns, such as prod-*", key)
			default:
				it.match[key] = patterns
			}
		}
		for _, c := range providers { // until one that the item is for
			if _, err = it.query(Query{}, c, item{}); !errors.Is(err, errOtherCloud) {
				break
			}
		}
		if err != nil {
			return nil, err
		}
		items = append(items, it)
	}
	return items, nil
}

// errOtherCloud stands between a setting and a cloud in a message. A rule may suit another cloud.
var errOtherCloud = errors.New("is not for")

// bind makes q a search of one cloud, and returns the flags that the file's keys set.
func (q *Query) bind(provider *cloud.Cloud) *pflag.FlagSet {
	fs, login := execentry.NewFlagSet(), execentry.NewFlagSet()
	q.All, q.Cloud, q.Finder = true, provider, provider.BindFinder(fs)
	fs.Var(&q.Exclude, "exclude", "")
	fs.StringVar(&q.Alias, "alias", "", "")
	q.Settings.Tunnel.Bind(fs)
	provider.BindLogin(login, true)
	fs.AddFlagSet(login)
	return fs
}

// query gives the keys of a search and of a rule to the flags of "add --all".
func (it item) query(q Query, provider *cloud.Cloud, rule item) (Query, error) {
	fs, flags := q.bind(provider), &q.Settings.Tunnel
	keys, where := maps.Clone(it.keys), cmp.Or(rule.where, it.where)
	maps.Copy(keys, rule.keys)
	for _, key := range sortedKeys(keys) {
		v, flag := keys[key], fs.Lookup(key)
		if flag == nil {
			return q, errAt(v.where, "%s %w %s clusters", key, errOtherCloud, provider.Name)
		} else if flag.Value.Type() != "stringArray" {
			v.texts = []string{v.String()}
		}
		for _, text := range v.texts {
			if err := fs.Set(key, text); err != nil && flag.Value.Type() == "bool" {
				return q, errAt(v.where, "%s is true or false", key)
			} else if err != nil {
				return q, errAt(v.where, "%s cannot be %q: %w", key, text, errors.Unwrap(err))
			}
		}
		// After each key, so that an error has its line.
		sample := *flags
		sample.Server, sample.ProxyURL = "https://cluster", "http://127.0.0.1:1024"
		if tunnel.IsSSM(flags.Bastion) && !provider.Rules.SSM {
			return q, errAt(v.where, "an ssm:// bastion %w %s clusters", errOtherCloud, provider.Name)
		} else if err := cmp.Or(q.validate(), tunnel.Validate(sample)); err != nil {
			return q, fmt.Errorf("%s: %w", v.where, err)
		}
	}
	switch {
	case fs.Changed("start-url") != fs.Changed("sso-region") || fs.Changed("start-url") && !fs.Changed("sso-session"):
		return q, errAt(where, "start-url and sso-region need each other, and sso-session")
	case flags.Bastion == "" && *flags != (execentry.Tunnel{}):
		return q, errAt(where, "the settings of a tunnel need a bastion")
	}
	q.Typed = Typed(fs, slices.Concat(provider.Rules.Identity(), TunnelFlags()))
	return q, nil
}

// ruleFor returns the index of the first rule that matches, or -1.
func (t *TeamFile) ruleFor(e Entry) int {
	return slices.IndexFunc(t.rules, func(rule item) bool { return rule.matches(e) })
}

func (it item) matches(e Entry) bool {
	alias := e.found.Alias
	names := map[string][]string{
		"name":               {alias.Name},
		"region":             {alias.Region},
		rulesOf(e.inv).Owner: {alias.Account, alias.AccountName},
	}
	for key, patterns := range it.match {
		if !patterns.Match(names[key]...) {
			return false
		}
	}
	return true
}

// unusedPatterns describes those in a rule's lists that choose none of the entries.
func (it item) unusedPatterns(entries []Entry) (unused []string) {
	for _, key := range sortedKeys(it.match) {
		narrowed := item{match: maps.Clone(it.match)}
		for _, pattern := range it.match[key] {
			if narrowed.match[key] = (cloud.Patterns{pattern}); !slices.ContainsFunc(entries, narrowed.matches) {
				unused = append(unused, fmt.Sprintf("%s %s in the rule at %s", key, pattern, it.where))
			}
		}
	}
	return unused
}
