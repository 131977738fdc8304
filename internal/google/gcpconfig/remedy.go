package gke

import (
	"cmp"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (id *identity) noCredentials(metadataState string) error {
	command := "gcloud auth login"
	if id.login == LoginADC && id.gcloud.Name == "" { // gcloud's login was not looked for
		command = "gcloud auth application-default login"
	}
	return token.ErrLogin.Errorf("no Google credentials: %s, and %s", id.reason, metadataState).
		WithRemedy("run: %s", command)
}

func (id *identity) noLogin() error {
	return token.ErrLogin.Errorf("gcloud has no login for %s", id.account).WithRemedy("%s", id.loginRemedy())
}

// loginRemedy says how to replace the credentials.
func (id *identity) loginRemedy() string {
	where := cmp.Or(id.fileName, id.source)
	isUser := id.base().RefreshToken != ""
	switch {
	case id.method == byAccessToken:
		return "replace " + id.source + " with a fresh one, or remove it"
	case strings.HasSuffix(id.account, ".gserviceaccount.com"):
		return "run: gcloud auth activate-service-account " + shellword.Join(id.account) + " --key-file=KEY_FILE"
	case strings.HasPrefix(id.account, "principal:"):
		return "run: gcloud auth login --login-config=LOGIN_CONFIG_FILE"
	case id.account != "":
		return "run: gcloud auth login " + shellword.Join(id.account)
	case id.login == "":
		return "supply new credentials"
	case id.file == nil:
		return "run: gcloud auth login"
	case !isUser:
		return "replace " + where + " with working credentials"
	}
	command := "run: gcloud auth application-default login"
	if target := id.file.Target(); target != "" {
		command += " --impersonate-service-account=" + shellword.Join(target)
	}
	if id.fileName != id.gcloud.ADCFile() {
		command += ", and copy the file that it writes to " + where
	}
	return command
}

// tokenRefused is the error for an API that does not know the token at all.
func (id *identity) tokenRefused(refusal *api.Refusal) error {
	return token.ErrLogin.Errorf("Google does not accept %s: %w", id.source, refusal).WithRemedy("%s", id.loginRemedy())
}
