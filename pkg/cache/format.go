package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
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

var errDamaged = errors.New("the cache entry is damaged, or in an unknown format")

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

// MarshalBinary returns e, secret included, in a form that carries a checksum and
// that every later release can read.
func (e Entry) MarshalBinary() ([]byte, error) {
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

// UnmarshalBinary fails unless data is a whole entry in a known format.
func (e *Entry) UnmarshalBinary(data []byte) error {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	line, value, _ := bytes.Cut(body, []byte("\n"))
	var h header
	if string(first) != firstLine(body) || json.Unmarshal(line, &h) != nil {
		return errDamaged
	}
	key, ok := parseKey(h.Key)
	if !ok {
		return errDamaged
	}
	*e = Entry{
		Token:   token.Token{Value: string(value), Expiry: h.Expiry, Key: key, Subject: h.Subject},
		Minted:  h.Minted,
		Renewed: h.Renewed,
		Sealed:  h.Sealed,
	}
	return nil
}

func parseKey(text string) (token.Key, bool) {
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != len(token.Key{}) {
		return token.Key{}, false
	}
	return token.Key(key), true
}

func firstLine(body []byte) string {
	sum := sha256.Sum256(body)
	return formatMark + hex.EncodeToString(sum[:])
}
