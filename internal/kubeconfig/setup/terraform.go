package setup

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// TerraformOptions selects the form of a provider block.
type TerraformOptions struct {
	Helm        bool // for the helm provider 3, not the kubernetes provider
	UseProvider bool // run the binary of the kubecloudauth provider
	Aliased     bool // add an alias that is made from the context's name
}

// Terraform returns a provider block for each entry.
func Terraform(entries []Entry, opts TerraformOptions, choose PortChooser) (string, error) {
	entries = slices.Clone(entries)
	if err := cmp.Or(checkCollisions(entries), assignPorts(entries, nil, choose)); err != nil {
		return "", err
	}
	var blocks []string
	contexts := map[string]string{} // by alias
	for _, e := range entries {
		alias := hclIdentifier(e.Context)
		if other, taken := contexts[alias]; taken {
			return "", token.ErrConfig.Errorf("%q and %q would both have the provider alias %s", other, e.Context, alias).
				WithRemedy("give an --alias that differs in its letters or digits")
		}
		contexts[alias] = e.Context
		var err error
		if e.inv, err = e.shared(); err != nil {
			return "", err
		}
		blocks = append(blocks, e.providerBlock(opts))
	}
	return strings.Join(blocks, "\n"), nil
}

// shared returns the entry with only the identity that was typed, since a block is
// committed, and runs for colleagues and in CI.
func (e Entry) shared() (cloud.Invocation, error) {
	rules := rulesOf(e.inv)
	flags := Flags{}
	for _, group := range slices.Concat(rules.Sources, rules.Roles) {
		if !e.typed.has(group[0]) {
			flags[group[0]] = nil
		}
	}
	if !e.typed.has(slices.Concat(rules.Sources...)...) {
		flags = flags.with(flagsOf(rules.SharedSource))
	}
	return override(e.inv, flags)
}

// An attribute is a name and its expression.
type attribute struct{ name, value string }

func (e Entry) providerBlock(opts TerraformOptions) string {
	var alias []attribute
	if opts.Aliased {
		alias = []attribute{{"alias", hclString(hclIdentifier(e.Context))}}
	}
	cluster := []attribute{
		{"host", hclString(e.Server)},
		{"cluster_ca_certificate", `base64decode("` + base64.StdEncoding.EncodeToString(e.caData) + `")`},
		{"tls_server_name", hclString(e.tlsName)},
		{"proxy_url", hclString(e.proxyURL)},
	}
	cluster = slices.DeleteFunc(cluster, func(a attribute) bool { return a.value == `""` || a.value == `base64decode("")` })

	command := hclString(e.command.Name)
	if opts.UseProvider {
		command = "provider::kubecloudauth::command()"
	}
	var args []string
	for _, arg := range e.args() {
		args = append(args, hclString(arg))
	}
	exec := []attribute{
		{"api_version", hclString(execcred.V1beta1)},
		{"command", command},
		{"args", "[" + strings.Join(args, ", ") + "]"},
	}

	if opts.Helm {
		return fmt.Sprintf("provider \"helm\" {\n%s  kubernetes = {\n%s\n    exec = {\n%s    }\n  }\n}\n",
			hclBody(alias, 2), hclBody(cluster, 4), hclBody(exec, 6))
	}
	return fmt.Sprintf("provider \"kubernetes\" {\n%s\n  exec {\n%s  }\n}\n", hclBody(append(alias, cluster...), 2), hclBody(exec, 4))
}

// hclBody aligns the attributes as `terraform fmt` does.
func hclBody(attributes []attribute, indent int) string {
	width := 0
	for _, a := range attributes {
		width = max(width, len(a.name))
	}
	var body strings.Builder
	for _, a := range attributes {
		fmt.Fprintf(&body, "%*s%-*s = %s\n", indent, "", width, a.name, a.value)
	}
	return body.String()
}

// hclString quotes text so that no part of it is a template.
func hclString(text string) string {
	out := []byte{'"'}
	for i, r := range text {
		switch rest := text[i:]; {
		case r == '"', r == '\\':
			out = append(out, '\\', byte(r))
		case strings.HasPrefix(rest, "${"), strings.HasPrefix(rest, "%{"):
			out = append(out, byte(r), byte(r))
		// The first of a pair could be read as the escape for the second.
		case strings.HasPrefix(rest, "$$"), strings.HasPrefix(rest, "%%"), r <= 0xffff && !unicode.IsPrint(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}

func hclIdentifier(name string) string {
	identifier := regexp.MustCompile(`[^A-Za-z0-9-]`).ReplaceAllString(name, "_")
	if strings.IndexAny(identifier, "0123456789-") == 0 {
		return "_" + identifier
	}
	return identifier
}
