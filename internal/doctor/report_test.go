package doctor

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

func TestRedactor(t *testing.T) {
	r := newRedactor(environ.Env{"AWS_SECRET_ACCESS_KEY=abc/def+ghi", "API_TOKEN=abc/def", "AWS_WEB_IDENTITY_TOKEN_FILE=/run/token", "KEY=1"})
	r.hide("two\nlines", redacted)
	for text, want := range map[string]string{
		"got abc/def+ghi and abc/def":                "got $AWS_SECRET_ACCESS_KEY and $API_TOKEN",
		"1 of /run/token":                            "1 of /run/token",
		"two\nlines, " + `"two\nlines"`:              `[redacted], "[redacted]"`,
		"via socks5://dev:p@ss/x@proxy:1080 failed":  "via socks5://[redacted]@proxy:1080 failed",
		`Get "https://sts.test/?X-Amz-Signature=1"`:  `Get "https://sts.test/?[redacted]"`,
		"principal://iam.test/subject/d@example.com": "principal://iam.test/subject/d@example.com",
		"ya29.a0AbCdEfGh, k8s-aws-v1.aHR0cHM6Ly9z":   "[redacted], [redacted]",
		"key AKIAEXAMPLEEXAMPLE12":                   "key AKIA...LE12",
		`--external-id 'a b'\''c' --region r`:        "--external-id [redacted] --region r",
		`invalid argument "a \" b" for "--cache"`:    `invalid argument [redacted] for "--cache"`,
	} {
		if got := r.clean(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	if got := r.clean(strings.Repeat("é", maxLine)); len(got) > maxLine+len("...") {
		t.Errorf("a line of %d bytes", len(got))
	}
}

func FuzzRedactor(f *testing.F) {
	f.Add("Get https://dev:", "@host\n\x1b[2J")
	r := newRedactor(environ.Env{"API_TOKEN=" + testSecret})
	f.Fuzz(func(t *testing.T, before, after string) {
		if got := r.clean(before + testSecret + after); strings.Contains(got, testSecret) || strings.ContainsAny(got, "\n\x1b") {
			t.Errorf("%q", got)
		}
	})
}
