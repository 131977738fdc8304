package doctor

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

const (
	redacted = "[redacted]"

	// Values are never printed on purpose. Looking for shorter ones than this,
	// such as "1" or "true", would only garble other words.
	minSecret = 6

	maxLine = 2000
)

// A redactor makes text fit for a bug report. Steps already avoid secrets; this
// catches those that another program's error, or an old failure, has quoted.
type redactor struct {
	known    []secret // the longest first
	patterns []pattern
}

type secret struct{ value, replacement string }

type pattern struct {
	match       *regexp.Regexp
	replacement string
}

func newRedactor(env environ.Env) *redactor {
	r := &redactor{patterns: []pattern{
		{regexp.MustCompile(`(?i)\b((?:https?|socks5h?|ssh)://)\S*@`), "${1}" + redacted + "@"},
		{regexp.MustCompile(`(?i)\b(https?://[^\s?"]*\?)[^\s"]+`), "${1}" + redacted},
		{regexp.MustCompile(`\b(k8s-aws-v1\.|ya29\.|eyJ)[\w.=+/-]{8,}`), redacted},
		{regexp.MustCompile(`\b(AKIA|ASIA)[A-Z0-9]{8,}([A-Z0-9]{4})\b`), "${1}...${2}"},
		{regexp.MustCompile(`(--external-id[ =])(?:'[^']*'|\\'|[^\s'])+`), "${1}" + redacted},
		// A command line that does not parse may have a secret in any place.
		{regexp.MustCompile(`\b(argument |KUBE_CLOUD_AUTH_\w+ is )"(?:[^"\\]|\\.)*"`), "${1}" + redacted},
		{regexp.MustCompile(`(bad flag syntax: |unknown shorthand flag: '.' in )\S+`), "${1}" + redacted},
	}}
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); namesSecret(name) {
			r.hide(value, "$"+name)
		}
	}
	return r
}

func namesSecret(variable string) bool {
	words := strings.Split(strings.ToUpper(variable), "_")
	return words[len(words)-1] != "FILE" && slices.ContainsFunc(words, func(word string) bool {
		return word == "SECRET" || word == "TOKEN" || word == "PASSWORD" || word == "KEY"
	})
}

// hide has value replaced by replacement from now on, also where %q has escaped it.
func (r *redactor) hide(value, replacement string) {
	if value = strings.TrimSpace(value); len(value) < minSecret {
		return
	}
	quoted := strconv.Quote(value)
	r.known = append(r.known, secret{value, replacement}, secret{quoted[1 : len(quoted)-1], replacement})
	slices.SortStableFunc(r.known, func(a, b secret) int { return len(b.value) - len(a.value) })
}

// clean returns one bounded line, with no secret and no escape sequence.
func (r *redactor) clean(text string) string {
	var pairs []string
	for _, s := range r.known {
		pairs = append(pairs, s.value, s.replacement)
	}
	text = oneline.Of(strings.NewReplacer(pairs...).Replace(text))
	for _, p := range r.patterns {
		text = p.match.ReplaceAllString(text, p.replacement)
	}
	return oneline.Clip(text, maxLine)
}

func (r *redactor) cleanAll(texts []string) []string {
	cleaned := make([]string, len(texts))
	for i, text := range texts {
		cleaned[i] = r.clean(text)
	}
	return cleaned
}
