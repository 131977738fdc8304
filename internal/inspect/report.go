package inspect

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

// WriteText writes the report for people.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-15s %s\n", name+":", oneline.Of(value))
		}
	}
	titles := map[Kind]string{
		KindEKS:         "EKS token",
		KindGoogle:      "Google access token",
		KindJWT:         "JSON Web Token",
		KindCertificate: "client certificate",
		KindOpaque:      "opaque token",
	}
	row("Kind", fmt.Sprintf("%s, %d bytes", titles[r.Kind], r.Bytes))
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
	_, err := io.WriteString(w, out.String())
	return err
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
