package fakecloud

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ssoPageSize is below the real 100, so that a dozen accounts need paging.
const ssoPageSize = 10

// An SSOPortal is an IAM Identity Center instance, and the user who signs in
// when a browser opens it. Empty fields get a default from [Cloud.AddSSOPortal].
type SSOPortal struct {
	StartURL, Region string
	User             string
	Accounts         []SSOAccount

	// Deny makes the user refuse the request in the browser.
	Deny bool

	// DeviceCodeLifetime is 10 minutes by default.
	DeviceCodeLifetime time.Duration
}

// An SSOAccount is an AWS account, and the roles that a user is assigned in it.
type SSOAccount struct {
	ID, Name string
	Roles    []string
}

// AddSSOPortal adds a portal, or replaces the one with the same start URL, and
// returns it with its defaults filled in. It signs nobody in.
func (c *Cloud) AddSSOPortal(p SSOPortal) SSOPortal {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.StartURL = cmp.Or(p.StartURL, "https://example.awsapps.com/start")
	p.Region = cmp.Or(p.Region, "us-east-1")
	p.User = cmp.Or(p.User, "dev@example.com")
	p.DeviceCodeLifetime = cmp.Or(p.DeviceCodeLifetime, 10*time.Minute)
	if p.Accounts == nil {
		p.Accounts = []SSOAccount{{ID: "111122223333", Roles: []string{"Developer"}}}
	}
	c.sso.portals[p.StartURL] = p
	return p
}

// AddRedirect makes a company's own address lead to its portal, and returns from.
func (c *Cloud) AddRedirect(from, to string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sso.redirects[from] = to
	return from
}

func (c *Cloud) redirectOrNotFound(r *request) reply {
	if to, found := c.sso.redirects[r.endpoint()]; found {
		return textReply(http.StatusFound, "").with("Location", to)
	}
	return notFound(r)
}

// SessionARN returns the ARN that the user has with a role in an account.
func (p SSOPortal) SessionARN(accountID, roleName string) string {
	role := "role/AWSReservedSSO_" + roleName + "_0123456789abcdef"
	return arn{partitionOf(p.Region).name, "iam", "", accountID, role}.session(p.User)
}

func (p SSOPortal) roles(accountID string) []string {
	for _, account := range p.Accounts {
		if account.ID == accountID {
			return account.Roles
		}
	}
	return nil
}

// servedAt is false for the public host of another region.
func (p SSOPortal) servedAt(host string) bool {
	return !strings.Contains(host, ".amazonaws.com") || strings.Contains(host, "."+p.Region+".")
}

// SetSSORateLimit makes the portal answer 429 to requests beyond perSecond in
// any one second. AWS allows about 20. Zero, the default, means no limit.
func (c *Cloud) SetSSORateLimit(perSecond int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sso.rateLimit = perSecond
}

// withSSOSession applies the rate limit, and requires a valid access token.
func (c *Cloud) withSSOSession(handle func(*request, *ssoSession) reply) func(*request) reply {
	return func(r *request) reply {
		c.sso.recent = slices.DeleteFunc(c.sso.recent, func(t time.Time) bool { return time.Since(t) >= time.Second })
		if c.sso.rateLimit > 0 && len(c.sso.recent) >= c.sso.rateLimit {
			return statusReply(r, http.StatusTooManyRequests, "Rate exceeded")
		}
		c.sso.recent = append(c.sso.recent, time.Now())

		value := r.Header.Get("X-Amz-Sso_bearer_token")
		t, known := c.sso.accessTokens[value]
		if !known || c.revoked[value] || t.session.ended || !c.Now().Before(t.expiry) || !t.session.portal.servedAt(r.Host) {
			return restError(&awsError{http.StatusUnauthorized, "UnauthorizedException", "Session token not found or invalid"})
		}
		r.call.Caller = t.session.portal.User
		return handle(r, t.session)
	}
}

func (c *Cloud) ssoGetRoleCredentials(r *request, s *ssoSession) reply {
	account, role := r.form.Get("account_id"), r.form.Get("role_name")
	r.call.Target = account + "/" + role
	if !slices.Contains(s.portal.roles(account), role) {
		return restError(forbidden("ForbiddenException", "No access"))
	}
	k := c.issueSession(s.portal.SessionARN(account, role), time.Hour)
	return jsonReply(http.StatusOK, object{"roleCredentials": object{
		"accessKeyId":     k.AccessKeyID,
		"secretAccessKey": k.SecretAccessKey,
		"sessionToken":    k.SessionToken,
		"expiration":      k.Expiry.UnixMilli(),
	}})
}

func ssoListAccounts(r *request, s *ssoSession) reply {
	accounts := []object{}
	for _, a := range s.portal.Accounts {
		accounts = append(accounts, object{
			"accountId": a.ID, "accountName": cmp.Or(a.Name, "account-"+a.ID), "emailAddress": a.ID + "@example.com",
		})
	}
	return ssoPage(r, "accountList", accounts)
}

func ssoListAccountRoles(r *request, s *ssoSession) reply {
	r.call.Target = r.form.Get("account_id")
	if r.call.Target == "" {
		return restError(&awsError{http.StatusBadRequest, "InvalidRequestException", "The account ID is missing"})
	}
	roles := []object{}
	for _, name := range s.portal.roles(r.call.Target) {
		roles = append(roles, object{"roleName": name, "accountId": r.call.Target})
	}
	return ssoPage(r, "roleList", roles)
}

func ssoPage(r *request, field string, items []object) reply {
	size, sizeErr := strconv.Atoi(cmp.Or(r.form.Get("max_result"), "100"))
	offset, _ := base64.StdEncoding.DecodeString(cmp.Or(r.form.Get("next_token"), "MA=="))
	start, startErr := strconv.Atoi(string(offset))
	if sizeErr != nil || size < 1 || size > 100 || startErr != nil || start < 0 || start > len(items) {
		return restError(&awsError{http.StatusBadRequest, "InvalidRequestException", "max_result or next_token is invalid"})
	}
	end := min(start+min(size, ssoPageSize), len(items))
	page := object{field: items[start:end], "nextToken": nil}
	if end < len(items) {
		page["nextToken"] = base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(end)))
	}
	return jsonReply(http.StatusOK, page)
}

// ssoLogout leaves the role credentials that were already issued valid, as AWS does.
func ssoLogout(_ *request, s *ssoSession) reply {
	s.ended = true
	return jsonReply(http.StatusOK, object{})
}
