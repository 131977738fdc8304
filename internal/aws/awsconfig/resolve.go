package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

// Clusters accept a token from any region of their partition.
const fallbackRegion = "us-east-1"

type resolver struct {
	cfg         Config
	env         environ.Env
	memo        *safefile.Memo
	accountHome func() string
	files       files
	result      Resolved
}

// Resolve decides what a [Config.Checked] configuration selects. It reads the
// config and credentials files through memo.
func Resolve(cfg Config, memo *safefile.Memo) (Resolved, error) {
	return resolve(cfg, memo, accountHome)
}

func resolve(cfg Config, memo *safefile.Memo, accountHome func() string) (Resolved, error) {
	r, use := newResolver(cfg, memo), (*resolver).useFiles
	if r.accountHome = accountHome; cfg.Injected() {
		use = (*resolver).useInjected
	} else if cfg.OIDC != "" {
		use = (*resolver).useOIDC
	}
	switch err := r.checkOrigin(use(r)); {
	case errors.Is(err, errHomeUnset):
		cfg.Env = r.accountEnv()
		return resolve(cfg, memo, accountHome)
	case err != nil:
		return Resolved{}, err
	}
	return r.result, nil
}

func newResolver(cfg Config, memo *safefile.Memo) *resolver {
	r := &resolver{cfg: cfg, env: cfg.Env, memo: memo}
	if !cfg.Injected() {
		r.env = environ.OrProcess(cfg.Env)
	}
	r.result = Resolved{Config: cfg, Env: r.env}
	if cfg.Cluster != "" {
		r.result.Cluster, _ = ParseCluster(cfg.Cluster)
	}
	r.cfg.Region = cfg.region(r.result.Cluster)
	return r
}

// useFiles follows the environment and the files under ~/.aws.
func (r *resolver) useFiles() (err error) {
	r.files, err = readFiles(r.memo, r.env, r.cfg.GoSDKChain)
	if id, secret, _ := r.keyVariables(); errors.Is(err, fs.ErrPermission) && id.set && secret.set && r.cfg.Profile+r.cfg.SSOSession == "" {
		// AWS's tools skip such a file, and nothing in it could win over these keys.
		r.warn("%v", err)
	} else if err != nil {
		return err
	}
	if r.cfg.SSOSession != "" {
		// No profile is read, so the result does not depend on which one is current.
		r.result.Root, err = r.ssoFromConfig()
		r.result.Roles = r.cfg.AllRoles()
		return cmp.Or(err, r.resolveNetwork(profile{}))
	}

	named := r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	if r.cfg.Profile != "" {
		named = setting{set: true, text: r.cfg.Profile}
	}
	p, err := r.profile(cmp.Or(named.text, defaultProfile))
	switch {
	case err != nil:
		return err
	case p.exists():
		r.result.Profile = p.name
	case r.cfg.GoSDKChain && named.set && named.name == "AWS_DEFAULT_PROFILE":
		r.warn("the profile %q, named by %s, does not exist", p.name, named.name)
	case named.set:
		return cmp.Or(r.checkUnsetHome(p.name), r.files.noSuchProfile(p.name, named.name))
	}
	if err := r.resolveNetwork(p); err != nil {
		return err
	}
	r.result.Root, err = r.identity(p, named)
	r.result.Roles = append(r.result.Roles, r.cfg.AllRoles()...)
	return err
}

// identity tries the sources in order. An explicit profile hides the keys and the
// web identity in the environment.
func (r *resolver) identity(p profile, named setting) (Root, error) {
	explicit := r.cfg.Profile != ""
	switch id, secret, _ := r.keyVariables(); {
	case !id.set:
	case explicit:
		r.note("the keys in the environment are not used, because the profile is given explicitly")
	case r.cfg.GoSDKChain && !secret.set:
		r.warn("%s is ignored, because %s is not set", id.name, secret.name)
	default:
		r.result.Reason = id.name + " is set, and no profile is given explicitly"
		if named.set {
			r.result.OverriddenProfile, r.result.OverriddenBy = p.name, id.name
			r.note("the keys in the environment override profile %q, which %s names; to use the profile, unset %s", p.name, named.name, id.name)
		}
		return r.environmentKeys()
	}

	switch {
	case explicit:
		r.result.Reason = fmt.Sprintf("profile %q is given explicitly", p.name)
	case named.set:
		r.result.Reason = fmt.Sprintf("%s names profile %q", named.name, p.name)
	default:
		r.result.Reason = "it is the default profile"
	}
	if r.cfg.GoSDKChain {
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
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

func (r *resolver) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.result.Warnings, text) {
		r.result.Warnings = append(r.result.Warnings, text)
	}
}
