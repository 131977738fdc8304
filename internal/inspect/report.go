package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekstoken"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

// A Report is what a token says about itself. Its JSON form is stable:
// fields may be added, and none is renamed or removed.
type Report struct {
	Kind           string          `json:"kind"` // eks, google or jwt; in an ExecCredential also certificate or opaque
	Bytes          int             `json:"bytes"`
	Expires        time.Time       `json:"expires,omitzero"`
	SecondsLeft    *int64          `json:"secondsLeft,omitempty"`
	EKS            *ekstoken.Info  `json:"eks,omitempty"`
	JWT            *JWT            `json:"jwt,omitempty"`
	ExecCredential *ExecCredential `json:"execCredential,omitempty"`
	Problems       []Problem       `json:"problems"`
	Notes          []string        `json:"notes"`

	now time.Time
}

// A Problem is a rule that the token breaks.
type Problem struct {
	Rule   string `json:"rule"`
	Detail string `json:"detail"`
}

// JWT holds the identity claims of a JSON Web Token. Others may be private.
type JWT struct {
	Issuer   string    `json:"issuer,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Email    string    `json:"email,omitempty"`
	Audience []string  `json:"audience,omitempty"`
	Issued   time.Time `json:"issued,omitzero"`
}

// ExecCredential is what a plugin told client-go about the token.
type ExecCredential struct {
	APIVersion string    `json:"apiVersion"`
	Expires    time.Time `json:"expires,omitzero"`
}

func (r *Report) addProblem(rule, detail string) {
	r.Problems = append(r.Problems, Problem{rule, detail})
}

func (r *Report) addNote(text string) { r.Notes = append(r.Notes, text) }

// String returns the report for people.
func (r *Report) String() string {
	var out strings.Builder
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-15s %s\n", name+":", oneline.Of(value))
		}
	}
	row("Kind", fmt.Sprintf("%s, %d bytes", r.Kind, r.Bytes))
	if e := r.EKS; e != nil {
		row("Region", e.Region)
		row("STS host", e.Host)
		row("Access key ID", e.AccessKeyID)
		row("Signed", r.formatTime(e.Signed, "from now"))
	}
	if j := r.JWT; j != nil {
		row("Issuer", j.Issuer)
		row("Subject", j.Subject)
		row("Email", j.Email)
		row("Audience", strings.Join(j.Audience, ", "))
		row("Issued", r.formatTime(j.Issued, "from now"))
	}
	row("Expires", r.formatTime(r.Expires, "left"))
	if c := r.ExecCredential; c != nil {
		row("ExecCredential", c.APIVersion)
		row("Reused until", r.formatTime(c.Expires, "left"))
	}
	for _, problem := range r.Problems {
		row("Problem", problem.Detail+" ["+problem.Rule+"]")
	}
	if len(r.Problems) == 0 {
		row("Problems", "none that can be seen offline")
	}
	for _, note := range r.Notes {
		row("Note", note)
	}
	return out.String()
}

func (r *Report) formatTime(t time.Time, ahead string) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(r.now):
		return fmt.Sprintf("%s (%s %s)", t.Format(time.RFC3339), formatDuration(t.Sub(r.now)), ahead)
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), formatDuration(r.now.Sub(t)))
}

func formatDuration(d time.Duration) string { return d.Round(time.Second).String() }
