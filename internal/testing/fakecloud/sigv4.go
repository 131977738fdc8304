package fakecloud

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// This file follows the published description of Signature Version 4 and uses
// nothing of the SDK, so that the two cannot share a mistake.

const (
	sigV4Algorithm = "AWS4-HMAC-SHA256"
	sigV4Time      = "20060102T150405Z"

	// STS allows this much either way, and ignores X-Amz-Expires.
	signatureWindow = 15 * time.Minute
)

// A signature is what a request claims, by header or by query.
type signature struct {
	keyID, day, region, service string
	headers                     []string
	date                        time.Time
	sessionToken                string
	value                       string
}

// authenticate returns the credentials that signed r for the service.
func (c *Cloud) authenticate(r *request, service string) (Credentials, *awsError) {
	sig, err := parseSignature(r)
	if err != nil {
		return Credentials{}, err
	}
	r.call.Region = sig.region

	key, known := c.aws.keys[sig.keyID]
	if !known || c.revoked[sig.keyID] || sig.sessionToken != key.SessionToken || slices.Contains(c.aws.disabledRegions, sig.region) ||
		mustParseARN(key.ARN).partition != partitionOf(sig.region).name {
		return Credentials{}, forbidden("InvalidClientTokenId", "The security token included in the request is invalid.")
	}
	now := c.Now()
	if problem := sig.mismatch(r, service, key.SecretAccessKey, now); problem != "" {
		return Credentials{}, forbidden("SignatureDoesNotMatch", problem)
	}
	if !key.Expiry.IsZero() && !now.Before(key.Expiry) {
		return Credentials{}, forbidden("ExpiredToken", "The security token included in the request is expired")
	}
	r.call.Caller = key.ARN
	return key, nil
}

func forbidden(code, message string) *awsError { return &awsError{http.StatusForbidden, code, message} }

func parseSignature(r *request) (signature, *awsError) {
	fields := r.URL.Query()
	if header := r.Header.Get("Authorization"); header != "" {
		algorithm, rest, _ := strings.Cut(header, " ")
		fields = url.Values{
			"X-Amz-Algorithm":      {algorithm},
			"X-Amz-Date":           {r.Header.Get("X-Amz-Date")},
			"X-Amz-Security-Token": {r.Header.Get("X-Amz-Security-Token")},
		}
		for part := range strings.SplitSeq(rest, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
			fields.Set("X-Amz-"+name, value)
		}
	}
	if !fields.Has("X-Amz-Algorithm") {
		return signature{}, forbidden("MissingAuthenticationToken", "Request is missing Authentication Token")
	}
	scope := strings.Split(fields.Get("X-Amz-Credential"), "/")
	headers := strings.Split(fields.Get("X-Amz-SignedHeaders"), ";")
	date, err := time.Parse(sigV4Time, fields.Get("X-Amz-Date"))
	if err != nil || fields.Get("X-Amz-Algorithm") != sigV4Algorithm ||
		len(scope) != 5 || scope[4] != "aws4_request" || !slices.Contains(headers, "host") {
		return signature{}, &awsError{http.StatusBadRequest, "IncompleteSignature", "The request signature does not conform to AWS standards."}
	}
	return signature{
		keyID: scope[0], day: scope[1], region: scope[2], service: scope[3],
		headers:      headers,
		date:         date,
		sessionToken: fields.Get("X-Amz-Security-Token"),
		value:        fields.Get("X-Amz-Signature"),
	}, nil
}

// mismatch says what is wrong with the signature, or returns "".
func (s signature) mismatch(r *request, service, secret string, now time.Time) string {
	hostRegion, public := publicRegion(service, r.Host)
	signedAt, current := s.date.Format(sigV4Time), now.Format(sigV4Time)
	switch {
	case s.service != service:
		return fmt.Sprintf("Credential should be scoped to correct service: '%s'.", service)
	case s.region == "" || public && s.region != hostRegion:
		return "Credential should be scoped to a valid region."
	case s.day != signedAt[:8]:
		return "Date in Credential scope does not match YYYYMMDD from ISO-8601 version of date from HTTP."
	case now.Sub(s.date) > signatureWindow:
		return fmt.Sprintf("Signature expired: %s is now earlier than %s (%s - 15 min.)",
			signedAt, now.Add(-signatureWindow).Format(sigV4Time), current)
	case s.date.Sub(now) > signatureWindow:
		return fmt.Sprintf("Signature not yet current: %s is still later than %s (%s + 15 min.)",
			signedAt, now.Add(signatureWindow).Format(sigV4Time), current)
	case s.value != s.compute(r, secret):
		return "The request signature we calculated does not match the signature you provided. " +
			"Check your AWS Secret Access Key and signing method."
	}
	return ""
}

func (s signature) compute(r *request, secret string) string {
	var headers strings.Builder
	for _, name := range s.headers {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		fmt.Fprintf(&headers, "%s:%s\n", name, strings.Join(strings.Fields(value), " "))
	}
	canonical := strings.Join([]string{
		r.Method,
		// Every service but S3 escapes the path a second time.
		strings.ReplaceAll(uriEncode(r.URL.EscapedPath()), "%2F", "/"),
		canonicalQuery(r.URL.Query()),
		headers.String(),
		strings.Join(s.headers, ";"),
		hexSHA256(r.body),
	}, "\n")

	scope := []string{s.day, s.region, s.service, "aws4_request"}
	toSign := strings.Join([]string{
		sigV4Algorithm, s.date.Format(sigV4Time), strings.Join(scope, "/"), hexSHA256([]byte(canonical)),
	}, "\n")
	key := []byte("AWS4" + secret)
	for _, part := range scope {
		key = hmacSHA256(key, part)
	}
	return hex.EncodeToString(hmacSHA256(key, toSign))
}

func canonicalQuery(query url.Values) string {
	query.Del("X-Amz-Signature")
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		for _, value := range slices.Sorted(slices.Values(query[name])) {
			pairs = append(pairs, uriEncode(name)+"="+uriEncode(value))
		}
	}
	return strings.Join(pairs, "&")
}

func uriEncode(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func hexSHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func hmacSHA256(key []byte, data string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(data))
	return mac.Sum(nil)
}
