package awsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// The most of a server's message that is shown.
	maxMessage = 400

	// AWS refuses signatures from a clock that is off by 15 minutes, and some of
	// its services by 5.
	tolerableSkew = 4 * time.Minute

	networkRemedy = "check the network, HTTPS_PROXY and any AWS_ENDPOINT_URL, then try again"
)

// ErrBadReply is for a reply that reports success but lacks what was asked for.
var ErrBadReply = errors.New("the reply is incomplete")

// wrap replaces the text of an SDK error, which can quote a whole request or reply.
func (c Call) wrap(ctx context.Context, err error) error {
	kind, why, advice := c.classify(ctx, err)
	if kind == token.ErrUnreachable && Code(err) == "" {
		advice = cmp.Or(c.Unreachable, advice)
	}
	return &token.Error{Kind: kind, Err: remedy.WithText(err, "cannot "+c.Action+": "+why), Remedy: advice}
}

func (c Call) classify(ctx context.Context, err error) (kind token.Kind, why, remedy string) {
	status := Status(err)
	failed, gotNoReply := errors.AsType[*url.Error](err)
	switch {
	case ctx.Err() != nil:
		return token.ErrUnreachable, "no answer in time", "check the network and HTTPS_PROXY, or allow a longer timeout"
	case httpx.IsTooLarge(err):
		return token.ErrUnreachable, httpx.Cause(err).Error(), networkRemedy
	case gotNoReply:
		why = httpx.Host(failed.URL) + ": " + c.Redact(httpx.Cause(failed).Error())
		if httpx.IsUntrusted(failed) {
			return token.ErrUnreachable, why, "if a proxy or a private CA signs for that host, name its certificate in AWS_CA_BUNDLE"
		}
		return token.ErrUnreachable, why, networkRemedy
	case Code(err) != "" && (status == 0 || status >= http.StatusBadRequest):
		// Instance metadata reports an error with HTTP 200, and so with no status here.
		return c.classifyAPIError(err)
	case status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return token.ErrDenied, fmt.Sprintf("the server answered HTTP %d", status), c.Denied
	case status >= http.StatusMultipleChoices:
		return token.ErrUnreachable, fmt.Sprintf("the server answered HTTP %d", status), networkRemedy
	}
	return token.ErrUnreachable, "the reply is incomplete or not in the expected form", networkRemedy
}

func (c Call) classifyAPIError(err error) (kind token.Kind, why, remedy string) {
	code, message := Code(err), messageOf(err)
	why = c.Redact(strings.TrimSuffix(code+": "+message, ": "))

	if isRetryable(err) || Status(err) >= http.StatusInternalServerError {
		return token.ErrUnreachable, why, "try again in a moment"
	}
	if text, ok := describeClockSkew(code, message, SkewOfError(err)); ok {
		return token.ErrDenied, text, "set the clock, and turn on time synchronisation"
	}
	if DenyingPolicy(err) != "" {
		return token.ErrDenied, why, "ask the administrators of your AWS organisation, since no permission in the account overrides that policy"
	}
	switch code {
	case "ExpiredToken", "ExpiredTokenException", "UnauthorizedException", "InvalidGrantException", "InvalidClientException":
		return token.ErrLogin, why, cmp.Or(c.Login, "get new credentials")
	case "InvalidClientTokenId", "UnrecognizedClientException":
		return token.ErrDenied, why, "check that the access key is active, and that the region is enabled for its account"
	case "SignatureDoesNotMatch", "InvalidSignatureException":
		return token.ErrDenied, why, "check that the secret key is the one that belongs to the access key"
	case "RegionDisabledException":
		return token.ErrDenied, why, "activate STS for this region in the account's settings, or use another region"
	case "AssumeRoleUnauthorizedAccess":
		return token.ErrDenied, why, "make the trust policy of the instance's role admit ec2.amazonaws.com"
	case "ValidationError", "InvalidParameterException":
		return token.ErrConfig, why, "correct the setting that the message names"
	}
	return token.ErrDenied, why, c.Denied
}

// DenyingPolicy names the organisation's policy that denied a call, or returns "".
func DenyingPolicy(err error) string {
	// Only some messages end with the policy's ARN.
	policy := regexp.MustCompile(`(?:service|resource) control policy(?:: arn:[\w:/-]{1,200})?`).FindString(messageOf(err))
	if policy == "" {
		return ""
	}
	return "a " + policy
}

// messageOf also reads the OAuth field in which the login service gives its reason.
// Each of its exceptions has that field, but no method returns it.
func messageOf(err error) string {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return ""
	}
	var oauth struct {
		Description string `json:"error_description"`
	}
	fields, _ := json.Marshal(api)
	_ = json.Unmarshal(fields, &oauth)
	return cmp.Or(api.ErrorMessage(), oauth.Description)
}

// describeClockSkew recognises a signature that was refused for its timestamp.
func describeClockSkew(code, message string, skew time.Duration) (string, bool) {
	switch {
	case code == "RequestExpired", code == "RequestTimeTooSkewed", code == "RequestInTheFuture":
	case strings.HasPrefix(message, "Signature expired"), strings.HasPrefix(message, "Signature not yet current"):
	default:
		return "", false
	}
	switch {
	case skew > tolerableSkew:
		return fmt.Sprintf("clock skew: this machine's clock is %s ahead of AWS's", Roughly(skew)), true
	case skew < -tolerableSkew:
		return fmt.Sprintf("clock skew: this machine's clock is %s behind AWS's", Roughly(-skew)), true
	}
	return "clock skew: AWS says that this machine's clock is wrong", true
}

// Redact makes another party's text safe for one line of an error. Only its first
// line is kept: after that, AWS quotes the signed request.
func (c Call) Redact(text string) string {
	for _, secret := range append([]string{c.Keys.SecretAccessKey, c.Keys.SessionToken}, c.Secrets...) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
			text = strings.ReplaceAll(text, url.QueryEscape(secret), "[redacted]")
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	return oneline.Of(oneline.Clip(text, maxMessage))
}

// response returns the head of the reply behind err, or an empty one.
func response(err error) httpx.Reply {
	failed, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || failed.Response == nil || failed.Response.Response == nil {
		return httpx.Reply{}
	}
	return httpx.Reply{StatusCode: failed.Response.StatusCode, Header: failed.Response.Header}
}

// Status returns the HTTP status behind err, or 0 if nothing answered.
func Status(err error) int { return response(err).StatusCode }

// Code returns the service's error code in err, or "".
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() != "UnknownError" {
		return api.ErrorCode()
	}
	return ""
}

// SkewOfError returns how far the local clock is ahead of the one that dated the
// reply behind err, or 0.
func SkewOfError(err error) time.Duration { return httpx.Skew(time.Now(), response(err).Header) }

// Roughly writes a positive duration in one unit, such as "3h".
func Roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d.Round(time.Hour)/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d.Round(time.Minute)/time.Minute)
	default:
		return fmt.Sprintf("%ds", d/time.Second)
	}
}
