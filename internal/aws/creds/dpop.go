package creds

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyrand "github.com/aws/smithy-go/rand"
)

// The size of a coordinate, and of half a signature, on P-256.
const p256Size = 32

// parseProofKey returns nil for anything but the kind of key that `aws login` makes.
func parseProofKey(text string) *ecdsa.PrivateKey {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil || key.Curve != elliptic.P256() {
		return nil
	}
	return key
}

// dpopClient adds to each request the proof (DPoP, RFC 9449) that we hold the
// login's key. The SDK makes one only inside logincreds, which needs a file that
// it can rewrite in place.
type dpopClient struct {
	next aws.HTTPClient
	key  *ecdsa.PrivateKey
}

func (c dpopClient) Do(req *http.Request) (*http.Response, error) {
	proof, err := signProof(c.key, req.Method, req.URL.String())
	if err != nil {
		return nil, err
	}
	req.Header.Set("DPoP", proof)
	return c.next.Do(req)
}

func signProof(key *ecdsa.PrivateKey, method, url string) (string, error) {
	encode := base64.RawURLEncoding.EncodeToString
	point, err := key.PublicKey.Bytes() // a tag, x and y
	if err != nil {
		return "", err
	}
	header := fmt.Appendf(nil, `{"typ":"dpop+jwt","alg":"ES256","jwk":{"kty":"EC","x":%q,"y":%q,"crv":"P-256"}}`,
		encode(point[1:1+p256Size]), encode(point[1+p256Size:]))
	id, err := smithyrand.NewUUID(rand.Reader).GetUUID()
	if err != nil {
		return "", err
	}
	claims, err := json.Marshal(struct {
		Method   string `json:"htm"`
		URL      string `json:"htu"`
		IssuedAt int64  `json:"iat"`
		ID       string `json:"jti"`
	}{method, url, time.Now().Unix(), id})
	if err != nil {
		return "", err
	}

	signed := encode(header) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return "", err
	}
	signature := make([]byte, 2*p256Size)
	r.FillBytes(signature[:p256Size])
	s.FillBytes(signature[p256Size:])
	return signed + "." + encode(signature), nil
}
