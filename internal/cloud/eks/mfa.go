package eks

import (
	"errors"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// NeedsPrompt reports whether a role of req's identity asks for an MFA code.
func (Provider) NeedsPrompt(req cloud.Request) bool {
	setup, err := resolve(Config(req))
	return err == nil && slices.ContainsFunc(setup.Roles, func(r awsconfig.Role) bool { return r.MFASerial != "" })
}

// ExplainPrompt gives the command that caches the MFA session which this run
// could not prompt for.
func (p Provider) ExplainPrompt(req cloud.Request, src token.Source, err error) error {
	if !errors.Is(err, eks.ErrMFANeeded) {
		return err
	}
	if req.Store == nil {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("run this from a terminal, or turn the cache on so that one code lasts the session")
	}
	key, _ := src.Key()
	opaque, given := key.IsZero(), req.Invocation

	// Only a profile's role asks for a code, so --role-arn and its external ID can stay out.
	inv := execentry.Invocation{Cloud: given.Cloud, EKS: withoutRoles(given.EKS), Common: execentry.Common{
		Cache: given.Common.Cache, CacheDir: given.Common.CacheDir, CacheOpaque: given.Common.CacheOpaque || opaque,
	}}
	// The profile and the files may come from the kubeconfig's env, which the user's shell lacks.
	if inv.EKS.Profile == "" {
		inv.EKS.Profile = req.Env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	}
	command := shellword.Command{
		Env:           p.Variables().Pin(req.Env),
		Args:          append([]string{string(execentry.Self)}, inv.Args()...),
		DiscardOutput: true,
	}

	remedy := "run this once in a terminal: "
	if opaque {
		remedy = "add --cache-opaque to the exec entry, and " + remedy
	}
	return token.ErrLogin.Errorf("%w", err).WithRemedy("%s%s", remedy, command)
}
