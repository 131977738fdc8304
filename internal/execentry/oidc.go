package execentry

import "github.com/spf13/pflag"

// OIDC holds the flags for signing in with a CI job's OIDC token.
type OIDC struct {
	// Source is not checked here: pflag would quote a bad value, which may be
	// the token itself.
	Source   string
	Audience string
}

// Bind adds the flags to fs.
func (o *OIDC) Bind(fs *pflag.FlagSet) {
	fs.Var((*nonEmpty)(&o.Source), "oidc", "sign in with a CI job's OIDC token from this `source`: github, env:NAME or file:PATH")
	fs.StringVar(&o.Audience, "oidc-audience", "", "the `audience` to request with --oidc github (default: the one that the cloud expects)")
}
