package gcpconfig

import (
	"fmt"
	"slices"
)

// Notes returns lines about what may surprise the user.
func (s *Resolved) Notes() []string {
	return slices.DeleteFunc([]string{s.IgnoredAccountNote(), s.otherLoginNote(), s.cacheNote()}, func(note string) bool { return note == "" })
}

// IgnoredAccountNote returns "" unless an account was asked for and is not used.
func (s *Resolved) IgnoredAccountNote() string {
	if s.Config.Account == "" || s.Account != "" {
		return ""
	}
	return fmt.Sprintf("the account %s is not used: as in gcloud, %s comes first", s.Config.Account, s.Description)
}

func (s *Resolved) cacheNote() string {
	switch {
	case s.IsOpaque() && !s.Config.CacheOpaque:
		return "this identity can change while local files stay the same, so its tokens are not cached unless opaque caching is on"
	case s.IsPlainAccessToken():
		return "an access token does not say when it expires, so it is neither cached nor renewed"
	case s.NeedsGcloud != "":
		return "gcloud is run for each new token, because the login " + s.NeedsGcloud
	}
	return ""
}

// otherLoginNote warns when the files show that kubectl and, say, Terraform's
// Google provider would not be the same person. Often only Google can tell.
func (s *Resolved) otherLoginNote() string {
	if s.Login != LoginGcloud && s.Login != LoginADC {
		return ""
	}
	var err error
	user, adc := s, s
	if s.Login == LoginADC {
		user, err = Resolve(Config{Login: LoginGcloud, Env: s.Env}, s.memo)
	} else {
		adc, err = Resolve(Config{Login: LoginADC, Env: s.Env}, s.memo)
	}
	if err != nil || user.RootName() == "" || adc.RootName() == "" || user.RootName() == adc.RootName() {
		return ""
	}
	return fmt.Sprintf("gcloud (%s) and Application Default Credentials (%s) are different identities", user.RootName(), adc.RootName())
}
