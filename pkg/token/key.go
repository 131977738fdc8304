package token

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// A Key names an identity in a cache. It is a one-way digest, so it can be a
// file's name although secrets went into it.
type Key [sha256.Size]byte

// NewKey digests parts. Different lists give different keys, even if they join
// to the same string. The first part should name the kind of source.
func NewKey(parts ...string) Key {
	var buf []byte
	for _, part := range parts {
		buf = binary.BigEndian.AppendUint64(buf, uint64(len(part)))
		buf = append(buf, part...)
	}
	return sha256.Sum256(buf)
}

// IsZero reports whether k is the key of an identity that cannot be known.
func (k Key) IsZero() bool { return k == Key{} }

// String returns k in hexadecimal.
func (k Key) String() string { return hex.EncodeToString(k[:]) }
