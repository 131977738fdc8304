package cloud

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
)

// CacheOpaqueAdvice says what --cache-opaque gains and what it costs.
const CacheOpaqueAdvice = "--cache-opaque would reuse them until they expire, and so speed up each command. " +
	"In exchange they are stored, and if their helper switches to another identity, that goes unnoticed until they expire or the cache is cleared."

// CachedOnlyIfOpaque reports whether req's tokens are not cached, and would be
// with --cache-opaque. It uses no network and runs no helper.
func CachedOnlyIfOpaque(p Provider, req Request) bool {
	isCached := func(opaque bool) bool {
		req.Invocation.Common.CacheOpaque = opaque
		source, err := p.Source(req)
		if err != nil {
			return false
		}
		key, err := source.Key()
		return err == nil && !key.IsZero()
	}
	flags := req.Invocation.Common
	return !flags.CacheOpaque && flags.Cache != execentry.CacheNone && !isCached(false) && isCached(true)
}
