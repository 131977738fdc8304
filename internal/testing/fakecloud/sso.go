package fakecloud

import (
	"cmp"
	"crypto/rand"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"time"
)

// An SSOLogin is the login that `aws sso login` saves. Fields that are left empty
// get a default from [Cloud.AddSSOLogin].
type SSOLogin struct {
	// Session names the sso-session. Without one this is the older form of login,
	// which has no refresh token.
	Session  string
	StartURL string
	Region   string

	// User may take the role RoleName in the account AccountID, and no other.
	User, AccountID, RoleName string

	// Lifetime is that of the first access token. If it is negative, that token
	// has already expired.
	Lifetime time.Duration

	// The rest is filled in by AddSSOLogin.
	ARN                       string // of the role's session
	AccessToken, RefreshToken string
	ClientID, ClientSecret    string
	Expiry                    time.Time
}

// AddSSOLogin signs a user in to IAM Identity Center.
func (c *Cloud) AddSSOLogin(l SSOLogin) SSOLogin {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.StartURL = cmp.Or(l.StartURL, "https://example.awsapps.com/start")
	l.Region = cmp.Or(l.Region, "us-east-1")
	l.User = cmp.Or(l.User, "dev@example.com")
	l.AccountID = cmp.Or(l.AccountID, "111122223333")
	l.RoleName = cmp.Or(l.RoleName, "Developer")
	role := "role/AWSReservedSSO_" + l.RoleName + "_0123456789abcdef"
	l.ARN = arn{partitionOf(l.Region).name, "iam", "", l.AccountID, role}.session(l.User)
	if l.Session != "" {
		l.ClientID, l.ClientSecret = rand.Text(), c.newSecret("sso-client-")
	}
	return c.issueSSOTokens(l, cmp.Or(l.Lifetime, time.Hour))
}

func (c *Cloud) issueSSOTokens(l SSOLogin, lifetime time.Duration) SSOLogin {
	l.AccessToken, l.Expiry = c.newSecret("aoa"), c.Now().Add(lifetime)
	c.aws.ssoAccess[l.AccessToken] = l
	if l.Session != "" {
		l.RefreshToken = c.newSecret("aor")
		c.aws.ssoRefresh[l.RefreshToken] = l
	}
	return l
}

// Config returns the sections of an AWS config file for a profile that uses the
// login. The profile comes last, so that more of its lines can follow.
func (l SSOLogin) Config(profile string) string {
	portal := fmt.Sprintf("sso_start_url = %s\nsso_region = %s\n", l.StartURL, l.Region)
	section := fmt.Sprintf("[profile %s]\nsso_account_id = %s\nsso_role_name = %s\n", profile, l.AccountID, l.RoleName)
	if l.Session == "" {
		return section + portal
	}
	return fmt.Sprintf("[sso-session %s]\n%s\n%ssso_session = %[1]s\n", l.Session, portal, section)
}

// CachePath returns where the AWS CLI keeps the login.
func (l SSOLogin) CachePath(home string) string {
	name := fmt.Sprintf("%x.json", sha1.Sum([]byte(cmp.Or(l.Session, l.StartURL))))
	return filepath.Join(home, ".aws", "sso", "cache", name)
}

// WriteCache saves the login as the AWS CLI does.
func (l SSOLogin) WriteCache(home string) error {
	file := object{
		"startUrl":    l.StartURL,
		"region":      l.Region,
		"accessToken": l.AccessToken,
		"expiresAt":   l.Expiry.Format(time.RFC3339),
	}
	if l.RefreshToken != "" {
		file["refreshToken"], file["clientId"], file["clientSecret"] = l.RefreshToken, l.ClientID, l.ClientSecret
		file["registrationExpiresAt"] = l.Expiry.Add(90 * 24 * time.Hour).Format(time.RFC3339)
	}
	return writeFile(l.CachePath(home), marshal(file))
}

func (c *Cloud) ssoGetRoleCredentials(r *request) reply {
	token := r.Header.Get("X-Amz-Sso_bearer_token")
	l, known := c.aws.ssoAccess[token]
	if !known || c.revoked[token] || !c.Now().Before(l.Expiry) {
		return restError(&awsError{http.StatusUnauthorized, "UnauthorizedException", "Session token not found or invalid"})
	}
	r.call.Caller, r.call.Target = l.User, r.form.Get("account_id")+"/"+r.form.Get("role_name")
	if r.call.Target != l.AccountID+"/"+l.RoleName {
		return restError(forbidden("ForbiddenException", "No access"))
	}
	k := c.issueSession(l.ARN, time.Hour)
	return jsonReply(http.StatusOK, object{"roleCredentials": object{
		"accessKeyId":     k.AccessKeyID,
		"secretAccessKey": k.SecretAccessKey,
		"sessionToken":    k.SessionToken,
		"expiration":      k.Expiry.UnixMilli(),
	}})
}

// ssoCreateToken renews a login. Each refresh token works once.
func (c *Cloud) ssoCreateToken(r *request) reply {
	refuse := func(status int, exception, code string) reply {
		return jsonReply(status, object{"error": code, "error_description": "Invalid request"}).with("X-Amzn-Errortype", exception)
	}
	var in struct{ ClientID, ClientSecret, GrantType, RefreshToken string }
	if json.Unmarshal(r.body, &in) != nil || in.GrantType != "refresh_token" {
		return refuse(http.StatusBadRequest, "UnsupportedGrantTypeException", "unsupported_grant_type")
	}
	l, known := c.aws.ssoRefresh[in.RefreshToken]
	if !known || c.revoked[in.RefreshToken] {
		return refuse(http.StatusBadRequest, "InvalidGrantException", "invalid_grant")
	}
	if in.ClientID != l.ClientID || in.ClientSecret != l.ClientSecret {
		return refuse(http.StatusUnauthorized, "InvalidClientException", "invalid_client")
	}
	r.call.Caller = l.User
	delete(c.aws.ssoRefresh, in.RefreshToken)
	l = c.issueSSOTokens(l, time.Hour)
	return jsonReply(http.StatusOK, object{
		"accessToken": l.AccessToken, "refreshToken": l.RefreshToken, "tokenType": "Bearer", "expiresIn": 3600,
	})
}
