package awsconfig

import (
	"cmp"
	"fmt"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options override the environment.
type Options struct {
	Profile, Region string
}

type resolver struct {
	env         environ.Env
	accountHome func() string
	files       files
	setup       Setup
}

// Resolve reads env and the config and credentials files.
func Resolve(opts Options, env environ.Env) (Setup, error) { return resolve(opts, env, accountHome) }

func resolve(opts Options, env environ.Env, accountHome func() string) (Setup, error) {
	files, err := readFiles(env)
	if err != nil {
		return Setup{}, err
	}
	r := &resolver{env: env, accountHome: accountHome, files: files}

	named := r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	if opts.Profile != "" {
		named = setting{name: "the profile option", set: true, text: opts.Profile}
	}
	p, err := files.profile(cmp.Or(named.text, defaultProfile))
	switch {
	case err != nil:
		return Setup{}, err
	case p.exists():
		r.setup.Profile = p.name
	case named.set:
		return Setup{}, cmp.Or(r.checkUnsetHome(p.name), files.noSuchProfile(p.name, named.name))
	}

	if r.setup.Network, err = r.network(opts.Region, p); err != nil {
		return Setup{}, err
	}
	if r.setup.Root, err = r.identity(p, named, opts.Profile != ""); err != nil {
		return Setup{}, err
	}
	return r.setup, nil
}

// ResolveNetwork is [Resolve] for a caller that has its own identity. It reads no file.
func ResolveNetwork(region string, env environ.Env) (Network, error) {
	return (&resolver{env: env}).network(region, profile{})
}

// identity tries the sources in the AWS CLI's order. An explicit profile hides
// the keys and the web identity in the environment.
func (r *resolver) identity(p profile, named setting, explicit bool) (Root, error) {
	if id := r.variable("AWS_ACCESS_KEY_ID"); id.set && explicit {
		r.note("the keys in the environment are not used, because a profile is given as an option")
	} else if id.set {
		r.setup.Reason = "AWS_ACCESS_KEY_ID is set, and no profile is given as an option"
		if named.set {
			r.note("the keys in the environment override profile %q, which %s names; give it as an option, or unset AWS_ACCESS_KEY_ID", p.name, named.name)
		}
		return r.environmentKeys()
	}

	r.setup.Reason = "it is the default profile"
	if named.set {
		r.setup.Reason = fmt.Sprintf("%s names profile %q", named.name, p.name)
	}
	if p.assumesRole() {
		return r.roleChain(p, nil)
	}
	if root, err := r.profileRoot(p, !explicit); root != nil || err != nil {
		return root, err
	}
	return r.machineRoot(p)
}

// machineRoot returns the container's or the instance's role, for a profile with no credentials.
func (r *resolver) machineRoot(p profile) (Root, error) {
	if err := cmp.Or(r.files.misspeltHeader(p.name), p.misspeltSetting(), r.checkLegacyFiles(), r.checkUnsetHome(p.name)); err != nil {
		return nil, err
	}
	if p.exists() {
		r.note("profile %q holds no credentials", p.name)
	}
	if r.env.Home() == "" {
		r.note("no home directory is set, so ~/.aws was not read")
	}
	if root, err := r.container(); root != nil || err != nil {
		r.setup.Reason = "the container's variables name it, and no keys or profile come before it"
		return root, err
	}
	if r.metadataDisabled() {
		return nil, NoCredentials(r.setup.Profile, "instance metadata is disabled")
	}
	r.setup.Reason = "nothing else is configured"
	instance, err := r.instance(p)
	instance.LastResort, instance.Profile = true, r.setup.Profile
	return instance, err
}

// NoCredentials is the error when no source has credentials. The profile may be "".
func NoCredentials(profile, metadataOutcome string) error {
	if profile == "" {
		return token.ErrLogin.Errorf("no AWS credentials: none are in the environment, there is no default profile, and %s", metadataOutcome).
			WithRemedy("name a profile, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run: aws login")
	}
	return token.ErrLogin.Errorf("no AWS credentials: profile %q holds none, and %s", profile, metadataOutcome).
		WithRemedy("name another profile, or run: aws login --profile %s", shellword.Join(profile))
}

// checkLegacyFiles fails if the AWS CLI would use keys from a file of boto or of the
// old EC2 tools. Skipping them would sign in as the machine instead.
func (r *resolver) checkLegacyFiles() error {
	const remedy = "move its keys to ~/.aws/credentials"
	if v := r.variable("AWS_CREDENTIAL_FILE"); v.set && pathExists(r.env.ExpandHome(v.text)) {
		return v.errorf("names a key file of the old EC2 tools, which is not supported").WithRemedy(remedy)
	}
	paths := []string{"/etc/boto.cfg", underHome(r.env, ".boto")}
	if v := r.variable("BOTO_CONFIG"); v.set {
		paths = []string{r.env.ExpandHome(v.text)}
	}
	for _, path := range paths {
		file, err := readOptional(path)
		if err != nil {
			continue // gsutil keeps its own settings there
		}
		values, _ := file.Section("Credentials")
		if id := (section{file, values}).get("aws_access_key_id"); id.set {
			return id.errorf("is in a boto file, which is not supported").WithRemedy(remedy)
		}
	}
	return nil
}

func (r *resolver) note(format string, args ...any) {
	r.setup.Notes = append(r.setup.Notes, fmt.Sprintf(format, args...))
}
