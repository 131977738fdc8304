package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os/user"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A resolver fills in a [Resolved]. It only reads, so its methods go on after a
// mistake and return no error: [resolver.fail] keeps the first, which voids the result.
type resolver struct {
	Resolved
	err error

	memo                        *safefile.Memo
	configFile, credentialsFile *ini.File

	restartEnv environ.Env // see checkUnsetHome
}

// Resolve decides what a [Config.Checked] configuration selects. It reads the
// config and credentials files through memo.
func Resolve(cfg Config, memo *safefile.Memo) (Resolved, error) {
	r := newResolver(cfg, memo)
	switch {
	case cfg.Injected():
		r.useInjected()
	case cfg.OIDC != "":
		r.useOIDC()
	case cfg.SSOSession != "":
		r.useSSORole()
	default:
		r.useProfile()
	}
	if r.restartEnv != nil {
		cfg.Env = r.restartEnv
		return Resolve(cfg, memo)
	}
	if r.err != nil {
		return Resolved{}, r.err
	}
	return r.Resolved, nil
}

func newResolver(cfg Config, memo *safefile.Memo) *resolver {
	r := &resolver{Resolved: Resolved{Config: cfg, Env: cfg.Env}, memo: memo}
	if !cfg.Injected() {
		r.Env = environ.OrProcess(cfg.Env)
	}
	r.Cluster, _ = ParseCluster(cfg.Cluster) // it is checked, or empty
	return r
}

// fail records err, which may be nil, unless there is an earlier one.
func (r *resolver) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *resolver) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *resolver) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}

// useProfile follows the environment and the files under ~/.aws.
func (r *resolver) useProfile() {
	err := r.readFiles()
	if id, secret, _ := r.keyVariables(); errors.Is(err, fs.ErrPermission) && id.Set && secret.Set && r.Config.Profile == "" {
		// AWS's tools skip such a file, and nothing in it could win over these keys.
		r.warn("%v", err)
	} else {
		r.fail(err)
	}

	p, named := r.currentProfile()
	switch {
	case p.exists():
		r.Profile = p.name
	case r.Config.GoSDKChain && named.Name == "AWS_DEFAULT_PROFILE":
		r.warn("the profile %q, named by %s, does not exist", p.name, named.Name)
	case named.Set:
		r.checkUnsetHome(p.name)
		r.failNoProfile(named)
	}
	r.resolveNetwork(p)
	r.Root = r.identity(p, named)
	r.Roles = append(r.Roles, r.Config.AllRoles()...)
	r.checkOrigin()
}

// currentProfile also returns what names the profile. That has no Name if it is the options.
func (r *resolver) currentProfile() (p profile, named ini.Setting) {
	named = r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	if r.Config.Profile != "" {
		named = ini.Setting{Set: true, Text: r.Config.Profile}
	}
	return r.profile(cmp.Or(named.Text, defaultProfile)), named
}

// identity tries the sources in order. An explicit profile hides the keys and the
// web identity in the environment.
func (r *resolver) identity(p profile, named ini.Setting) Root {
	explicit := r.Config.Profile != ""
	switch id, secret, _ := r.keyVariables(); {
	case !id.Set:
	case explicit:
		r.note("the keys in the environment are not used, because the profile is given explicitly")
	case r.Config.GoSDKChain && !secret.Set:
		r.warn("%s is ignored, because %s is not set", id, secret)
	default:
		r.Reason = id.Name + " is set, and no profile is given explicitly"
		if named.Set {
			r.OverriddenProfile, r.OverriddenBy = p.name, id.Name
			r.note("the keys in the environment override profile %q, which %s names; to use the profile, unset %s", p.name, named, id)
		}
		return r.environmentKeys()
	}

	switch {
	case explicit:
		r.Reason = fmt.Sprintf("profile %q is given explicitly", p.name)
	case named.Set:
		r.Reason = fmt.Sprintf("%s names profile %q", named, p.name)
	default:
		r.Reason = "it is the default profile"
	}
	if r.Config.GoSDKChain {
		return r.goSDKIdentity(p, explicit)
	}
	if p.assumesRole() {
		return r.roleChain(p, nil)
	}
	if root := r.profileRoot(p, !explicit); root != nil {
		return root
	}
	if root := r.legacyKeys(); root != nil {
		return root
	}
	return r.machineRoot(p)
}

// checkOrigin refuses other credentials than those that a context was added with.
// An explicit profile overrides that, unless it has none of its own.
func (r *resolver) checkOrigin() {
	want := r.Env.Get(environ.Require)
	refused := r.err == nil && r.Origin() != want || errors.Is(r.err, token.ErrLogin)
	overridden := r.Config.Profile != "" && (r.err != nil || r.Origin() == "")
	if want != "" && refused && !overridden {
		r.err = token.ErrLogin.Errorf("the context needs the AWS credentials that it was added with (%s), and they are not in use here", want).
			WithRemedy("provide them, or give it others with: kube-cloud-auth kubeconfig set CONTEXT --profile NAME")
	}
}

// checkUnsetHome makes [Resolve] start again if HOME is not set, as in a service or a boot
// script, and AWS's tools would find the profile's credentials in the account's home.
func (r *resolver) checkUnsetHome(name string) {
	if r.err != nil || r.Env.Home() != "" {
		return
	}
	home, there := accountHome(), *r
	there.Env = r.Env.With("HOME="+home, "USERPROFILE="+home)
	if home == "" || there.readFiles() != nil { // AWS's tools cannot read it either
		return
	}
	if p := there.profile(name); there.err != nil || selectsIdentity(p.config) || selectsIdentity(p.credentials) {
		r.restartEnv = there.Env
	}
}

// accountHome is a variable so that a test need not write to the real one.
var accountHome = func() string {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	return account.HomeDir
}

// variable returns the first of the named variables that is not blank.
func (r *resolver) variable(names ...string) ini.Setting {
	for _, name := range names {
		if text := strings.TrimSpace(r.Env.Get(name)); text != "" {
			return ini.Setting{Name: name, Set: true, Text: text}
		}
	}
	return ini.Setting{Name: names[0]}
}

// variableOrSetting returns a profile's setting, unless the variable AWS_<NAME> overrides it.
func (r *resolver) variableOrSetting(p profile, name string) ini.Setting {
	return r.variable("AWS_" + strings.ToUpper(name)).Or(p.get(name))
}

func isTrue(s ini.Setting) bool { return strings.EqualFold(s.Text, "true") }

// asLine refuses an empty setting, since ignoring it could select another identity.
// It also refuses a value of several lines.
func (r *resolver) asLine(s ini.Setting) string {
	switch {
	case s.Set && s.Text == "":
		r.fail(s.Errorf("has no value").WithRemedy("give it one, or remove the line"))
	case strings.Contains(s.Text, "\n"):
		r.fail(s.Errorf("spans more than one line").WithRemedy("put its value on one line, and do not indent the next"))
	}
	return s.Text
}

// asOptionalID refuses characters that no key, ARN or ID has, but that pasting can add.
func (r *resolver) asOptionalID(s ini.Setting) string {
	if strings.ContainsFunc(s.Text, func(c rune) bool { return c <= ' ' || c >= unicode.MaxASCII || strings.ContainsRune(`"'#;`, c) }) {
		r.fail(s.Errorf("holds a space, a quote, a comment mark or a character that is not ASCII").
			WithRemedy("give the bare value, on one line"))
	}
	return s.Text
}

func (r *resolver) asID(s ini.Setting) string {
	r.asLine(s)
	return r.asOptionalID(s)
}

// useInjected takes the caller's own identity. It reads no file.
func (r *resolver) useInjected() {
	given, cacheKey, roles := r.Config.given(), r.Config.Identity.cacheKey, r.Config.AllRoles()
	r.Reason = "the caller gave it"
	if given.WebToken != nil {
		r.Root, r.Roles = WebIdentity{Role: roles[0], Callback: given.WebToken, CacheKey: cacheKey}, roles[1:]
	} else {
		r.Root, r.Roles = providerRoot(given.Provider, cacheKey), roles
	}
	r.resolveNetwork(profile{})
	if given.SDK != nil {
		applyAWSConfig(&r.Network, given.SDK)
	}
}

// useOIDC exchanges a CI job's token for the first role. It reads no AWS file.
func (r *resolver) useOIDC() {
	roles, client, audience := r.Config.AllRoles(), r.Config.HTTPClient, "sts.amazonaws.com"
	if strings.HasPrefix(roles[0].ARN, "arn:aws-cn:") {
		audience += ".cn"
	}
	job, err := oidc.Load(r.Config.OIDC, cmp.Or(r.Config.OIDCAudience, audience), r.Env)
	if err != nil {
		r.fail(err)
		return
	}
	r.Root = WebIdentity{
		Role:     roles[0],
		Callback: func(ctx context.Context) (string, error) { return job.Token(ctx, client) },
		CacheKey: job.Key().String(),
	}
	r.Reason, r.Roles = job.String()+" is given explicitly", roles[1:]
	r.resolveNetwork(profile{})
}

// providerRoot unwraps a static provider, whose keys identify it
// better than any CacheKey.
func providerRoot(provider aws.CredentialsProvider, cacheKey string) Root {
	if aws.IsCredentialsProvider(provider, credentials.StaticCredentialsProvider{}) {
		if keys, err := provider.Retrieve(context.Background()); err == nil {
			var expiry time.Time
			if keys.CanExpire {
				expiry = keys.Expires
			}
			return Keys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken, Expiry: expiry, From: "the caller's configuration"}
		}
	}
	return Provider{Provider: provider, CacheKey: cacheKey}
}

// applyAWSConfig copies the settings of cfg that tokens and their keys depend on.
// Only a client of the SDK shows what the sources of cfg have decided.
func applyAWSConfig(n *Network, cfg *aws.Config) {
	if cfg.BaseEndpoint != nil {
		n.Endpoints["sts"], n.Endpoints["eks"] = *cfg.BaseEndpoint, *cfg.BaseEndpoint
	}
	// It sends nothing. To make its own HTTP client, the SDK would read the process's environment.
	client := sts.NewFromConfig(aws.Config{ConfigSources: cfg.ConfigSources, HTTPClient: &http.Client{}})
	decided := client.Options().EndpointOptions
	if decided.UseFIPSEndpoint != aws.FIPSEndpointStateUnset {
		n.FIPS = decided.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled
	}
	if decided.UseDualStackEndpoint != aws.DualStackEndpointStateUnset {
		n.DualStack = decided.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
	}
}
