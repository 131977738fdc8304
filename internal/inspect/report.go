package inspect

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

// WriteText writes the report for people, as of now.
func (r *Report) WriteText(w io.Writer, now time.Time) error {
	var out strings.Builder
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-15s %s\n", name+":", oneline.Of(value))
		}
	}
	row("Kind", fmt.Sprintf("%s, %d bytes", r.Kind.title(), r.Bytes))
	if e := r.EKS; e != nil {
		row("Region", e.Region)
		row("STS host", e.Host)
		row("Access key ID", e.AccessKeyID)
		row("Signed", formatTime(e.Signed, now, "from now"))
	}
	if j := r.JWT; j != nil {
		row("Issuer", j.Issuer)
		row("Subject", j.Subject)
		row("Email", j.Email)
		row("Audience", strings.Join(j.Audience, ", "))
		row("Issued", formatTime(j.Issued, now, "from now"))
	}
	row("Expires", formatTime(r.Expires, now, "left"))
	if c := r.ExecCredential; c != nil {
		row("ExecCredential", c.APIVersion)
		row("Reused until", formatTime(c.Expires, now, "left"))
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
	_, err := io.WriteString(w, out.String())
	return err
}

func (k Kind) title() string {
	switch k {
	case KindEKS:
		return "EKS token"
	case KindGoogle:
		return "Google access token"
	case KindJWT:
		return "JSON Web Token"
	case KindCertificate:
		return "client certificate"
	}
	return "opaque token"
}

func formatTime(t, now time.Time, ahead string) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return fmt.Sprintf("%s (%s %s)", t.Format(time.RFC3339), formatDuration(t.Sub(now)), ahead)
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), formatDuration(now.Sub(t)))
}
