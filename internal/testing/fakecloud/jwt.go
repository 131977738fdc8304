package fakecloud

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
)

// parseJWT decodes a JWT, and returns its signature and the SHA-256 digest that
// the signature should cover.
func parseJWT[H, C any](token string, header *H, claims *C) (digest, signature []byte, ok bool) {
	encoded := strings.Split(token, ".")
	if len(encoded) != 3 {
		return nil, nil, false
	}
	var parts [3][]byte
	for i, part := range encoded {
		var err error
		if parts[i], err = base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "=")); err != nil {
			return nil, nil, false
		}
	}
	sum := sha256.Sum256([]byte(encoded[0] + "." + encoded[1]))
	return sum[:], parts[2], json.Unmarshal(parts[0], header) == nil && json.Unmarshal(parts[1], claims) == nil
}

// endpoint returns the URL that the client called, which a JWT must name.
func (r *request) endpoint() string {
	if r.TLS != nil {
		return "https://" + r.Host + r.URL.Path
	}
	return "http://" + r.Host + r.URL.Path
}
