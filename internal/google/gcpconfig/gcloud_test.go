package gcpconfig

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func FuzzProperties(f *testing.F) {
	f.Add("[core]\naccount = dev@example.com\n[auth]\nimpersonate_service_account = a@example.com, b@example.com\n")
	f.Add("[core]\naccount = principal://iam.googleapis.com/locations/global/workforcePools/pool/subject/dev\n")
	f.Add("[Core]\naccount = .:./x\n[proxy]\ntype = http\naddress = ::1\nport = 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ini.Parse("config_default", text)
		if err != nil {
			return
		}
		c := &Gcloud{Dir: "gcloud"}
		if err := c.read(file); err != nil {
			if !errors.Is(err, token.ErrConfig) || !strings.HasPrefix(err.Error(), "config_default, line ") {
				t.Errorf("the error does not name the file and line: %v", err)
			}
			return
		}
		if path := c.LoginFile(c.Get(accountProperty)); !strings.HasPrefix(path, filepath.Join(c.Dir, loginsDir)+string(filepath.Separator)) {
			t.Errorf("the account %q leads to %s", c.Get(accountProperty), path)
		}
	})
}

func FuzzHelperOutput(f *testing.F) {
	f.Add([]byte(`{"credential": {"access_token": "ya29.token", "token_expiry": "2030-01-01T00:00:00Z"}}`))
	f.Add([]byte(`{"credential": {"access_token": "ya29.token", "token_expiry": null}}`))
	f.Add([]byte(`ya29.token`))
	f.Fuzz(func(t *testing.T, output []byte) {
		printed, err := parseHelperOutput(output)
		if err != nil && strings.Contains(err.Error(), "ya29") {
			t.Errorf("the error quotes the output: %v", err)
		}
		if err == nil && (printed.AccessToken == "" || printed.Expiry.IsZero()) {
			t.Error("an incomplete token was accepted")
		}
	})
}
