package fakecloud

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const serviceAccountPrefix = "projects/-/serviceAccounts/"

// AllowImpersonation lets each caller, an email address or a federated
// principal, get tokens for the service account.
func (c *Cloud) AllowImpersonation(serviceAccount string, callers ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.impersonators[serviceAccount] = append(c.google.impersonators[serviceAccount], callers...)
}

// ImpersonatedJSON returns an impersonated_service_account file, in which the
// credentials in source reach the target by way of the delegates.
func (c *Cloud) ImpersonatedJSON(source []byte, target string, delegates ...string) []byte {
	names := []string{}
	for _, delegate := range delegates {
		names = append(names, serviceAccountPrefix+delegate)
	}
	return marshal(object{
		"type":                              "impersonated_service_account",
		"service_account_impersonation_url": impersonationURL(c.URL, target),
		"delegates":                         names,
		"source_credentials":                json.RawMessage(source),
	})
}

func impersonationURL(base, serviceAccount string) string {
	return base + "/v1/" + serviceAccountPrefix + serviceAccount + ":generateAccessToken"
}

func (c *Cloud) generateAccessToken(r *request) reply {
	target, found := strings.CutSuffix(r.PathValue("method"), ":generateAccessToken")
	if !found {
		return apiError(http.StatusNotFound, "Method not found.")
	}
	r.call.Target = target
	if apiErr, ok := c.authorize(r, ScopeCloudPlatform, scopeIAM); !ok {
		return apiErr
	}
	if !readImpersonation(r) {
		return apiError(http.StatusBadRequest, "Request contains an invalid argument.")
	}
	caller := r.call.Caller
	for _, next := range slices.Concat(r.call.Delegates, []string{target}) {
		if !slices.Contains(c.google.impersonators[next], caller) {
			return apiError(http.StatusForbidden, "Permission 'iam.serviceAccounts.getAccessToken' denied on resource (or it may not exist).")
		}
		caller = next
	}
	t, _ := c.issueToken(target, r.call.Scopes, cmp.Or(r.call.Duration, time.Hour))
	return jsonReply(http.StatusOK, object{"accessToken": t.value, "expireTime": t.expiry.Format(time.RFC3339)})
}

// readImpersonation records the arguments in r.call, and checks their syntax.
func readImpersonation(r *request) bool {
	var in struct {
		Delegates, Scope []string
		Lifetime         string
	}
	if json.Unmarshal(r.body, &in) != nil {
		return false
	}
	r.call.Scopes = in.Scope
	for _, delegate := range in.Delegates {
		// The documented form has the prefix, but gcloud sends bare addresses.
		r.call.Delegates = append(r.call.Delegates, strings.TrimPrefix(delegate, serviceAccountPrefix))
	}
	number, inSeconds := strings.CutSuffix(cmp.Or(in.Lifetime, "0s"), "s")
	seconds, err := strconv.ParseFloat(number, 64)
	r.call.Duration = time.Duration(seconds * float64(time.Second))
	return inSeconds && err == nil && seconds >= 0 && seconds <= 3600 && validScopes(in.Scope) && r.PathValue("project") == "-"
}
