package plugin

import (
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin/faillog"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// ClearCache removes what sessions have left in dir, and returns the number of
// entries. Running tunnels keep their files.
func ClearCache(ctx context.Context, dir string) (int, error) {
	removed, err := cache.NewDir(dir).Clear(ctx)
	if err != nil {
		return removed, err
	}
	return removed, errors.Join(clearIssuedTokens(dir), faillog.Clear(dir))
}
