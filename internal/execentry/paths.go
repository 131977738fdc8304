package execentry

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// WithAbsolutePaths returns inv as it has to be written into a kubeconfig, since
// kubectl runs in any directory.
func (inv Invocation) WithAbsolutePaths(env environ.Env) Invocation {
	tunnel := &inv.Common.Tunnel
	for _, path := range []*string{&inv.Common.CacheDir, &tunnel.SSHKey, &tunnel.SSHKnownHosts} {
		*path = env.Abs(*path)
	}
	if tunnel.SSHConfig != "none" {
		tunnel.SSHConfig = env.Abs(tunnel.SSHConfig)
	}
	for _, oidc := range []*OIDC{&inv.EKS.OIDC, &inv.GKE.OIDC} {
		if path, ok := strings.CutPrefix(oidc.Source, "file:"); ok {
			oidc.Source = "file:" + env.Abs(path)
		}
	}
	return inv
}
