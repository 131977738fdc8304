package gcpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An APIError is a response with a failure status. It keeps none of the response's free
// text, which may repeat a secret from the request.
type APIError struct {
	Host   string
	Status int

	// Code is an OAuth error such as invalid_grant, or an API's status such as
	// PERMISSION_DENIED.
	Code string

	// Reason narrows Code down, as invalid_rapt or SERVICE_DISABLED do.
	Reason string

	// Consumer is the project that Reason is about, if Google names one.
	Consumer string

	// Meaning restates the response's description, if that is a well-known one.
	Meaning string
}

// ParseAPIError reads an error in OAuth's form or in that of Google's APIs. A
// body in neither form leaves only the status.
func ParseAPIError(host string, status int, body []byte) *APIError {
	var response struct {
		Error       json.RawMessage `json:"error"`
		Subtype     string          `json:"error_subtype"`
		Description string          `json:"error_description"`
	}
	var detail struct {
		Status  string `json:"status"`
		Details []struct {
			Reason   string `json:"reason"`
			Metadata struct {
				Consumer string `json:"consumer"`
			} `json:"metadata"`
		} `json:"details"`
	}
	var code string
	_ = json.Unmarshal(body, &response)
	if json.Unmarshal(response.Error, &code) != nil {
		_ = json.Unmarshal(response.Error, &detail)
	}
	r := &APIError{
		Host:    host,
		Status:  status,
		Code:    errorCode(cmp.Or(code, detail.Status)),
		Reason:  errorCode(response.Subtype),
		Meaning: meaning(response.Description),
	}
	for _, d := range detail.Details {
		r.Reason = cmp.Or(r.Reason, errorCode(d.Reason))
		r.Consumer = cmp.Or(r.Consumer, projectID(d.Metadata.Consumer))
	}
	if r.Reason == "" && strings.Contains(response.Description, "invalid_rapt") {
		r.Reason = "invalid_rapt"
	}
	return r
}

// NeedsReauth reports whether the login is valid but its user has to reauthenticate.
func (r *APIError) NeedsReauth() bool {
	return r.Code == "invalid_rapt" || r.Reason == "invalid_rapt" || r.Reason == "rapt_required"
}

func (r *APIError) Error() string {
	text := fmt.Sprintf("%s answered %d", r.Host, r.Status)
	for _, part := range []string{r.Code, r.Reason} {
		if part != "" {
			text += " " + part
		}
	}
	if r.Meaning != "" {
		text += " (" + r.Meaning + ")"
	}
	return text
}

// Classify gives r the kind that its status implies. Callers that know more
// about a [token.ErrDenied] replace it; see [AsDenied].
func (r *APIError) Classify() error {
	switch {
	case r.isTransient():
		return token.ErrUnreachable.Errorf("%w", r).WithRemedy("this is a server-side failure: try again shortly")
	case r.Status < 400, r.Status == http.StatusProxyAuthRequired:
		return token.ErrUnreachable.Errorf("%w", r).WithRemedy("check for a proxy or a captive portal")
	default:
		return token.ErrDenied.Errorf("%w", r).WithRemedy("check the account's permissions")
	}
}

func (r *APIError) isTransient() bool {
	return r.Status >= 500 || r.Status == http.StatusTooManyRequests || r.Status == http.StatusRequestTimeout
}

// ServiceDisabled is the Reason for an API that a project has not enabled.
const ServiceDisabled = "SERVICE_DISABLED"

// Remedy returns the remedy for a Reason that granting a role would not fix, or
// "". The project is the one that the call was billed to, or "" if not known.
func (r *APIError) Remedy(service, project string) string {
	project = shellword.Join(cmp.Or(r.Consumer, project, "PROJECT"))
	switch r.Reason {
	case ServiceDisabled:
		return "run: gcloud services enable " + service + ".googleapis.com --project " + project
	case "ACCESS_TOKEN_SCOPE_INSUFFICIENT":
		return "give the caller, or its machine, the cloud-platform scope; a VM's access scopes can be changed while it is stopped"
	case "USER_PROJECT_DENIED":
		return "grant roles/serviceusage.serviceUsageConsumer in the quota project " + project + ", or change billing/quota_project or the credentials' quota_project_id"
	case "SECURITY_POLICY_VIOLATED":
		return "VPC Service Controls blocked the call: make it from inside the perimeter, or ask for an ingress rule"
	case "BILLING_DISABLED":
		return "enable billing for the project " + project
	}
	return ""
}

// AsDenied returns the response behind err if it is a denial and not an outage, or else nil.
func AsDenied(err error) *APIError {
	if r, ok := errors.AsType[*APIError](err); ok && errors.Is(err, token.ErrDenied) {
		return r
	}
	return nil
}

// errorCode returns text if it has the shape of an error code, which no token has.
func errorCode(text string) string {
	notLetter := func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }
	if len(text) > 40 || strings.ContainsFunc(text, notLetter) {
		return ""
	}
	return text
}

// projectID returns the ID or number in projects/ID, if it has the shape of one.
func projectID(name string) string {
	id, ok := strings.CutPrefix(name, "projects/")
	if !ok || len(id) > 30 || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return ""
	}
	return id
}

func meaning(description string) string {
	description = strings.ToLower(description)
	for _, known := range [...]struct{ phrase, meaning string }{
		{"expired or revoked", "it has expired or was revoked"},
		{"jwt signature", "the key is not one of the account's"},
		{"account not found", "the account does not exist"},
		{"has been deleted", "the account was deleted"},
		{"attribute condition", "the provider's attribute condition rejects the token"},
		{"target service", "the pool or provider is missing or disabled"},
		{"audience", "the audience is not the expected one"},
		{"issuer", "the issuer is not the expected one, or cannot be reached"},
		{"stale", "the token is too old"},
		{"expired", "it has expired"},
		{"disabled", "it is disabled"},
	} {
		if strings.Contains(description, known.phrase) {
			return known.meaning
		}
	}
	return ""
}
