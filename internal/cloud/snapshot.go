package cloud

import (
	"context"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ErrNoSuchCluster is wrapped by an error of [Snapshot.Locate].
var ErrNoSuchCluster = errors.New("the cloud has no cluster")

// CacheOpaqueAdvice says what --cache-opaque gains and what it costs.
const CacheOpaqueAdvice = "--cache-opaque would reuse them until they expire, and so speed up each command. " +
	"In exchange they are stored, and if their helper switches to another identity, that goes unnoticed until they expire or the cache is cleared."

// A Snapshot is one decision on who signs in. It gives the key, the tokens and what
// doctor says about them, so those cannot disagree.
type Snapshot interface {
	token.Renewer

	// NeedsPrompt reports whether a token may need an answer from the user.
	NeedsPrompt() bool

	// NeedsCacheOpaque reports whether the tokens are slow to get, and are not cached
	// for lack of that flag.
	NeedsCacheOpaque() bool

	// Principal signs in, and asks the cloud who that is.
	Principal(ctx context.Context) (httpx.Principal, error)

	// Describe says which credentials were chosen and why. It uses no network.
	Describe() Description
	// WrongIdentity returns nil unless the user may have meant another identity.
	// The principal is empty if the cloud refused to name one.
	WrongIdentity(ctx context.Context, principal string) *Finding
	// Locate asks the cloud for the cluster, if the flags name one.
	Locate(ctx context.Context) (token.Cluster, error)
	// ExplainUnauthorized says why the server answered 401. The cluster's Name is
	// the one in the kubeconfig.
	ExplainUnauthorized(ctx context.Context, principal string, cluster token.Cluster) Finding
	// NeedsClock reports whether signing in may depend on this machine's time.
	NeedsClock(principal string) bool
	// GrantRemedy says how to give principal rights in a cluster.
	GrantRemedy(principal string) string

	// ForbiddenRemedy explains a 403, which a server in front of the cluster may give.
	ForbiddenRemedy(principal, server string) string

	// OtherEndpoint asks the cloud for another way to a server that cannot be reached,
	// and returns a remedy or "". The cluster's Name is the one in the kubeconfig.
	OtherEndpoint(ctx context.Context, cluster token.Cluster) string
}

// A Description explains a source's choice of credentials.
type Description struct {
	Summary string
	Notes   []string
	Warning bool // one of the notes is likely to be a mistake
}

// A Finding is a likely cause of a failure, with its remedy.
type Finding struct {
	Cause, Remedy string
	// AnyIdentity says that it would have happened whoever had signed in.
	AnyIdentity bool
}

// Address returns the host and port of a server's URL, or "".
func Address(server string) string {
	address, _ := connectproxy.Target(strings.TrimSpace(server))
	return address
}
