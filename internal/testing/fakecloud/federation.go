package fakecloud

import (
	"fmt"
	"net/http"
	"strings"
)

// Audiences of a workload and of a workforce identity provider. Any other in
// the same form will do.
const (
	WorkloadAudience  = "//iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools/pool/providers/oidc"
	WorkforceAudience = "//iam.googleapis.com/locations/global/workforcePools/pool/providers/oidc"
)

const accessTokenType = "urn:ietf:params:oauth:token-type:access_token"

type subjectToken struct{ audience, value string }

// A Federation is an external identity that Google's STS trusts.
type Federation struct {
	Audience     string
	SubjectToken string // issued by the external provider
	Principal    string // the principal that Google maps it to

	url string
}

// AddFederation makes a subject token that the audience's pool accepts.
func (c *Cloud) AddFederation(audience, subject string) Federation {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := Federation{audience, c.newSecret("subject-"), poolPrincipal(audience, subject), c.URL}
	c.google.subjects[subjectToken{audience, f.SubjectToken}] = f.Principal
	return f
}

// JSON returns an external_account file that reads the subject token from
// tokenFile, and then impersonates serviceAccount unless that is empty.
func (f Federation) JSON(tokenFile, serviceAccount string) []byte {
	file := object{
		"type":               "external_account",
		"audience":           f.Audience,
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url":          f.url + "/v1/token",
		"credential_source":  object{"file": tokenFile},
	}
	if serviceAccount != "" {
		file["service_account_impersonation_url"] = impersonationURL(f.url, serviceAccount)
	}
	return marshal(file)
}

type oidcTrust struct{ provider, subject, audience string }

// TrustOIDC makes a provider accept a CI job's OIDC tokens for a subject, and
// returns its principal. With no audiences, it accepts its own name or URL.
func (c *Cloud) TrustOIDC(provider, subject string, audiences ...string) (principal string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(audiences) == 0 {
		audiences = []string{provider, "https:" + provider}
	}
	principal = poolPrincipal(provider, subject)
	for _, audience := range audiences {
		c.google.oidcTrust[oidcTrust{provider, subject, audience}] = principal
	}
	return principal
}

func poolPrincipal(audience, subject string) string {
	pool, _, found := strings.Cut(audience, "/providers/")
	if !found {
		panic(fmt.Sprintf("fakecloud: %q is not a provider's audience", audience))
	}
	return "principal:" + pool + "/subject/" + subject
}

func (c *Cloud) exchangeToken(r *request) reply {
	token := subjectToken{r.form.Get("audience"), r.form.Get("subject_token")}
	r.call.Target, r.call.Scopes = token.audience, strings.Fields(r.form.Get("scope"))
	principal, known := c.google.subjects[token]
	if claims, ok := c.validOIDCToken(token.value); ok {
		principal, known = c.google.oidcTrust[oidcTrust{token.audience, claims.subject, claims.audience}]
	}
	switch {
	case r.form.Get("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange":
		return oauthError(http.StatusBadRequest, "unsupported_grant_type", "Invalid value for \"grant_type\".")
	case r.form.Get("requested_token_type") != accessTokenType,
		!strings.HasPrefix(r.form.Get("subject_token_type"), "urn:ietf:params:"),
		!validScopes(r.call.Scopes):
		return oauthError(http.StatusBadRequest, "invalid_request", "A token type or the scope is missing or invalid.")
	case !known || c.revoked[token.value]:
		return invalidGrant("The subject token is not valid for this audience.")
	}
	return c.grantToken(r, principal, r.call.Scopes, object{"issued_token_type": accessTokenType})
}

// A WorkforceUser is a person's login through a workforce pool.
type WorkforceUser struct {
	Principal              string
	ClientID, ClientSecret string
	RefreshToken           string

	url string
}

// AddWorkforceUser signs a person in to the pool of [WorkforceAudience].
func (c *Cloud) AddWorkforceUser(subject string) WorkforceUser {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := WorkforceUser{
		Principal:    poolPrincipal(WorkforceAudience, subject),
		ClientID:     "fakecloud-workforce",
		ClientSecret: c.newSecret("client-"),
		RefreshToken: c.newSecret("workforce-refresh-"),
		url:          c.URL,
	}
	c.google.workforce[u.RefreshToken] = u
	return u
}

// JSON returns the login as an external_account_authorized_user file.
func (u WorkforceUser) JSON() []byte {
	return marshal(object{
		"type":          "external_account_authorized_user",
		"audience":      WorkforceAudience,
		"client_id":     u.ClientID,
		"client_secret": u.ClientSecret,
		"refresh_token": u.RefreshToken,
		"token_url":     u.url + "/v1/oauthtoken",
	})
}

func (c *Cloud) workforceToken(r *request) reply {
	token := r.form.Get("refresh_token")
	user, known := c.google.workforce[token]
	id, secret := clientOf(r)
	switch {
	case r.form.Get("grant_type") != "refresh_token":
		return oauthError(http.StatusBadRequest, "unsupported_grant_type", "Invalid value for \"grant_type\".")
	case !known || c.revoked[token]:
		return invalidGrant("The refresh token has expired.")
	case id != user.ClientID || secret != user.ClientSecret:
		return oauthError(http.StatusUnauthorized, "invalid_client", "Unauthorized")
	}
	return c.grantToken(r, user.Principal, []string{ScopeCloudPlatform}, nil)
}
