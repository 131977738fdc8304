package fakecloud

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"net/http"
	"path/filepath"
	"time"
)

const (
	loginClientID = "arn:aws:signin:::devtools/same-device"
	loginLifetime = 15 * time.Minute
	loginSigV4    = "urn:aws:params:oauth:token-type:access_token_sigv4"
)

// A Login is the login that `aws login` saves. A profile selects it with
// login_session = ARN.
type Login struct {
	Credentials
	RefreshToken string

	dpopKey *ecdsa.PrivateKey
}

// AddLogin signs a principal in as `aws login` does. The first credentials last
// for lifetime; if that is negative, they have already expired.
func (c *Cloud) AddLogin(principalARN string, lifetime time.Duration) Login {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := Login{
		Credentials:  c.newSession(mustParseARN(principalARN).String(), lifetime),
		RefreshToken: c.newSecret("login-refresh-"),
		dpopKey:      must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
	}
	c.aws.logins[l.RefreshToken] = l
	return l
}

// CachePath returns where the AWS CLI keeps the login.
func (l Login) CachePath(home string) string {
	return filepath.Join(home, ".aws", "login", "cache", hexSHA256([]byte(l.ARN))+".json")
}

// WriteCache saves the login as the AWS CLI does.
func (l Login) WriteCache(home string) error {
	key := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(l.dpopKey))})
	return writeFile(l.CachePath(home), marshal(object{
		"accessToken": object{
			"accessKeyId":     l.AccessKeyID,
			"secretAccessKey": l.SecretAccessKey,
			"sessionToken":    l.SessionToken,
			"accountId":       mustParseARN(l.ARN).account,
			"expiresAt":       l.Expiry,
		},
		"tokenType":    loginSigV4,
		"clientId":     loginClientID,
		"refreshToken": l.RefreshToken,
		"idToken":      "unused",
		"dpopKey":      string(key),
	}))
}

// signinCreateToken renews a login. Each refresh token works once.
func (c *Cloud) signinCreateToken(r *request) reply {
	refuse := func(status int, exception, code, message string) reply {
		return jsonReply(status, object{"error": code, "message": message}).with("X-Amzn-Errortype", exception)
	}
	var in struct{ ClientID, GrantType, RefreshToken string }
	if json.Unmarshal(r.body, &in) != nil || in.GrantType != "refresh_token" || in.ClientID != loginClientID {
		return refuse(http.StatusBadRequest, "ValidationException", "INVALID_REQUEST", "The request is malformed.")
	}
	l, known := c.aws.logins[in.RefreshToken]
	if !known || c.revoked[in.RefreshToken] {
		return refuse(http.StatusUnauthorized, "AccessDeniedException", "TOKEN_EXPIRED", "The refresh token has expired.")
	}
	if !c.validDPoP(r, &l.dpopKey.PublicKey) {
		return refuse(http.StatusBadRequest, "ValidationException", "INVALID_REQUEST", "The DPoP proof is invalid.")
	}
	r.call.Caller = l.ARN
	delete(c.aws.logins, in.RefreshToken)
	l.Credentials, l.RefreshToken = c.issueSession(l.ARN, loginLifetime), c.newSecret("login-refresh-")
	c.aws.logins[l.RefreshToken] = l
	return jsonReply(http.StatusOK, object{
		"accessToken":  object{"accessKeyId": l.AccessKeyID, "secretAccessKey": l.SecretAccessKey, "sessionToken": l.SessionToken},
		"tokenType":    loginSigV4,
		"expiresIn":    c.secondsUntil(l.Expiry),
		"refreshToken": l.RefreshToken,
	})
}

// validDPoP checks a DPoP proof (RFC 9449): made with the login's key,
// for this request, recently, and not replayed.
func (c *Cloud) validDPoP(r *request, key *ecdsa.PublicKey) bool {
	var header struct {
		Typ, Alg string
		JWK      struct{ X, Y string }
	}
	var claims struct {
		JTI, HTM, HTU string
		IAT           int64
	}
	digest, sig, ok := parseJWT(r.Header.Get("DPoP"), &header, &claims)
	if !ok || header.Typ != "dpop+jwt" || header.Alg != "ES256" || len(sig) != 2*sha256.Size {
		return false
	}
	number := func(b []byte) *big.Int { return new(big.Int).SetBytes(b) }
	// Coordinates are compared as numbers, because the Go SDK drops leading zeros.
	is := func(encoded string, want []byte) bool {
		b, err := base64.RawURLEncoding.DecodeString(encoded)
		return err == nil && number(b).Cmp(number(want)) == 0
	}
	point := must(key.Bytes())[1:]
	fresh := claims.JTI != "" && !c.aws.proofs[claims.JTI] && c.Now().Sub(time.Unix(claims.IAT, 0)).Abs() <= signatureWindow
	c.aws.proofs[claims.JTI] = true
	return fresh && claims.HTM == r.Method && claims.HTU == r.endpoint() &&
		is(header.JWK.X, point[:32]) && is(header.JWK.Y, point[32:]) &&
		ecdsa.Verify(key, digest, number(sig[:32]), number(sig[32:]))
}
