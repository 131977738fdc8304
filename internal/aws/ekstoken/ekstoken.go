// Package ekstoken signs an EKS token, and checks one offline, whichever program signed it.
package ekstoken

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The limits of aws-iam-authenticator's verifier.
const (
	AnyVersionPrefix = "k8s-aws-"
	Lifetime         = 15 * time.Minute

	tokenPrefix  = AnyVersionPrefix + "v1."
	maxTokenSize = 4096

	// The cluster adds this header with its own name, so the signature fits no other.
	clusterHeader = "x-k8s-aws-id"

	// The cluster requires X-Amz-Expires, but neither it nor STS enforces it: both
	// accept a token for Lifetime from its signing.
	tokenQuery = "Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60"

	emptyBodySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// Sign makes a token. It ignores configured endpoints: the cluster calls only public STS hosts.
func Sign(ctx context.Context, keys aws.Credentials, cluster string, n awsconfig.Network, at time.Time) (string, error) {
	host, err := awsapi.STSHost(n)
	if err != nil {
		return "", token.ErrConfig.Errorf("region %s has no such STS endpoint: %w", n.Region, err).
			WithRemedy("check the region, and the FIPS and dual-stack settings")
	}
	req := &http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: "https", Host: host, Path: "/", RawQuery: tokenQuery},
		Header: http.Header{},
	}
	req.Header.Set(clusterHeader, cluster)
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, keys, req, emptyBodySHA256, "sts", awsapi.RegionalName(n.Region), at)
	if err != nil {
		return "", token.ErrConfig.Errorf("cannot sign the token: %w", err).WithRemedy("check the credentials")
	}

	value := tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(signed))
	if len(value) > maxTokenSize {
		return "", token.ErrConfig.Errorf("the token would be %d bytes, and EKS accepts at most %d: the session token alone has %d", len(value), maxTokenSize, len(keys.SessionToken)).
			WithRemedy("use a session with fewer tags or a smaller policy, or assume another role on top of it")
	}
	return value, nil
}

// AccessKeyID returns the access key ID in a token, or "".
func AccessKeyID(value string) string {
	decoded, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(value, tokenPrefix))
	_, rawQuery, _ := strings.Cut(string(decoded), "?")
	query, _ := url.ParseQuery(rawQuery)
	id, _, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	return id
}

// How much of a token is repeated. A secret key has 40 characters.
const (
	maxShownName = 32
	maxShownHost = 100
	maxShownList = 300

	notShown = "(not shown)"
)

// Info is what a token's presigned URL says. It holds no secret.
type Info struct {
	Region       string    `json:"region,omitempty"`
	Host         string    `json:"host,omitempty"`
	AccessKeyID  string    `json:"accessKeyId,omitempty"`
	SessionToken bool      `json:"hasSessionToken"`
	Signed       time.Time `json:"signed,omitzero"`
}

type inspection struct {
	Info
	addProblem func(rule, detail string)
}

// Inspect applies the rules of aws-iam-authenticator's verifier and of STS, except
// those that need a clock. It reports every broken rule, where they stop at the first.
func Inspect(value string, addProblem func(rule, detail string)) Info {
	r := inspection{addProblem: addProblem}
	if u := r.decode(value); u != nil {
		r.checkURL(u)
		query := r.checkParameters(u.RawQuery)
		r.checkRequest(query)
		r.checkHeaders(query.Get("x-amz-signedheaders"))
		r.checkCredential(query)
	}
	return r.Info
}

func (r *inspection) decode(value string) *url.URL {
	if len(value) > maxTokenSize {
		r.addProblem("size", fmt.Sprintf("the token has %d bytes, and the limit is %d", len(value), maxTokenSize))
	}
	if !strings.HasPrefix(value, tokenPrefix) {
		r.addProblem("prefix", "the token does not start with "+tokenPrefix)
	}
	_, encoded, _ := strings.Cut(value, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		r.addProblem("encoding", "the token is not base64url with no padding; it may have been cut short or changed when it was copied")
		return nil
	}
	u, err := url.Parse(string(decoded))
	if err != nil {
		r.addProblem("url", "the token does not hold a URL")
		return nil
	}
	return u
}

func (r *inspection) checkURL(u *url.URL) {
	r.Host = safeName(u.Host, maxShownHost)
	if u.Scheme != "https" {
		r.addProblem("scheme", "the URL is not https")
	}
	if !isPublicSTS(u.Host) {
		r.addProblem("host", fmt.Sprintf("the host %q is not a public STS endpoint; look for AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_STS or a profile's endpoint_url", r.Host))
	}
	if u.Path != "/" {
		r.addProblem("path", `the URL's path is not "/"`)
	}
}

// checkParameters returns the query with its names in lower case.
func (r *inspection) checkParameters(raw string) url.Values {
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

func (r *inspection) checkRequest(query url.Values) {
	if query.Get("action") != "GetCallerIdentity" {
		r.addProblem("action", "Action is not GetCallerIdentity")
	}
	if seconds, err := strconv.Atoi(query.Get("x-amz-expires")); err != nil || seconds < 0 || seconds > 900 {
		r.addProblem("expires-parameter", "X-Amz-Expires is missing, or is not from 0 to 900; the Go SDK's presigner leaves it out")
	}
	r.Signed, _ = time.Parse("20060102T150405Z", query.Get("x-amz-date"))
	if r.Signed.Year() <= 1 {
		r.addProblem("date", "X-Amz-Date is missing or malformed")
	}
}

func (r *inspection) checkHeaders(signed string) {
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

// checkCredential reads KEY/DATE/REGION/sts/aws4_request, which STS verifies.
func (r *inspection) checkCredential(query url.Values) {
	r.SessionToken = query.Get("x-amz-security-token") != ""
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
	r.AccessKeyID, r.Region = safeName(key, maxShownName), safeName(scope[1], maxShownName)
	switch {
	case r.AccessKeyID == notShown:
		r.addProblem("credential", "the access key ID does not look like one; it may have been swapped with the secret key")
	case strings.HasPrefix(key, "ASIA") && !r.SessionToken:
		r.addProblem("credential", "a temporary key signed the token without its session token; look for a missing AWS_SESSION_TOKEN")
	}
}

// safeName returns text if it is a short, plain name. In a damaged token anything
// else may be a misplaced secret.
func safeName(text string, limit int) string {
	if len(text) > limit || text != "" && !shellword.IsPlain(text, "-_.:") {
		return notShown
	}
	return text
}

func safeNames(names []string) string {
	for i, name := range names {
		names[i] = safeName(name, maxShownName)
	}
	return oneline.Clip(strings.Join(names, ", "), maxShownList)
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
	public, err := awsapi.STSHost(awsconfig.Network{Region: parts[1], FIPS: parts[0] == "sts-fips", DualStack: strings.HasPrefix(parts[2], "api.")})
	return err == nil && public == host
}
