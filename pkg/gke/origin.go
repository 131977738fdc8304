package gke

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
)

// An Origin says which credentials a [Source] uses, and why. It holds no secret.
type Origin struct {
	// Login is LoginGcloud or LoginADC, or empty for an injected identity. Login,
	// Account and Impersonate, copied into a [Config], pin this choice.
	Login Login

	// Account is the gcloud account in use, if that is what selects the credentials.
	Account string

	// Impersonate is the chain from the Config or from gcloud's settings. One that
	// a credentials file holds is not repeated here.
	Impersonate []string

	// Source and Reason are phrases for people: what the credentials are, and why
	// they won.
	Source, Reason string

	// Project and Location are the defaults for finding a cluster, if there are any.
	Project, Location string

	// Notes are lines about what may surprise the user.
	Notes []string
}

// Origin explains the identity. It uses no network and starts no process.
func (s *Source) Origin() (Origin, error) {
	id, err := resolve(&s.cfg)
	if err != nil {
		return Origin{}, err
	}
	defaults := id.gcloud
	if s.cfg.Login == LoginADC {
		// This login works however broken gcloud's files are.
		if loaded, err := gcloud.Load(id.env); err == nil {
			defaults = loaded
		}
	}
	notes := []string{id.ignoredAccountNote(&s.cfg), id.otherLoginNote(), id.speedNote(&s.cfg)}
	return Origin{
		Login:       id.login,
		Account:     id.account,
		Impersonate: slices.Clone(id.impersonate),
		Source:      id.source,
		Reason:      id.reason,
		Project:     cmp.Or(s.cfg.Project, defaults.Project.Value, id.base().Project),
		Location:    cmp.Or(defaults.Zone.Value, defaults.Region.Value),
		Notes:       slices.DeleteFunc(notes, func(note string) bool { return note == "" }),
	}, nil
}

func (id *identity) ignoredAccountNote(cfg *Config) string {
	if cfg.Account == "" || id.account != "" {
		return ""
	}
	return fmt.Sprintf("the account %s is not used: as in gcloud, %s comes first", cfg.Account, id.source)
}

func (id *identity) speedNote(cfg *Config) string {
	switch {
	case id.opaque() && !cfg.CacheOpaque:
		return "this identity can change with no local sign, so its tokens are not cached unless opaque caching is on"
	case id.method == byAccessToken && len(id.impersonate) == 0:
		return "an access token does not say when it ends, so it is neither cached nor renewed"
	case id.method == byGcloud:
		return "gcloud is run for each new token, because the login " + id.needsGcloud
	}
	return ""
}

// otherLoginNote warns when the files show that kubectl and, say, Terraform's
// Google provider would not be the same person. Often only Google can tell.
func (id *identity) otherLoginNote() string {
	if id.login == "" {
		return ""
	}
	login := LoginADC
	if id.login == LoginADC {
		login = LoginGcloud
	}
	other, err := resolve(&Config{Login: login, Env: id.env})
	if err != nil || id.ownName() == "" || other.ownName() == "" || other.ownName() == id.ownName() {
		return ""
	}
	user, adc := id, other
	if id.login == LoginADC {
		user, adc = other, id
	}
	return fmt.Sprintf("gcloud (%s) and Application Default Credentials (%s) are different identities", user.ownName(), adc.ownName())
}

// ownName is name without the impersonation that is added on top.
func (id *identity) ownName() string {
	plain := *id
	plain.impersonate = nil
	return plain.name()
}
