package gke

import (
	"cmp"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/metadata"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/subject"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	googleTokenURL = "https://oauth2.googleapis.com/token"
	googleSTSURL   = "https://sts.googleapis.com/"
	googleIAMURL   = "https://iamcredentials.googleapis.com/"
)

// A method is a way to get the first token, beneath any impersonation.
type method string

const (
	byAccessToken method = "access token"
	byFile        method = "credentials"
	byMetadata    method = "metadata server"
	byAccountName method = "account name" // a gcloud account that has no file
	byGcloud      method = "gcloud"
	byTokenSource method = "token source"
	byFederation  method = "federation"
)

// An identity is one snapshot of everything local that says who signs in. The
// key and the token both come from it, so they cannot disagree.
type identity struct {
	method method
	login  Login  // LoginGcloud or LoginADC; "" if injected
	source string // what the credentials are, for people to read
	reason string // why these and no others

	env    environ.Env
	gcloud *gcloud.Config

	account      string // gcloud's, if that is what selected the credentials
	accessToken  string
	file         *credfile.File
	fileName     string
	fileText     string
	subjectToken string // of federation from a file
	metadata     metadata.Server
	needsGcloud  string // why, for byGcloud

	impersonate []string // on top of any in file
}

func (id *identity) key(cfg *Config) token.Key {
	parts := []string{
		"gke", string(id.method), cfg.CacheKey,
		id.account, id.accessToken, id.fileText, id.subjectToken, id.metadata.Host,
		strings.Join(id.impersonate, ","),
		id.tokenURL(), id.gcloud.IAMURL.Value, id.gcloud.Universe.Value,
	}
	switch {
	case id.method == byTokenSource && cfg.CacheKey == "", id.method == byFederation && cfg.CacheKey == "":
		return token.Key{}
	case id.opaque() && !cfg.CacheOpaque:
		return token.Key{}
	case id.method == byFederation:
		parts = append(parts, cfg.Federation.Audience)
	case id.method == byAccountName, id.method == byGcloud:
		parts = append(parts, id.gcloud.Dir)
	}
	switch id.subjectKind() {
	case credfile.FromAWS:
		aws := subject.AWSFromEnv(id.env)
		parts = append(parts, aws.Keys.AccessKeyID, aws.Keys.SecretAccessKey, aws.Keys.SessionToken)
	case credfile.FromExecutable:
		parts = append(parts, id.env.Get("PATH"))
	}
	return token.NewKey(parts...)
}

// opaque reports whether the identity can change with no local sign.
func (id *identity) opaque() bool {
	kind := id.subjectKind()
	isMachine := id.metadata.Host != "" && id.account == ""
	return isMachine || (kind != "" && kind != credfile.FromFile)
}

// base returns the credentials beneath any impersonation. They are empty if the
// identity has no file.
func (id *identity) base() *credfile.File {
	if id.file == nil {
		return &credfile.File{}
	}
	return id.file.Base()
}

func (id *identity) subjectKind() credfile.SubjectKind {
	if base := id.base(); base.Type == credfile.External {
		return base.Subject.Kind()
	}
	return ""
}

// foreignUniverse returns the domain of a cloud other than the public one, or "".
func (id *identity) foreignUniverse() string {
	domain := id.base().Universe
	if id.login == LoginGcloud && cmp.Or(domain, credfile.DefaultUniverse) == credfile.DefaultUniverse {
		domain = id.gcloud.Universe.Value
	}
	if domain == credfile.DefaultUniverse {
		return ""
	}
	return domain
}

// tokenURL returns where the first token comes from. For gcloud's own logins its
// setting beats the file; for others it replaces only Google's address.
func (id *identity) tokenURL() string {
	base := id.base()
	sts := join(cmp.Or(id.gcloud.STSURL.Value, googleSTSURL), "v1/")
	switch {
	case base.Type == credfile.External, id.method == byFederation:
		return cmp.Or(base.TokenURL, sts+"token")
	case base.Type == credfile.ExternalUser:
		return cmp.Or(base.TokenURL, sts+"oauthtoken")
	case id.login == LoginGcloud, credfile.IsGoogle(base.TokenURI):
		return cmp.Or(id.gcloud.TokenURL.Value, base.TokenURI, googleTokenURL)
	default:
		return cmp.Or(base.TokenURI, id.gcloud.TokenURL.Value, googleTokenURL)
	}
}

// name returns whom the final token is for, or "" if only Google can tell.
func (id *identity) name() string {
	if n := len(id.impersonate); n > 0 {
		return id.impersonate[n-1]
	}
	if id.file == nil {
		return id.account
	}
	if id.file.Type == credfile.ServiceAccount {
		return id.file.ClientEmail
	}
	return cmp.Or(id.file.Target(), id.account, id.file.Account)
}

func join(baseURL, path string) string { return strings.TrimSuffix(baseURL, "/") + "/" + path }
