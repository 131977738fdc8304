package gke

import (
	"fmt"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
)

// An Origin says which credentials a [Source] uses, and why. It holds no secret.
type Origin struct {
	// Login is never LoginAuto, and is empty for an injected identity or an OIDC
	// source. Login, Account and Impersonate, copied into a [Config], pin this choice.
	Login Login

	// Account is the gcloud account in use, if that is what selects the credentials.
	Account string

	// Impersonate is the chain from the Config or from gcloud's settings. One that
	// a credentials file holds is not repeated here.
	Impersonate []string

	// Source and Reason are phrases for people: what the credentials are, and why
	// they were chosen.
	Source, Reason string

	// Project and Location are the defaults for finding a cluster, if there are any.
	Project, Location string

	// Notes are lines about what may surprise the user.
	Notes []string
}

// Origin explains the identity. It uses no network and starts no process.
func (s *Source) Origin() (Origin, error) {
	setup, err := s.resolve()
	if err != nil {
		return Origin{}, err
	}
	project, location := setup.Defaults()
	notes := []string{s.ignoredAccountNote(setup), otherLoginNote(setup), s.cacheNote(setup)}
	return Origin{
		Login:       Login(setup.Login),
		Account:     setup.Account,
		Impersonate: slices.Clone(setup.Impersonate),
		Source:      setup.Description,
		Reason:      setup.Reason,
		Project:     project,
		Location:    location,
		Notes:       slices.DeleteFunc(notes, func(note string) bool { return note == "" }),
	}, nil
}

func (s *Source) ignoredAccountNote(setup *gcpconfig.Setup) string {
	if s.cfg.Account == "" || setup.Account != "" {
		return ""
	}
	return fmt.Sprintf("the account %s is not used: as in gcloud, %s comes first", s.cfg.Account, setup.Description)
}

func (s *Source) cacheNote(setup *gcpconfig.Setup) string {
	switch {
	case setup.IsOpaque() && !s.cfg.CacheOpaque:
		return "this identity can change while local files stay the same, so its tokens are not cached unless opaque caching is on"
	case setup.IsPlainAccessToken():
		return "an access token does not say when it expires, so it is neither cached nor renewed"
	case setup.NeedsGcloud != "":
		return "gcloud is run for each new token, because the login " + setup.NeedsGcloud
	}
	return ""
}

// otherLoginNote warns when the files show that kubectl and, say, Terraform's
// Google provider would not be the same person. Often only Google can tell.
func otherLoginNote(setup *gcpconfig.Setup) string {
	if setup.Login != gcpconfig.LoginGcloud && setup.Login != gcpconfig.LoginADC {
		return ""
	}
	var err error
	user, adc := setup, setup
	if setup.Login == gcpconfig.LoginADC {
		user, err = gcpconfig.Resolve(gcpconfig.Options{Login: gcpconfig.LoginGcloud}, setup.Env)
	} else {
		adc, err = gcpconfig.Resolve(gcpconfig.Options{Login: gcpconfig.LoginADC}, setup.Env)
	}
	if err != nil || user.RootName() == "" || adc.RootName() == "" || user.RootName() == adc.RootName() {
		return ""
	}
	return fmt.Sprintf("gcloud (%s) and Application Default Credentials (%s) are different identities", user.RootName(), adc.RootName())
}
