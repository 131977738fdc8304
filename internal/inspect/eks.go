package inspect

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
)

// The limits of aws-iam-authenticator's verifier.
const (
	eksAnyVersionPrefix = "k8s-aws-"
	eksPrefix           = eksAnyVersionPrefix + "v1."
	eksMaxBytes         = 4096
	eksLifetime         = 15 * time.Minute
	clusterHeader       = "x-k8s-aws-id"
)

// How much of a token a report repeats. A secret key has 40 characters.
const (
	maxName  = 32
	maxHost  = 100
	maxNames = 10
)

// EKS is what an EKS token's presigned URL says.
type EKS struct {
	Region       string    `json:"region,omitempty"`
	Host         string    `json:"host,omitempty"`
	AccessKeyID  string    `json:"accessKeyId,omitempty"`
	SessionToken bool      `json:"hasSessionToken"`
	Signed       time.Time `json:"signed,omitzero"`
}

// readEKS reports every broken rule, where the verifier stops at the first.
func (r *Report) readEKS(value string) {
	r.Kind, r.EKS = KindEKS, &EKS{}
	u := r.decodeEKS(value)
	if u == nil {
		return
	}
	r.checkURL(u)
	query := r.checkParameters(u.RawQuery)
	if query.Get("action") != "GetCallerIdentity" {
		r.addProblem("action", "Action is not GetCallerIdentity")
	}
	if seconds, err := strconv.Atoi(query.Get("x-amz-expires")); err != nil || seconds < 0 || seconds > 900 {
		r.addProblem("expires-parameter", "X-Amz-Expires is missing, or is not from 0 to 900; the Go SDK's presigner leaves it out")
	}
	r.checkHeaders(query.Get("x-amz-signedheaders"))
	r.checkDate(query.Get("x-amz-date"))
	r.checkCredential(query)

	r.addNote("the cluster's name is signed but is not in the token, so a wrong name cannot be seen from here")
	if r.EKS.SessionToken {
		r.addNote("temporary credentials signed it, and it stops working early if they expire first")
	}
}

func (r *Report) decodeEKS(value string) *url.URL {
	if len(value) > eksMaxBytes {
		r.addProblem("size", fmt.Sprintf("the token has %d bytes, and the limit is %d", len(value), eksMaxBytes))
	}
	if !strings.HasPrefix(value, eksPrefix) {
		r.addProblem("prefix", "the token does not start with "+eksPrefix)
	}
	_, encoded, _ := strings.Cut(value, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		repaired := strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(encoded)
		if decoded, err = base64.RawURLEncoding.DecodeString(repaired); err != nil {
			r.addProblem("encoding", "the token is not base64url; it may have been cut short or changed when it was copied")
			return nil
		}
		r.addProblem("encoding", `the token has "=", "+" or "/" in it, and must be base64url with no padding`)
	}
	u, err := url.Parse(string(decoded))
	if err != nil {
		r.addProblem("url", "the token does not hold a URL")
		return nil
	}
	return u
}

func (r *Report) checkURL(u *url.URL) {
	r.EKS.Host = safeName(u.Host, maxHost)
	if u.Scheme != "https" {
		r.addProblem("scheme", "the URL is not https")
	}
	if !isPublicSTS(u.Host) {
		r.addProblem("host", fmt.Sprintf("the host %q is not a public STS endpoint; look for AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_STS or a profile's endpoint_url", r.EKS.Host))
	}
	if u.Path != "/" {
		r.addProblem("path", `the URL's path is not "/"`)
	}
}

// checkParameters returns the query with its names in lower case.
func (r *Report) checkParameters(raw string) url.Values {
	query, err := url.ParseQuery(raw)
	if err != nil {
		r.addProblem("query", "the URL's query is malformed")
	}
	lowered := url.Values{}
	var unknown, repeated []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lower := strings.ToLower(name)
		lowered[lower] = append(lowered[lower], query[name]...)
		switch lower {
		case "action", "version", "x-amz-algorithm", "x-amz-credential", "x-amz-date",
			"x-amz-expires", "x-amz-security-token", "x-amz-signature", "x-amz-signedheaders":
		default:
			unknown = append(unknown, name)
		}
		if len(lowered[lower]) > 1 {
			repeated = append(repeated, name)
		}
	}
	if len(unknown) > 0 {
		r.addProblem("unknown-parameter", "the URL has parameters that are not allowed: "+safeNames(unknown))
	}
	if len(repeated) > 0 {
		r.addProblem("repeated-parameter", "the URL repeats parameters: "+safeNames(repeated))
	}
	return lowered
}

func (r *Report) checkHeaders(signed string) {
	headers := strings.Split(strings.ToLower(signed), ";")
	if !slices.Contains(headers, clusterHeader) {
		r.addProblem("cluster-header", "the header "+clusterHeader+", which names the cluster, is not signed")
	}
	unsent := slices.DeleteFunc(headers, func(name string) bool {
		return name == "" || name == "host" || name == "accept" || name == clusterHeader
	})
	if len(unsent) > 0 {
		r.addProblem("extra-header", "STS will refuse the signature, which covers headers that the verifier does not pass on: "+safeNames(unsent))
	}
}

func (r *Report) checkDate(date string) {
	signed, err := time.Parse("20060102T150405Z", date)
	if err != nil || !fitsRFC3339(signed.Add(eksLifetime)) {
		r.addProblem("date", "X-Amz-Date is missing or malformed")
		return
	}
	r.EKS.Signed = signed
	r.checkExpiry(signed.Add(eksLifetime))
	if ahead := signed.Sub(r.now); ahead > eksLifetime {
		r.addProblem("not-yet-valid", "the token is dated "+formatDuration(ahead)+" ahead, which STS refuses; the signer's clock or this one is wrong")
	}
}

// checkCredential reads KEY/DATE/REGION/sts/aws4_request, which STS verifies.
func (r *Report) checkCredential(query url.Values) {
	r.EKS.SessionToken = query.Get("x-amz-security-token") != ""
	if query.Get("x-amz-signature") == "" {
		r.addProblem("signature", "the URL has no X-Amz-Signature")
	}
	parts := strings.Split(query.Get("x-amz-credential"), "/")
	if len(parts) < 5 {
		r.addProblem("credential", "X-Amz-Credential is missing or malformed")
		return
	}
	// A secret key in the place of the ID may have slashes of its own.
	key, scope := strings.Join(parts[:len(parts)-4], "/"), parts[len(parts)-4:]
	r.EKS.AccessKeyID, r.EKS.Region = safeName(key, maxName), safeName(scope[1], maxName)
	switch {
	case r.EKS.AccessKeyID == redacted:
		r.addProblem("credential", "the access key ID does not look like one; it may have been swapped with the secret key")
	case strings.HasPrefix(key, "ASIA") && !r.EKS.SessionToken:
		r.addProblem("credential", "a temporary key signed the token without its session token; look for a missing AWS_SESSION_TOKEN")
	}
}

func safeNames(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), maxNames)] {
		shown = append(shown, safeName(name, maxName))
	}
	if len(names) > maxNames {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return strings.Join(shown, ", ")
}

// isPublicSTS reports whether the verifier of some partition accepts host. Like
// the verifier, it asks the SDK which hosts the region in the name has.
func isPublicSTS(host string) bool {
	if host == "sts.amazonaws.com" {
		return true
	}
	parts := strings.SplitN(host, ".", 3)
	if len(parts) < 3 || !awsconfig.IsRegion(parts[1]) {
		return false
	}
	if _, inTokens := awsconfig.IsDomain(parts[2]); !inTokens {
		return false
	}
	resolver := sts.NewDefaultEndpointResolverV2()
	for _, fips := range []bool{false, true} {
		for _, dualStack := range []bool{false, true} {
			endpoint, err := resolver.ResolveEndpoint(context.Background(),
				sts.EndpointParameters{Region: &parts[1], UseFIPS: &fips, UseDualStack: &dualStack})
			if err == nil && endpoint.URI.Host == host {
				return true
			}
		}
	}
	return false
}
