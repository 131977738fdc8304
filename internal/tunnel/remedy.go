package tunnel

import (
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// namingFlags rewords a remedy of package bastion, which names the fields that a
// Go caller would set, for a user of the command line.
func namingFlags(err error) error {
	failure, ok := errors.AsType[*token.Error](err)
	if !ok {
		return err
	}
	flags := strings.NewReplacer(
		"Host.KeyFiles", "--ssh-key",
		"Host.HostKey", "--ssh-host-key",
		"Host.KnownHosts", "--ssh-known-hosts",
		"Host.AcceptNew", "--ssh-accept-new",
	)
	return &token.Error{Kind: failure.Kind, Err: err, Remedy: flags.Replace(token.Remedy(err))}
}
