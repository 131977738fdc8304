package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// Clusters accept a token from any region of their partition.
const fallbackRegion = "us-east-1"

// Options override the environment.
type Options struct {
	Profile, Region string

	// Server is the API server's URL. Its region is used if nothing else names one.
	Server string

	// These three select an SSO role without a profile.
	SSOSession, SSOAccount, SSORole string

	// GoSDK follows the rules of the AWS SDK for Go in place of the AWS CLI's.
	GoSDK bool
}

type resolver struct {
	opts        Options
	env         environ.Env
	accountHome func() string
	files       files
	setup       Setup
}

// Resolve reads env and the config and credentials files.
func Resolve(opts Options, env environ.Env) (Setup, error) { return resolve(opts, env, accountHome) }

func resolve(opts Options, env environ.Env, accountHome func() string) (Setup, error) {
	r := &resolver{opts: opts, env: env, accountHome: accountHome}
	err := r.resolve()
	if errors.Is(err, errHomeUnset) {
		return resolve(opts, r.accountEnv(), accountHome)
	}
	if err != nil {
		return Setup{}, err
	}
	return r.setup, nil
}

// ResolveNetwork is [Resolve] for a caller that has its own identity. It reads no
// file, and leaves Root nil.
func ResolveNetwork(opts Options, env environ.Env) (Setup, error) {
	r := &resolver{opts: opts, env: env}
	err := r.resolveNetwork(profile{})
	return r.setup, err
}

func (r *resolver) resolve() (err error) {
	r.files, err = readFiles(r.env, r.opts.GoSDK)
	if id, secret, _ := r.keyVariables(); errors.Is(err, fs.ErrPermission) && id.set && secret.set && r.opts.Profile+r.opts.SSOSession == "" {
		// AWS's tools skip such a file, and nothing in it could win over these keys.
		r.warn("%v", err)
	} else if err != nil {
		return err
	}
	if r.opts.SSOSession != "" {
		// No profile is read, so the result does not depend on which one is current.
		r.setup.Root, err = r.ssoFromOptions()
		return cmp.Or(err, r.resolveNetwork(profile{}))
	}

	named := r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	if r.opts.Profile != "" {
		named = setting{set: true, text: r.opts.Profile}
	}
	p, err := r.profile(cmp.Or(named.text, defaultProfile))
	switch {
	case err != nil:
		return err
	case p.exists():
		r.setup.Profile = p.name
	case r.opts.GoSDK && named.set && named.name == "AWS_DEFAULT_PROFILE":
		r.warn("the profile %q, named by %s, does not exist", p.name, named.name)
	case named.set:
		return cmp.Or(r.checkUnsetHome(p.name), r.files.noSuchProfile(p.name, named.name))
	}
	if err := r.resolveNetwork(p); err != nil {
		return err
	}
	r.setup.Root, err = r.identity(p, named)
	return err
}

// identity tries the sources in order. An explicit profile hides the keys and the
// web identity in the environment.
func (r *resolver) identity(p profile, named setting) (Root, error) {
	explicit := r.opts.Profile != ""
	switch id, secret, _ := r.keyVariables(); {
	case !id.set:
	case explicit:
		r.note("the keys in the environment are not used, because the profile is given explicitly")
	case r.opts.GoSDK && !secret.set:
		r.warn("%s is ignored, because %s is not set", id.name, secret.name)
	default:
		r.setup.Reason = id.name + " is set, and no profile is given explicitly"
		if named.set {
			r.setup.OverriddenProfile, r.setup.OverriddenBy = p.name, id.name
			r.note("the keys in the environment override profile %q, which %s names; to use the profile, unset %s", p.name, named.name, id.name)
		}
		return r.environmentKeys()
	}

	switch {
	case explicit:
		r.setup.Reason = fmt.Sprintf("profile %q is given explicitly", p.name)
	case named.set:
		r.setup.Reason = fmt.Sprintf("%s names profile %q", named.name, p.name)
	default:
		r.setup.Reason = "it is the default profile"
	}
	if r.opts.GoSDK {
		return r.goSDKIdentity(p, explicit)
	}
	if p.assumesRole() {
		return r.roleChain(p, nil)
	}
	if root, err := r.profileRoot(p, !explicit); root != nil || err != nil {
		return root, err
	}
	if root, err := r.legacyKeys(); root != nil || err != nil {
		return root, err
	}
	return r.machineRoot(p)
}

func (r *resolver) note(format string, args ...any) {
	r.setup.Notes = append(r.setup.Notes, fmt.Sprintf(format, args...))
}

func (r *resolver) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.setup.Warnings, text) {
		r.setup.Warnings = append(r.setup.Warnings, text)
	}
}
