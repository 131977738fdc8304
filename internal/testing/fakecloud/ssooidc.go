package fakecloud

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	ssoScope           = "sso:account:access"
	ssoClientLifetime  = 90 * 24 * time.Hour
	devicePollInterval = time.Second

	grantRefresh = "refresh_token"
	grantCode    = "authorization_code"
	grantDevice  = "urn:ietf:params:oauth:grant-type:device_code"
)

// An ssoClient is a registration of an OAuth client.
type ssoClient struct {
	ClientName, ClientType, IssuerURL string
	GrantTypes, RedirectURIs, Scopes  []string

	id, secret string
}

// A registration that names no grant type is for the device flow.
func (client *ssoClient) allows(grant string) bool {
	return slices.Contains(client.GrantTypes, grant) || client.GrantTypes == nil && grant != grantCode
}

// An authorization is a login in progress, in either flow.
type authorization struct {
	client   *ssoClient
	portal   SSOPortal
	started  time.Time
	answered bool // in the browser

	redirectURI, challenge string // of the authorization code flow

	userCode string // of the device flow
	polls    int
}

// oidcError takes an OAuth error code, from which the exception's name follows.
func oidcError(code string) reply {
	exception := ""
	for word := range strings.SplitSeq(code+"_exception", "_") {
		exception += strings.ToUpper(word[:1]) + word[1:]
	}
	status := http.StatusBadRequest
	if code == "invalid_client" {
		status = http.StatusUnauthorized
	}
	return oauthError(status, code, "Invalid request").with("X-Amzn-Errortype", exception)
}

func (c *Cloud) addSSOClient(client *ssoClient) *ssoClient {
	client.id, client.secret = rand.Text(), c.newSecret("sso-client-")
	c.sso.clients[client.id] = client
	return client
}

func (c *Cloud) ssoPortalAt(r *request, startURL string) (SSOPortal, bool) {
	p, known := c.sso.portals[startURL]
	return p, known && p.servedAt(r.Host)
}

func (c *Cloud) ssoRegisterClient(r *request) reply {
	client := &ssoClient{}
	if json.Unmarshal(r.body, client) != nil || client.ClientName == "" || client.ClientType != "public" {
		return oidcError("invalid_client_metadata")
	}
	r.call.Target, r.call.Scopes = client.IssuerURL, client.Scopes
	if client.allows(grantCode) {
		if _, known := c.ssoPortalAt(r, client.IssuerURL); !known {
			return oidcError("invalid_request")
		}
		if !slices.Equal(client.RedirectURIs, []string{"http://127.0.0.1/oauth/callback"}) {
			return oidcError("invalid_redirect_uri")
		}
	}
	c.addSSOClient(client)
	return jsonReply(http.StatusOK, object{
		"clientId": client.id, "clientSecret": client.secret,
		"clientIdIssuedAt": c.Now().Unix(), "clientSecretExpiresAt": c.Now().Add(ssoClientLifetime).Unix(),
	})
}

var (
	loopbackPort  = regexp.MustCompile(`^http://127\.0\.0\.1:\d+/`)
	codeChallenge = regexp.MustCompile(`^[\w-]{43}$`)
	codeVerifier  = regexp.MustCompile(`^[\w.~-]{43,128}$`)
)

// ssoAuthorize is the page that a browser opens. The user answers at once.
func (c *Cloud) ssoAuthorize(r *request) reply {
	client, redirectURI := c.sso.clients[r.form.Get("client_id")], r.form.Get("redirect_uri")
	r.call.Scopes = strings.Fields(r.form.Get("scopes"))
	switch {
	case client == nil || !client.allows(grantCode):
		return oidcError("invalid_client")
	case !slices.Contains(client.RedirectURIs, loopbackPort.ReplaceAllString(redirectURI, "http://127.0.0.1/")):
		return oidcError("invalid_redirect_uri")
	case len(r.call.Scopes) == 0 || !slices.Equal(r.call.Scopes, client.Scopes):
		return oidcError("invalid_scope")
	case r.form.Get("response_type") != "code", r.form.Get("state") == "",
		r.form.Get("code_challenge_method") != "S256", !codeChallenge.MatchString(r.form.Get("code_challenge")):
		return oidcError("invalid_request")
	}
	portal, query := c.sso.portals[client.IssuerURL], url.Values{"state": {r.form.Get("state")}}
	if portal.Deny {
		query.Set("error", "access_denied")
	} else {
		query.Set("code", c.newSecret("code-"))
		c.sso.authorizations[query.Get("code")] = &authorization{
			client: client, portal: portal, redirectURI: redirectURI, challenge: r.form.Get("code_challenge"),
		}
	}
	return textReply(http.StatusFound, "").with("Location", redirectURI+"?"+query.Encode())
}

// An oidcRequest has the fields of StartDeviceAuthorization and CreateToken.
type oidcRequest struct {
	ClientID, ClientSecret, StartURL, GrantType               string
	RefreshToken, DeviceCode, Code, CodeVerifier, RedirectURI string
}

// withSSOClient requires the ID and secret of a registered client.
func (c *Cloud) withSSOClient(handle func(*request, *ssoClient, oidcRequest) reply) func(*request) reply {
	return func(r *request) reply {
		var in oidcRequest
		if json.Unmarshal(r.body, &in) != nil {
			return oidcError("invalid_request")
		}
		client := c.sso.clients[in.ClientID]
		if client == nil || client.secret != in.ClientSecret {
			return oidcError("invalid_client")
		}
		return handle(r, client, in)
	}
}

func (c *Cloud) ssoStartDeviceAuthorization(r *request, client *ssoClient, in oidcRequest) reply {
	r.call.Target = in.StartURL
	portal, known := c.ssoPortalAt(r, in.StartURL)
	switch {
	case !client.allows(grantDevice):
		return oidcError("unauthorized_client")
	case !known:
		return oidcError("invalid_request")
	}
	deviceCode, userCode := c.newSecret("device-"), rand.Text()[:4]+"-"+rand.Text()[:4]
	c.sso.authorizations[deviceCode] = &authorization{client: client, portal: portal, started: c.Now(), userCode: userCode}
	page := c.URL + "/device"
	if r.TLS != nil {
		page = "https://device.sso." + portal.Region + ".amazonaws.com/device"
	}
	return jsonReply(http.StatusOK, object{
		"deviceCode":              deviceCode,
		"userCode":                userCode,
		"verificationUri":         page,
		"verificationUriComplete": page + "?user_code=" + userCode,
		"expiresIn":               int(portal.DeviceCodeLifetime / time.Second),
		"interval":                int(devicePollInterval / time.Second),
	})
}

// ssoVerifyDevice is the page on which a user confirms a device's code.
func (c *Cloud) ssoVerifyDevice(r *request) reply {
	for _, a := range c.sso.authorizations {
		if a.userCode != "" && a.userCode == r.form.Get("user_code") {
			a.answered = true
			return textReply(http.StatusOK, "You can close this window.")
		}
	}
	return notFound(r)
}

// ssoCreateToken accepts each code and each refresh token once.
func (c *Cloud) ssoCreateToken(r *request, client *ssoClient, in oidcRequest) reply {
	redeem, supported := map[string]func(oidcRequest) (*ssoSession, string){
		grantRefresh: c.redeemRefreshToken, grantCode: c.redeemCode, grantDevice: c.redeemDeviceCode,
	}[in.GrantType]
	switch {
	case !supported:
		return oidcError("unsupported_grant_type")
	case !client.allows(in.GrantType):
		return oidcError("unauthorized_client")
	}
	session, errorCode := redeem(in)
	switch {
	case errorCode != "":
		return oidcError(errorCode)
	case session.client != client || !session.portal.servedAt(r.Host):
		return oidcError("invalid_grant")
	}
	r.call.Caller = session.portal.User
	access, refresh := c.issueSSOTokens(session, c.Now().Add(time.Hour))
	body := object{"accessToken": access, "tokenType": "Bearer", "expiresIn": 3600}
	if refresh != "" {
		body["refreshToken"] = refresh
	}
	return jsonReply(http.StatusOK, body)
}

func (c *Cloud) redeemRefreshToken(in oidcRequest) (_ *ssoSession, errorCode string) {
	session := c.sso.refreshTokens[in.RefreshToken]
	if session == nil || session.ended || c.revoked[in.RefreshToken] {
		return nil, "invalid_grant"
	}
	delete(c.sso.refreshTokens, in.RefreshToken)
	return session, ""
}

func (c *Cloud) redeemCode(in oidcRequest) (_ *ssoSession, errorCode string) {
	a, digest := c.sso.authorizations[in.Code], sha256.Sum256([]byte(in.CodeVerifier))
	delete(c.sso.authorizations, in.Code)
	if a == nil || a.redirectURI != in.RedirectURI || !codeVerifier.MatchString(in.CodeVerifier) ||
		a.challenge != base64.RawURLEncoding.EncodeToString(digest[:]) {
		return nil, "invalid_grant"
	}
	return &ssoSession{portal: a.portal, client: a.client}, ""
}

func (c *Cloud) redeemDeviceCode(in oidcRequest) (_ *ssoSession, errorCode string) {
	a := c.sso.authorizations[in.DeviceCode]
	if a == nil || a.userCode == "" {
		return nil, "invalid_grant"
	}
	a.polls++
	switch age := c.Now().Sub(a.started); {
	case age >= a.portal.DeviceCodeLifetime:
		return nil, "expired_token"
	case a.polls > 2+int(age/devicePollInterval): // the AWS CLI starts with two in a row
		return nil, "slow_down"
	case !a.answered:
		return nil, "authorization_pending"
	case a.portal.Deny:
		return nil, "access_denied"
	}
	delete(c.sso.authorizations, in.DeviceCode)
	return &ssoSession{portal: a.portal, client: a.client}, ""
}
