package fakecloud

import (
	"cmp"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The OAuth scopes that matter to GKE.
const (
	ScopeCloudPlatform = "https://www.googleapis.com/auth/cloud-platform"
	ScopeEmail         = "https://www.googleapis.com/auth/userinfo.email"

	scopeIAM = "https://www.googleapis.com/auth/iam"
)

type googleState struct {
	tokens        map[string]accessToken      // by value
	latest        map[string]accessToken      // by principal and scopes
	users         map[string]GoogleUser       // by refresh token
	reauth        map[string]string           // the proof that a refresh token needs
	keys          map[string][]*rsa.PublicKey // by service account
	impersonators map[string][]string         // by service account
	subjects      map[subjectToken]string     // principals
	oidcTrust     map[oidcTrust]string        // principals
	workforce     map[string]WorkforceUser    // by refresh token
	projects      map[string]GoogleProject    // by ID
	clusters      []GKECluster
	gceAccount    string
	tokenLifetime time.Duration
	repeatTokens  bool
}

func newGoogleState() googleState {
	return googleState{
		tokens:        map[string]accessToken{},
		latest:        map[string]accessToken{},
		users:         map[string]GoogleUser{},
		reauth:        map[string]string{},
		keys:          map[string][]*rsa.PublicKey{},
		impersonators: map[string][]string{},
		subjects:      map[subjectToken]string{},
		projects:      map[string]GoogleProject{},
		oidcTrust:     map[oidcTrust]string{},
		workforce:     map[string]WorkforceUser{},
	}
}

type accessToken struct {
	value     string
	principal string
	scopes    []string
	expiry    time.Time
}

func (t accessToken) federated() bool { return strings.HasPrefix(t.principal, "principal://") }

func (t accessToken) hasEmailScope() bool {
	return !t.federated() && (slices.Contains(t.scopes, ScopeEmail) || slices.Contains(t.scopes, "email"))
}

// SetTokenLifetime makes the Google access tokens issued from now on last for
// d, whatever was asked for. Zero undoes that.
func (c *Cloud) SetTokenLifetime(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.tokenLifetime = d
}

// RepeatTokens makes Google answer with the same token, and what is left of its
// life, for as long as that token is good.
func (c *Cloud) RepeatTokens(repeat bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.repeatTokens = repeat
}

// AddAccessToken issues a Google access token. With no scopes given, it has
// [ScopeCloudPlatform] and [ScopeEmail].
func (c *Cloud) AddAccessToken(email string, scopes ...string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, _ := c.issueToken(email, orDefaultScopes(scopes), time.Hour)
	return t.value
}

func orDefaultScopes(scopes []string) []string {
	if len(scopes) == 0 {
		return []string{ScopeCloudPlatform, ScopeEmail}
	}
	return scopes
}

// issueToken also returns the token's expires_in.
func (c *Cloud) issueToken(principal string, scopes []string, lifetime time.Duration) (accessToken, int) {
	grant := principal + " " + strings.Join(scopes, " ")
	if t, valid := c.validToken(c.google.latest[grant].value); valid && c.google.repeatTokens {
		if left := c.secondsUntil(t.expiry); left > 0 {
			return t, left
		}
	}
	lifetime = cmp.Or(c.google.tokenLifetime, lifetime)
	t := accessToken{c.newSecret("ya29."), principal, slices.Clone(scopes), c.Now().Add(lifetime)}
	c.google.tokens[t.value], c.google.latest[grant] = t, t
	return t, int(lifetime / time.Second)
}

// grantToken answers an OAuth request with a token, and with any extra fields.
func (c *Cloud) grantToken(r *request, principal string, scopes []string, extra object) reply {
	r.call.Caller = principal
	t, expiresIn := c.issueToken(principal, scopes, time.Hour)
	body := object{"access_token": t.value, "expires_in": expiresIn, "token_type": "Bearer"}
	maps.Copy(body, extra)
	return jsonReply(http.StatusOK, body)
}

func (c *Cloud) validToken(value string) (accessToken, bool) {
	t, known := c.google.tokens[value]
	return t, known && !c.revoked[value] && c.Now().Before(t.expiry)
}

// authorize requires a valid bearer token with one of the scopes. If there is
// none it returns the error response.
func (c *Cloud) authorize(r *request, scopes ...string) (apiErr reply, ok bool) {
	t, valid := c.validToken(bearerToken(r.Request))
	if !valid {
		return apiError(http.StatusUnauthorized, "Request had invalid authentication credentials."), false
	}
	r.call.Caller = t.principal
	if !slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(t.scopes, scope) }) {
		return forbiddenBecause("ACCESS_TOKEN_SCOPE_INSUFFICIENT", ""), false
	}
	return reply{}, true
}

func validScopes(scopes []string) bool {
	return len(scopes) > 0 && !slices.ContainsFunc(scopes, func(scope string) bool {
		name, full := strings.CutPrefix(scope, "https://www.googleapis.com/auth/")
		return strings.ContainsAny(name, ", ") || !full && !slices.Contains([]string{"openid", "email", "profile"}, scope)
	})
}

// numericID returns an account's stable unique ID.
func numericID(email string) string {
	sum := sha256.Sum256([]byte(email))
	return fmt.Sprintf("1%020d", binary.BigEndian.Uint64(sum[:]))
}

// projectOf returns the project in a service account's address.
func projectOf(email string) string {
	_, domain, _ := strings.Cut(email, "@")
	project, _, _ := strings.Cut(domain, ".")
	return project
}

func oauthError(status int, code, description string) reply {
	return jsonReply(status, object{"error": code, "error_description": description})
}

func apiError(status int, message string) reply {
	name := cmp.Or(map[int]string{
		http.StatusBadRequest:         "INVALID_ARGUMENT",
		http.StatusUnauthorized:       "UNAUTHENTICATED",
		http.StatusForbidden:          "PERMISSION_DENIED",
		http.StatusNotFound:           "NOT_FOUND",
		http.StatusTooManyRequests:    "RESOURCE_EXHAUSTED",
		http.StatusServiceUnavailable: "UNAVAILABLE",
	}[status], "INTERNAL")
	return jsonReply(status, object{"error": object{"code": status, "message": message, "status": name}})
}
