package remedy

import (
	"cmp"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// OtherPrincipal is the error for credentials that are not those of [environ.Principal].
func OtherPrincipal(want, got string) error {
	return token.ErrLogin.Errorf("the context was added as %s, but the credentials here belong to %s", want, got).
		WithRemedy("provide the former's credentials; for the latter, add another context with: kube-cloud-auth kubeconfig add ... --alias NAME")
}

// UnknownPrincipal is the error for an entry whose [environ.Principal] could not be found out.
func UnknownPrincipal(err error) error {
	return cmp.Or(token.KindOf(err), token.ErrConfig).Errorf("cannot tell whose credentials these are, which the context has to record: %w", err).
		WithRemedy("%s; or set %s to their owner, or to %q to let it sign in as anyone", cmp.Or(token.Remedy(err), "try again"), environ.Principal, environ.AnyPrincipal)
}
