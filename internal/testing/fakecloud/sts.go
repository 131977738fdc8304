package fakecloud

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"html"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Role is an IAM role and its trust policy.
type Role struct {
	ARN string

	// Trust lists who may assume the role: the ARNs of users, roles or sessions,
	// or arn:PARTITION:iam::ACCOUNT:root for a whole account.
	Trust []string

	// WebIdentityTokens lists the OIDC tokens that may assume it.
	WebIdentityTokens []string

	// OIDCSubjects lists the CI jobs that may assume it, with a token for
	// OIDCAudience. That is sts.amazonaws.com by default.
	OIDCSubjects []string
	OIDCAudience string

	// ExternalID, if set, must be sent.
	ExternalID string

	// MFASerial, if set, must be sent with MFACode. Unlike a real code, that one
	// can be used again.
	MFASerial, MFACode string

	// MaxDuration is the longest session. Zero means an hour.
	MaxDuration time.Duration
}

// SessionARN returns the ARN that a session of the role has.
func (r Role) SessionARN(sessionName string) string { return mustParseARN(r.ARN).session(sessionName) }

// AddRole adds a role, or replaces the one with the same ARN, and returns it.
func (c *Cloud) AddRole(role Role) Role {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.roles[mustParseARN(role.ARN).String()] = role
	return role
}

func (r Role) trusts(caller arn) bool {
	return slices.ContainsFunc(r.Trust, func(entry string) bool {
		trusted, _ := parseARN(entry)
		return trusted == caller ||
			trusted.resource == "root" && trusted.account == caller.account ||
			strings.HasPrefix(trusted.resource, "role/") && trusted.session(caller.name()) == caller.String()
	})
}

func (c *Cloud) getCallerIdentity(r *request) reply {
	key, err := c.authenticate(r, "sts")
	if err != nil {
		return stsError(r, err)
	}
	who := mustParseARN(key.ARN)
	return stsReply(r, object{"Arn": key.ARN, "UserId": who.userID(), "Account": who.account})
}

func (c *Cloud) assumeRole(r *request) reply {
	key, err := c.authenticate(r, "sts")
	if err == nil {
		err = readRoleRequest(r)
	}
	if err != nil {
		return stsError(r, err)
	}
	caller := mustParseARN(key.ARN)
	role := c.aws.roles[r.call.Target]
	switch {
	case r.call.MFASerial != "" && role.MFASerial != "" &&
		(r.call.MFASerial != role.MFASerial || r.form.Get("TokenCode") != role.MFACode):
		return stsError(r, forbidden("AccessDenied", "MultiFactorAuthentication failed with invalid MFA one time pass code."))
	case !role.trusts(caller),
		role.ExternalID != "" && r.call.ExternalID != role.ExternalID,
		role.MFASerial != "" && r.call.MFASerial == "":
		return stsError(r, forbidden("AccessDenied", fmt.Sprintf(
			"User: %s is not authorized to perform: sts:AssumeRole on resource: %s", key.ARN, r.call.Target)))
	case caller.isRoleSession() && r.call.Duration > time.Hour:
		return stsError(r, invalid("The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining."))
	}
	return c.grantRole(r, role)
}

func (c *Cloud) assumeRoleWithWebIdentity(r *request) reply {
	if err := readRoleRequest(r); err != nil {
		return stsError(r, err)
	}
	token := r.form.Get("WebIdentityToken")
	claims, fromCI := c.oidcTokens[token]
	_, valid := c.validOIDCToken(token)
	accepts := func(role Role) bool {
		return slices.Contains(role.WebIdentityTokens, token) || slices.Contains(role.OIDCSubjects, claims.subject)
	}
	r.call.Caller = claims.subject
	role := c.aws.roles[r.call.Target]
	switch {
	case fromCI && claims.audience != cmp.Or(role.OIDCAudience, "sts.amazonaws.com"):
		return stsError(r, &awsError{http.StatusBadRequest, "InvalidIdentityToken", "Incorrect token audience"})
	case !fromCI && !slices.ContainsFunc(slices.Collect(maps.Values(c.aws.roles)), accepts):
		return stsError(r, &awsError{http.StatusBadRequest, "InvalidIdentityToken", "The web identity token could not be validated."})
	case c.revoked[token], fromCI && !valid:
		return stsError(r, &awsError{http.StatusBadRequest, "ExpiredTokenException", "Token expired"})
	case !accepts(role):
		return stsError(r, forbidden("AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity"))
	}
	return c.grantRole(r, role)
}

var roleParameters = []struct {
	name     string
	required bool
	pattern  *regexp.Regexp
}{
	{"RoleArn", true, regexp.MustCompile(`^.{20,}$`)},
	{"RoleSessionName", true, regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)},
	{"ExternalId", false, regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)},
	{"SerialNumber", false, regexp.MustCompile(`^[\w+=/:,.@-]{9,256}$`)},
	{"SourceIdentity", false, regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)},
	{"Policy", false, regexp.MustCompile(`^[\t\n\r\x20-\xFF]+$`)},
	{"TokenCode", false, regexp.MustCompile(`^\d{6}$`)},
}

// readRoleRequest records the parameters in r.call, and checks their syntax.
func readRoleRequest(r *request) *awsError {
	seconds, _ := strconv.Atoi(r.form.Get("DurationSeconds"))
	r.call.Duration = time.Duration(seconds) * time.Second
	r.call.Target, r.call.Form = r.form.Get("RoleArn"), r.form
	r.call.SessionName = r.form.Get("RoleSessionName")
	r.call.ExternalID = r.form.Get("ExternalId")
	r.call.MFASerial = r.form.Get("SerialNumber")

	for _, p := range roleParameters {
		if (p.required || r.form.Has(p.name)) && !p.pattern.MatchString(r.form.Get(p.name)) {
			return invalid(fmt.Sprintf("1 validation error detected: Value '%s' at '%s' failed to satisfy constraint: "+
				"Member must satisfy regular expression pattern: %s", r.form.Get(p.name), p.name, p.pattern))
		}
	}
	if r.form.Has("DurationSeconds") && (seconds < 900 || seconds > 43200) {
		return invalid("1 validation error detected: Value at 'durationSeconds' failed to satisfy constraint: " +
			"Member must have value between 900 and 43200")
	}
	return nil
}

func (c *Cloud) grantRole(r *request, role Role) reply {
	if r.call.Duration > cmp.Or(role.MaxDuration, time.Hour) {
		return stsError(r, invalid("The requested DurationSeconds exceeds the MaxSessionDuration set for this role."))
	}
	k := c.issueSession(role.SessionARN(r.call.SessionName), cmp.Or(r.call.Duration, time.Hour))
	return stsReply(r, object{
		"AssumedRoleUser": object{"Arn": k.ARN, "AssumedRoleId": mustParseARN(k.ARN).userID()},
		"Credentials": object{
			"AccessKeyId":     k.AccessKeyID,
			"SecretAccessKey": k.SecretAccessKey,
			"SessionToken":    k.SessionToken,
			"Expiration":      k.Expiry.Format(time.RFC3339),
		},
	})
}

func invalid(message string) *awsError {
	return &awsError{http.StatusBadRequest, "ValidationError", message}
}

func stsReply(r *request, result object) reply {
	action := r.form.Get("Action")
	body := object{action + "Result": result, "ResponseMetadata": object{"RequestId": rand.Text()}}
	if wantsJSON(r) {
		return jsonReply(http.StatusOK, object{action + "Response": body})
	}
	return xmlReply(http.StatusOK, action+"Response", body)
}

func stsError(r *request, e *awsError) reply {
	errorType := "Sender"
	if e.status >= http.StatusInternalServerError {
		errorType = "Receiver"
	}
	body := object{"Error": object{"Type": errorType, "Code": e.code, "Message": e.message}, "RequestId": rand.Text()}
	if wantsJSON(r) {
		return jsonReply(e.status, body)
	}
	return xmlReply(e.status, "ErrorResponse", body)
}

func wantsJSON(r *request) bool { return r.Header.Get("Accept") == "application/json" }

func xmlReply(status int, root string, body object) reply {
	text := fmt.Sprintf(`<%s xmlns="https://sts.amazonaws.com/doc/2011-06-15/">%s</%[1]s>`, root, xmlElements(body))
	return textReply(status, text).with("Content-Type", "text/xml")
}

func xmlElements(body object) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(body)) {
		var content string
		switch value := body[name].(type) {
		case object:
			content = xmlElements(value)
		case string:
			content = html.EscapeString(value)
		}
		fmt.Fprintf(&b, "<%s>%s</%[1]s>", name, content)
	}
	return b.String()
}
