package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An entry's file, in format 1, has three parts:
//
//	kube-cloud-auth 1 <SHA-256 of all that follows this line, in hex>
//	<the header, as one line of JSON>
//	<the token's value, to the end of the file>
//
// Every later release must read it: see testdata/format1.
const formatMark = "kube-cloud-auth 1 "

const maxEntrySize = 1 << 20

type header struct {
	// Key ties the contents to the file's name, so that a file which is copied
	// or renamed cannot stand in for another identity's.
	Key     string    `json:"key"`
	Subject string    `json:"subject"`
	Minted  time.Time `json:"minted"`
	Expiry  time.Time `json:"expiry"`
	Renewed time.Time `json:"renewed,omitzero"`
	Sealed  bool      `json:"sealed,omitzero"`
}

func encode(e Entry) ([]byte, error) {
	line, err := json.Marshal(header{
		Key:     e.Token.Key.String(),
		Subject: e.Token.Subject,
		Minted:  e.Minted.UTC(),
		Expiry:  e.Token.Expiry.UTC(),
		Renewed: e.Renewed.UTC(),
		Sealed:  e.Sealed,
	})
	if err != nil {
		return nil, err
	}
	body := slices.Concat(line, []byte("\n"+e.Token.Value))
	return slices.Concat([]byte(firstLine(body)+"\n"), body), nil
}

// decode reports false unless data is a whole entry for key, in a known format.
func decode(key token.Key, data []byte) (Entry, bool) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	if string(first) != firstLine(body) {
		return Entry{}, false
	}
	line, value, _ := bytes.Cut(body, []byte("\n"))
	var h header
	if json.Unmarshal(line, &h) != nil || h.Key != key.String() {
		return Entry{}, false
	}
	return Entry{
		Token:   token.Token{Value: string(value), Expiry: h.Expiry, Key: key, Subject: h.Subject},
		Minted:  h.Minted,
		Renewed: h.Renewed,
		Sealed:  h.Sealed,
	}, true
}

func firstLine(body []byte) string {
	sum := sha256.Sum256(body)
	return formatMark + hex.EncodeToString(sum[:])
}
