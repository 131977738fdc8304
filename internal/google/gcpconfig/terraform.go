package gcpconfig

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	terraformTokenVariable       = "GOOGLE_OAUTH_ACCESS_TOKEN"
	terraformImpersonateVariable = "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"
)

// TerraformVariables returns those of the credential variables of Terraform's
// Google provider that env sets. The provider uses the first.
func TerraformVariables(env environ.Env) (set []string) {
	for _, name := range []string{terraformTokenVariable, "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON"} {
		if env.Get(name) != "" {
			set = append(set, name)
		}
	}
	return set
}

// findTerraform follows that provider, in which each variable holds either the
// credentials or the path of a file with them.
func (s *Resolved) findTerraform() error {
	s.Login = LoginTerraform
	if target := strings.TrimSpace(s.Env.Get(terraformImpersonateVariable)); target != "" && len(s.Impersonate) == 0 {
		if !IsServiceAccount(target) {
			return token.ErrConfig.Errorf("%s does not hold the name of a service account", terraformImpersonateVariable).
				WithRemedy("set it to one email address, such as deploy@PROJECT.iam.gserviceaccount.com")
		}
		s.Impersonate = []string{target}
	}
	set := TerraformVariables(s.Env)
	if len(set) == 0 {
		s.Gcloud.Dir = GcloudDir(s.Env.With("CLOUDSDK_CONFIG=")) // Google's Go libraries ignore that variable
		return s.findADC("no variable of Terraform's Google provider is set and ")
	}
	name, value := set[0], s.Env.Get(set[0])
	s.Reason = "Terraform's Google provider would use " + name
	if name == terraformTokenVariable {
		isPath := filepath.IsAbs(value) || value[0] == '.' || value[0] == '~'
		if _, err := os.Stat(value); err != nil && !isPath {
			return s.useAccessToken(name, value)
		}
		return s.readSetting(name, value, s.useAccessTokenFile)
	}
	if text := strings.TrimLeft(value, "\uFEFF \t\r\n"); strings.HasPrefix(text, "{") {
		return s.useJSON(name, text)
	}
	return s.readSetting(name, value, s.useFile)
}
