package gcpconfig

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

// A UserLogin is a person's login that gcloud can start in a browser.
type UserLogin struct {
	ADC     bool   // Application Default Credentials, not gcloud's own login
	Account string // of gcloud's own login, or "" if it has none yet
}

// UserLogin returns the login that would replace the credentials, or supply them
// if there are none. There is none for a key, a token, federation, or a file that
// gcloud does not write.
func (s *Resolved) UserLogin() (_ UserLogin, ok bool) {
	file := s.File()
	if file.Name != "" && file.Type != TypeUser || s.Gcloud.Dir == "" {
		return UserLogin{}, false
	}
	if s.Account != "" {
		isPerson := !strings.HasSuffix(s.Account, ".gserviceaccount.com") && !strings.HasPrefix(s.Account, "principal:")
		return UserLogin{Account: s.Account}, isPerson && IsAccount(s.Account)
	}
	if _, isMachine := s.Root.(Machine); isMachine {
		return s.firstLogin(), true
	}
	return UserLogin{ADC: true}, file.Name == s.Gcloud.ADCFile()
}

// firstLogin is the login for a user who has none. A configuration with no name
// means that gcloud's own login was not looked for.
func (s *Resolved) firstLogin() UserLogin {
	return UserLogin{ADC: s.Gcloud.Name == ""}
}

// Command returns gcloud's command for an action, which is "login" or "revoke".
func (l UserLogin) Command(action string) []string {
	switch {
	case l.ADC:
		return []string{"gcloud", "auth", "application-default", action}
	case l.Account != "":
		return []string{"gcloud", "auth", action, l.Account}
	}
	return []string{"gcloud", "auth", action}
}

// Remedy gives the commands that start the login.
func (l UserLogin) Remedy() string {
	return "run: kube-cloud-auth login --context CONTEXT; or run: " + shellword.Join(l.Command("login")...)
}

// LoginFile returns the file in which gcloud saves a login.
func (s *Resolved) LoginFile(l UserLogin) string {
	if l.ADC {
		return s.Gcloud.ADCFile()
	}
	return s.Gcloud.LoginFile(l.Account)
}
