package fakecloud

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	googleTokenURL = "https://oauth2.googleapis.com/token"

	// gcloudClientID is what the real gcloud sends, with a secret of its own.
	gcloudClientID = "32555940559.apps.googleusercontent.com"

	jwtSkew = 5 * time.Minute
)

var userScopes = []string{
	"openid", ScopeEmail, ScopeCloudPlatform,
	"https://www.googleapis.com/auth/appengine.admin",
	"https://www.googleapis.com/auth/sqlservice.login",
	"https://www.googleapis.com/auth/compute",
	"https://www.googleapis.com/auth/accounts.reauth",
}

func (c *Cloud) googleToken(r *request) reply {
	switch r.form.Get("grant_type") {
	case "refresh_token":
		return c.refreshGrant(r)
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		return c.jwtGrant(r)
	}
	return oauthError(http.StatusBadRequest, "unsupported_grant_type", "Invalid grant_type")
}

func (c *Cloud) refreshGrant(r *request) reply {
	token := r.form.Get("refresh_token")
	r.call.Scopes = strings.Fields(r.form.Get("scope"))
	user, known := c.google.users[token]
	id, secret := clientOf(r)
	switch {
	case !known || c.revoked[token]:
		return invalidGrant("Token has been expired or revoked.")
	case id != gcloudClientID && (id != user.ClientID || secret != user.ClientSecret):
		return oauthError(http.StatusUnauthorized, "invalid_client", "Unauthorized")
	case c.google.reauth[token] != "" && r.form.Get("rapt") != c.google.reauth[token]:
		return jsonReply(http.StatusBadRequest, object{
			"error":             "invalid_grant",
			"error_description": "reauth related error (invalid_rapt)",
			"error_subtype":     "invalid_rapt",
		})
	case slices.ContainsFunc(r.call.Scopes, func(scope string) bool { return !slices.Contains(userScopes, scope) }):
		return oauthError(http.StatusBadRequest, "invalid_scope", "Bad Request")
	}
	scopes := r.call.Scopes
	if len(scopes) == 0 {
		scopes = userScopes
	}
	return c.grantToken(r, user.Email, scopes, object{"scope": strings.Join(scopes, " ")})
}

// clientOf returns the OAuth client, which may be in the header or the form.
func clientOf(r *request) (id, secret string) {
	if id, secret, ok := r.BasicAuth(); ok {
		id, _ = url.QueryUnescape(id)
		secret, _ = url.QueryUnescape(secret)
		return id, secret
	}
	return r.form.Get("client_id"), r.form.Get("client_secret")
}

func (c *Cloud) jwtGrant(r *request) reply {
	var header struct{ Alg string }
	var claims struct {
		Iss, Aud, Scope string
		Iat, Exp        int64
	}
	digest, sig, ok := parseJWT(r.form.Get("assertion"), &header, &claims)
	if !ok || header.Alg != "RS256" {
		return oauthError(http.StatusBadRequest, "invalid_request", "Bad Request")
	}
	r.call.Scopes = strings.Fields(claims.Scope)
	signed := func(key *rsa.PublicKey) bool {
		return !c.revoked[keyID(key)] && rsa.VerifyPKCS1v15(key, crypto.SHA256, digest, sig) == nil
	}
	now, issued, expiry := c.Now(), time.Unix(claims.Iat, 0), time.Unix(claims.Exp, 0)
	switch {
	case c.google.keys[claims.Iss] == nil:
		return invalidGrant("Invalid grant: account not found")
	case !slices.ContainsFunc(c.google.keys[claims.Iss], signed):
		return invalidGrant("Invalid JWT Signature.")
	case claims.Aud != googleTokenURL:
		return invalidGrant("Invalid JWT: Failed audience check.")
	case issued.After(now.Add(jwtSkew)) || !now.Before(expiry) || expiry.Sub(issued) > time.Hour+jwtSkew:
		return invalidGrant("Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable timeframe. " +
			"Check your iat and exp values in the JWT claim.")
	case !validScopes(r.call.Scopes):
		return oauthError(http.StatusBadRequest, "invalid_scope", "Invalid OAuth scope or ID token audience provided.")
	}
	return c.grantToken(r, claims.Iss, r.call.Scopes, nil)
}

func invalidGrant(description string) reply {
	return oauthError(http.StatusBadRequest, "invalid_grant", description)
}

// tokenInfo gives its numbers as strings, as the real one does.
func (c *Cloud) tokenInfo(r *request) reply {
	t, valid := c.validToken(cmp.Or(r.form.Get("access_token"), bearerToken(r.Request)))
	if !valid {
		return oauthError(http.StatusBadRequest, "invalid_token", "Invalid Value")
	}
	r.call.Caller = t.principal
	id := numericID(t.principal)
	info := object{
		"azp":        id,
		"aud":        id,
		"scope":      strings.Join(t.scopes, " "),
		"exp":        strconv.FormatInt(t.expiry.Unix(), 10),
		"expires_in": strconv.Itoa(c.secondsUntil(t.expiry)),
	}
	if t.hasEmailScope() {
		info["email"], info["email_verified"] = t.principal, "true"
	}
	return jsonReply(http.StatusOK, info)
}
