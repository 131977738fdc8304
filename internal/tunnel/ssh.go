package tunnel

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// maxSSHFile is the most that the bastion package reads of any file.
const maxSSHFile = 32 << 20

// share takes a tunnel that was started with other flags for this client's own,
// if those flags come to the same thing. Only such a client pays for asking ssh.
func (c *client) share(ctx context.Context, status reply) error {
	route, err := resolveRoute(ctx, c.settings, c.Env)
	if err != nil {
		return err
	}
	if status.Route != routeDigest(c.settings.target, route) {
		return token.ErrTunnel.Errorf("%s is held by a tunnel with other settings, to %s through %s", c.remote.addr, status.Target, status.Bastion).
			WithRemedy("give each cluster its own port and each client the same --bastion and --ssh flags, or run: %s", c.stopCommand())
	}
	c.wanted = status.Settings
	return c.ensureOnce(ctx)
}

// routeDigest is equal for routes through the same logins, with the same keys
// and trust. Files count by their contents, wherever they are.
func routeDigest(target string, route bastion.Config) string {
	parts := []string{target, token.NewKey(route.ProxyCommand...).String()}
	for _, h := range slices.Concat(route.Jumps, []bastion.Host{route.Bastion}) {
		trust := fingerprint(h.HostKey)
		if trust == "" {
			trust = contentsDigest(h.KnownHosts...)
		}
		parts = append(parts, h.User, strings.ToLower(h.Addr), contentsDigest(h.KeyFiles...), contentsDigest(h.CertificateFiles...),
			trust, h.HostKeyAlias, contentsDigest(h.RevokedHostKeys))
	}
	return token.NewKey(parts...).String()
}

// fingerprint takes a key or its fingerprint.
func fingerprint(pin string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pin)); err == nil {
		return ssh.FingerprintSHA256(key)
	}
	return strings.TrimSpace(pin)
}

// contentsDigest ignores order, repeats, and files that have nothing to read.
func contentsDigest(files ...string) string {
	var sums []string
	for _, file := range files {
		if data, _ := safefile.Read(file, maxSSHFile); len(data) > 0 {
			sum := sha256.Sum256(data)
			sums = append(sums, string(sum[:]))
		}
	}
	slices.Sort(sums)
	return token.NewKey(slices.Compact(sums)...).String()
}
