// Package token holds what every cloud has in common: a bearer token, the
// source that mints it, the cluster that accepts it, and the kinds of error.
package token

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"time"
)

// A Token is a bearer token. The fmt, log/slog and encoding/json packages all
// leave its Value out.
type Token struct {
	// Value is the secret.
	Value string `json:"-"`

	// Expiry is when the token really stops working, by the wall clock, with no
	// margin. The zero time means that the source cannot tell.
	Expiry time.Time

	// Key is the key of the inputs that this token was minted from. It
	// differs from an earlier [Source.Key] if a file changed in between, which
	// is why caches store under this one. With the zero Key they store nothing.
	Key Key `json:"-"`

	// Subject says whom the token is for, for people to read. It is not secret.
	Subject string
}

// String describes the token without its value.
func (t Token) String() string {
	if t.Expiry.IsZero() {
		return "[redacted token]"
	}
	return "[redacted token, expires " + t.Expiry.UTC().Format(time.RFC3339) + "]"
}

// Format prints [Token.String] under every verb, %#v and %d included.
func (t Token) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, t.String()) }

// A Source mints tokens for one identity. It is safe for concurrent use.
type Source interface {
	// Token returns a token that has not expired, or an error, which should be
	// an [*Error]. It returns soon after ctx ends. For a cache to share the
	// token, its Key field has to be set.
	Token(ctx context.Context) (Token, error)

	// Key digests everything local that selects the identity, and never touches
	// the network. The zero Key means that the identity cannot be known from
	// here: such tokens are not shared beyond this Source.
	Key() (Key, error)
}

// A Renewer is a [Source] that reuses tokens or credentials between calls, and
// so must be told when a server refuses one.
type Renewer interface {
	Source

	// Renew is Token for a caller whose token was rejected. It replaces whatever
	// it can without asking the user, and may return the same token if it can
	// replace nothing.
	Renew(ctx context.Context, rejected Token) (Token, error)
}

// A Cluster is where a Kubernetes API server is, and how to recognise it.
type Cluster struct {
	// Name is the cluster's short name.
	Name string

	// ID is its full name in its cloud: an ARN, or a GKE resource name.
	ID string

	// Audience is the name that its tokens must be minted for. On EKS that is
	// Name, or a UUID for a local cluster on Outposts. On GKE it is empty.
	Audience string

	// Server is the API server's https URL.
	Server string

	// CAData is the PEM bundle that signs the server's certificate. It is empty
	// for an endpoint that has a publicly trusted one.
	CAData []byte
}

// A Key names an identity in a cache. It is a one-way digest of the secrets
// that went into it. Do not log it: cache.Dir derives an entry's encryption from it.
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

// Helpers permits a source to start the programs that the user's configuration
// calls for, such as a credential_process or gcloud. A source that is given no
// Helpers starts no process.
type Helpers struct {
	// Stdin is the terminal on which a helper may prompt. Nil gives it no input.
	Stdin *os.File

	// Stderr receives a helper's messages as it writes them. Nil drops them.
	Stderr io.Writer

	// Timeout bounds one run, after which the helper is killed together with its
	// children. Zero means 2 minutes.
	Timeout time.Duration
}
