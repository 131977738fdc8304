package doctor

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

// A Report is the outcome of [Run]. Its JSON form is a promise: fields may be
// added, and none is renamed or removed. Its sentences may change.
type Report struct {
	ExitCode       int              `json:"exitCode"`
	Steps          []Step           `json:"steps"`
	Principal      string           `json:"principal,omitempty"`
	User           *User            `json:"user,omitempty"`
	RecentFailures []plugin.Failure `json:"recentFailures"`
}

// A User is who the cluster takes the caller to be.
type User struct {
	Name   string   `json:"username"`
	Groups []string `json:"groups"`
}

// A Status is how a step went.
type Status string

// The statuses. Only StatusFailed ends a run.
const (
	StatusOK      Status = "ok"
	StatusWarning Status = "warning"
	StatusSkipped Status = "skipped"
	StatusFailed  Status = "failed"
)

// A Step is one check on the way from a kubeconfig to a Kubernetes user.
type Step struct {
	Name         string   `json:"name"`
	Status       Status   `json:"status"`
	Milliseconds float64  `json:"milliseconds"`
	Summary      string   `json:"summary"`
	Notes        []string `json:"notes,omitempty"`
	Remedy       string   `json:"remedy,omitempty"`
}

func (s *Step) summarize(format string, args ...any) { s.Summary = fmt.Sprintf(format, args...) }

func (s *Step) skip(why string) { s.Status, s.Summary = StatusSkipped, why }

func (s *Step) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Step) warn(format string, args ...any) {
	s.Status = StatusWarning
	s.note(format, args...)
}

// A Printer writes a report for people, a step at a time.
type Printer struct {
	Out    io.Writer
	Colour bool
}

// Select Graphic Rendition codes.
const (
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "32"
	yellow = "33"
)

// step writes the step's line, and under it its notes and remedy.
func (p Printer) step(s Step) {
	const indent = "                           " // up to the summary
	marks := map[Status]string{
		StatusOK:      p.paint(green, "ok  "),
		StatusWarning: p.paint(yellow, "warn"),
		StatusSkipped: p.paint(faint, "skip"),
		StatusFailed:  p.paint(red, "FAIL"),
	}
	fmt.Fprintf(p.Out, "%s  %-10s %6.0f ms   %s\n", marks[s.Status], s.Name, s.Milliseconds, s.Summary)
	for _, note := range s.Notes {
		fmt.Fprintf(p.Out, "%s %s\n", indent, note)
	}
	if s.Remedy != "" {
		fmt.Fprintf(p.Out, "%s %s\n", p.paint(bold, "hint:"), s.Remedy)
	}
}

// failures writes the plugin's last failures, if there are any.
func (p Printer) failures(failures []plugin.Failure) {
	if len(failures) > 0 {
		fmt.Fprintf(p.Out, "\n%s\n", p.paint(bold, "The plugin's last failures, the newest last:"))
	}
	for _, f := range failures {
		fmt.Fprintf(p.Out, "  %s  %s  exit %d: %s\n", f.Time.Format(time.RFC3339), f.Target, f.ExitCode, f.Cause)
		if f.Remedy != "" {
			fmt.Fprintf(p.Out, "    hint: %s\n", f.Remedy)
		}
	}
}

func (p Printer) paint(code, text string) string {
	if !p.Colour {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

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
	known    []secret         // the longest first
	patterns []*regexp.Regexp // of a match, only the groups before and after the secret are kept
}

type secret struct{ value, replacement string }

func newRedactor(env environ.Env) *redactor {
	r := &redactor{patterns: []*regexp.Regexp{
		regexp.MustCompile(`(?i)\b((?:https?|socks5h?|ssh)://)\S*(@)`),
		regexp.MustCompile(`(?i)\b(https?://[^\s?"]*\?)[^\s"]+`),
		regexp.MustCompile(`\b(?:k8s-aws-v1\.|ya29\.|eyJ)[\w.=+/-]{8,}`),
		regexp.MustCompile(`(--external-id[ =])(?:'[^']*'|\\'|[^\s'])+`),
		// A command line that does not parse may have a secret in any place.
		regexp.MustCompile(`\b(argument |KUBE_CLOUD_AUTH_\w+ is )"(?:[^"\\]|\\.)*"`),
		regexp.MustCompile(`(bad flag syntax: |unknown shorthand flag: '.' in )\S+`),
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
	for _, pattern := range r.patterns {
		text = pattern.ReplaceAllString(text, "${1}"+redacted+"${2}")
	}
	text = regexp.MustCompile(`\b(AKIA|ASIA)[A-Z0-9]{8,}([A-Z0-9]{4})\b`).ReplaceAllString(text, "${1}...${2}")
	return oneline.Clip(text, maxLine)
}

func (r *redactor) cleanAll(texts []string) []string {
	cleaned := make([]string, len(texts))
	for i, text := range texts {
		cleaned[i] = r.clean(text)
	}
	return cleaned
}
