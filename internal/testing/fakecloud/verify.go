package fakecloud

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	eksTokenPrefix = "k8s-aws-v1."
	eksTokenLimit  = 4096
	clusterHeader  = "x-k8s-aws-id"
)

// An Identity is the principal that a cluster sees for a token.
type Identity struct {
	// Name is an ARN, an email address or a federated principal. For a Google
	// token without the userinfo.email scope it is a numeric ID, as on GKE.
	Name string

	// Expiry is when the token stops working.
	Expiry time.Time

	// AccessKeyID signed an EKS token, and Host is the STS host in it.
	AccessKeyID, Host string

	// Scopes are those of a Google token.
	Scopes []string
}

// Verify is [Cloud.VerifyEKS] or [Cloud.VerifyGoogle], as the token requires.
func (c *Cloud) Verify(token, eksCluster string) (Identity, error) {
	if strings.HasPrefix(token, eksTokenPrefix) {
		return c.VerifyEKS(token, eksCluster)
	}
	return c.VerifyGoogle(token)
}

// VerifyGoogle returns the principal of a valid Google access token.
func (c *Cloud) VerifyGoogle(token string) (Identity, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, valid := c.validToken(token)
	if !valid {
		return Identity{}, errors.New("the Google token is unknown, expired or revoked")
	}
	who := Identity{Name: t.principal, Expiry: t.expiry, Scopes: slices.Clone(t.scopes)}
	if !t.federated() && !t.hasEmailScope() {
		who.Name = numericID(t.principal)
	}
	return who, nil
}

// VerifyEKS applies the rules of aws-iam-authenticator's verifier, and then
// those of STS, for a cluster in the signer's partition.
func (c *Cloud) VerifyEKS(token, cluster string) (Identity, error) {
	presigned, err := parseEKSToken(token)
	if err != nil {
		return Identity{}, err
	}
	r := &request{call: &Call{}, Request: &http.Request{
		Method: http.MethodGet, URL: presigned, Host: presigned.Host, Header: http.Header{},
	}}
	r.Header.Set(clusterHeader, cluster)
	r.Header.Set("Accept", "application/json")

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.revoked[token] {
		return Identity{}, errors.New("the EKS token is revoked")
	}
	key, apiErr := c.authenticate(r, "sts")
	if apiErr != nil {
		return Identity{}, fmt.Errorf("STS rejects the token: %w", apiErr)
	}
	sig, _ := parseSignature(r)
	expiry := sig.date.Add(signatureWindow)
	if !key.Expiry.IsZero() && key.Expiry.Before(expiry) {
		expiry = key.Expiry
	}
	return Identity{Name: key.ARN, Expiry: expiry, AccessKeyID: key.AccessKeyID, Host: presigned.Host}, nil
}

func parseEKSToken(token string) (*url.URL, error) {
	if len(token) > eksTokenLimit {
		return nil, errors.New("the token is too large")
	}
	encoded, found := strings.CutPrefix(token, eksTokenPrefix)
	if !found {
		return nil, fmt.Errorf("the token lacks the prefix %q", eksTokenPrefix)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return nil, errors.New("the token is not unpadded base64url")
	}
	u, err := url.Parse(string(decoded))
	if err != nil || u.Scheme != "https" || u.Path != "/" {
		return nil, errors.New("the token is not an https URL with the path /")
	}
	if _, public := publicRegion("sts", u.Host); !public {
		return nil, fmt.Errorf("%q is not a public STS host", u.Host)
	}
	return u, checkEKSQuery(u.RawQuery)
}

var eksTokenParameters = []string{
	"action", "version", "x-amz-algorithm", "x-amz-credential", "x-amz-date",
	"x-amz-expires", "x-amz-security-token", "x-amz-signature", "x-amz-signedheaders",
}

func checkEKSQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errors.New("the token's query is malformed")
	}
	params := map[string]string{}
	for name, values := range query {
		name = strings.ToLower(name)
		if !slices.Contains(eksTokenParameters, name) {
			return fmt.Errorf("the parameter %q is not allowed", name)
		}
		if _, seen := params[name]; seen || len(values) != 1 {
			return fmt.Errorf("the parameter %q is repeated", name)
		}
		params[name] = values[0]
	}
	if params["action"] != "GetCallerIdentity" {
		return errors.New("the action is not GetCallerIdentity")
	}
	if !slices.Contains(strings.Split(strings.ToLower(params["x-amz-signedheaders"]), ";"), clusterHeader) {
		return errors.New("the header " + clusterHeader + " is not signed")
	}
	if seconds, err := strconv.Atoi(params["x-amz-expires"]); err != nil || seconds < 0 || seconds > 900 {
		return errors.New("X-Amz-Expires is not between 0 and 900")
	}
	return nil
}
