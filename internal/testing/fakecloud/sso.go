package fakecloud

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"path/filepath"
	"time"
)

type ssoState struct {
	portals        map[string]SSOPortal      // by start URL
	clients        map[string]*ssoClient     // by ID
	authorizations map[string]*authorization // by authorization code or device code
	accessTokens   map[string]ssoAccessToken
	refreshTokens  map[string]*ssoSession
	redirects      map[string]string
	rateLimit      int
	recent         []time.Time // the portal's requests in the last second
}

func newSSOState() ssoState {
	return ssoState{
		portals:        map[string]SSOPortal{},
		clients:        map[string]*ssoClient{},
		authorizations: map[string]*authorization{},
		accessTokens:   map[string]ssoAccessToken{},
		refreshTokens:  map[string]*ssoSession{},
		redirects:      map[string]string{},
	}
}

// An ssoSession lasts from a login to its logout, through any renewals.
type ssoSession struct {
	portal SSOPortal
	client *ssoClient
	ended  bool
}

type ssoAccessToken struct {
	session *ssoSession
	expiry  time.Time
}

// An SSOLogin is the login that `aws sso login` saves. Fields that are left empty
// get a default from [Cloud.AddSSOLogin].
type SSOLogin struct {
	// Session names the sso-session. Without one this is the older form of login,
	// which has no refresh token.
	Session  string
	StartURL string
	Region   string

	// User is assigned the roles in Accounts, or else only RoleName in AccountID.
	// With Accounts, those two default to its first account and role.
	User, AccountID, RoleName string
	Accounts                  []SSOAccount

	// Lifetime is that of the first access token. If it is negative, that token
	// has already expired.
	Lifetime time.Duration

	// The rest is filled in by AddSSOLogin.
	Portal                    SSOPortal
	ARN                       string // of the role's session
	AccessToken, RefreshToken string
	ClientID, ClientSecret    string
	Expiry                    time.Time
}

// AddSSOLogin signs a user in to IAM Identity Center. It adds the login's
// portal too, so that the user can sign in again.
func (c *Cloud) AddSSOLogin(l SSOLogin) SSOLogin {
	if l.Accounts == nil {
		l.Accounts = []SSOAccount{{ID: cmp.Or(l.AccountID, "111122223333"), Roles: []string{cmp.Or(l.RoleName, "Developer")}}}
	}
	l.Portal = c.AddSSOPortal(SSOPortal{StartURL: l.StartURL, Region: l.Region, User: l.User, Accounts: l.Accounts})
	l.StartURL, l.Region, l.User = l.Portal.StartURL, l.Portal.Region, l.Portal.User
	l.AccountID = cmp.Or(l.AccountID, l.Accounts[0].ID)
	if roles := l.Portal.roles(l.AccountID); len(roles) > 0 {
		l.RoleName = cmp.Or(l.RoleName, roles[0])
	}
	l.ARN = l.Portal.SessionARN(l.AccountID, l.RoleName)

	c.mu.Lock()
	defer c.mu.Unlock()
	session := &ssoSession{portal: l.Portal, client: &ssoClient{}}
	if l.Session != "" {
		session.client = c.addSSOClient(&ssoClient{Scopes: []string{ssoScope}})
		l.ClientID, l.ClientSecret = session.client.id, session.client.secret
	}
	l.Expiry = c.Now().Add(cmp.Or(l.Lifetime, time.Hour))
	l.AccessToken, l.RefreshToken = c.issueSSOTokens(session, l.Expiry)
	return l
}

// issueSSOTokens gives a refresh token only to a client that has a scope.
func (c *Cloud) issueSSOTokens(s *ssoSession, expiry time.Time) (access, refresh string) {
	access = c.newSecret("aoa")
	c.sso.accessTokens[access] = ssoAccessToken{s, expiry}
	if len(s.client.Scopes) > 0 && s.client.allows(grantRefresh) {
		refresh = c.newSecret("aor")
		c.sso.refreshTokens[refresh] = s
	}
	return access, refresh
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
