package gke

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/gcloud"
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
	case id.method == byGcloud:
		return "gcloud is run for each new token, because the login " + id.needsGcloud
	}
	return ""
}

// otherLoginNote warns when kubectl and, say, Terraform's Google provider would
// not be the same person.
func (id *identity) otherLoginNote() string {
	if id.login == "" {
		return ""
	}
	user, adc := id, id
	var err error
	if id.login == LoginGcloud {
		adc, err = resolve(&Config{Login: LoginADC, Env: id.env})
	} else {
		user, err = resolve(&Config{Login: LoginGcloud, Env: id.env})
	}
	if err != nil || user.method == byMetadata || adc.method == byMetadata && !adc.metadata.Certain {
		return ""
	}
	verb := "may be"
	switch userName, adcName := user.ownName(), adc.ownName(); {
	case user.sameCredentials(adc), userName != "" && userName == adcName:
		return ""
	case userName != "" && adcName != "":
		verb = "are"
	}
	inUse := "gcloud's login is"
	if id.login == LoginADC {
		inUse = "the latter are"
	}
	return fmt.Sprintf("gcloud (%s) and Application Default Credentials (%s) %s different identities; %s used here",
		cmp.Or(user.ownName(), user.source), cmp.Or(adc.ownName(), adc.source), verb, inUse)
}

// ownName is name without the impersonation that is added on top.
func (id *identity) ownName() string {
	plain := *id
	plain.impersonate = nil
	return plain.name()
}

func (id *identity) sameCredentials(other *identity) bool {
	if id.file == nil || other.file == nil {
		return false
	}
	sameLogin := id.file.RefreshToken != "" && id.file.RefreshToken == other.file.RefreshToken
	return sameLogin || id.fileText == other.fileText
}
