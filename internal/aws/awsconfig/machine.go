package awsconfig

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	ecsHost         = "169.254.170.2"
	podIdentityIPv4 = "169.254.170.23"
	podIdentityIPv6 = "fd00:ec2::23"

	metadataIPv4 = "http://169.254.169.254"
	metadataIPv6 = "http://[fd00:ec2::254]"

	defaultMetadataTimeout = time.Second
)

// machineRoot returns the container's or the instance's role, for a profile with no credentials.
func (r *resolver) machineRoot(p profile) (Root, error) {
	if err := cmp.Or(r.files.misspeltHeader(p.name), p.misspeltSetting(), r.checkUnsetHome(p.name), r.checkPassedOver(p)); err != nil {
		return nil, err
	}
	if p.exists() {
		r.note("profile %q holds no credentials", p.name)
	}
	if r.env.Home() == "" {
		r.note("no home directory is set, so ~/.aws was not read")
	}
	if root, err := r.container(); root != nil || err != nil {
		r.result.Reason = "the container's variables name it, and no keys or profile come before it"
		return root, err
	}
	r.result.Reason = "nothing else is configured"
	instance, err := r.instance(p)
	instance.LastResort = true
	instance.NoCredentials = func(outcome string) error { return r.errNoCredentials(p, outcome) }
	if r.metadataDisabled() {
		return nil, instance.NoCredentials("instance metadata is disabled")
	}
	return instance, err
}

// checkPassedOver fails if something names an identity that AWS's tools would pass
// over in favour of the machine's.
func (r *resolver) checkPassedOver(p profile) error {
	const orUnset = "; to use this machine's own role, unset it"
	if s := p.config; s.hidesIdentity() {
		return token.ErrConfig.Errorf("%s has both [%s] and [%s], and the latter hides the former's credentials", s.file.Path, s.shadowed, s.header).WithRemedy("merge the two")
	}
	if s := p.get("sso_session").or(p.get("sso_start_url")); s.text != "" {
		return s.errorf("has no sso_account_id and sso_role_name beside it").WithRemedy("add them, or remove the line")
	}
	if s := p.get("source_profile"); s.text != "" && !p.has("role_arn") {
		return s.errorf("has no role_arn beside it").WithRemedy("add one, or remove the line")
	}
	for _, f := range []struct{ variable, path string }{{"AWS_SHARED_CREDENTIALS_FILE", r.files.credentials.Path}, {"AWS_CONFIG_FILE", r.files.config.Path}} {
		if v := r.variable(f.variable); v.set && isAbsent(f.path) {
			return v.errorf("names %s, which is not a file that can be read", f.path).WithRemedy("create the file, or give its full path" + orUnset)
		}
	}
	if r.cfg.Profile != "" { // which hides the rest of the environment
		return nil
	}
	if v := r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE"); v.set && !p.exists() {
		return r.files.noSuchProfile(p.name, v.name)
	}
	if v := r.variable("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_SECRET_KEY"); v.set {
		return v.errorf("is set, but is not part of a pair of keys").WithRemedy("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" + orUnset)
	}
	if name := r.env.FirstEmpty("AWS_PROFILE", "AWS_ACCESS_KEY_ID"); name != "" && r.env.Get(environ.Require) == "" {
		return token.ErrConfig.Errorf("%s is set but empty, and nothing else names AWS credentials", name).WithRemedy("give it a value" + orUnset)
	}
	if v := r.variable("AWS_ROLE_ARN"); v.set && len(r.cfg.AllRoles()) == 0 && !p.has("role_arn") {
		return v.errorf("is set, but AWS_WEB_IDENTITY_TOKEN_FILE is not").WithRemedy("set that too" + orUnset)
	}
	return nil
}

func (r *resolver) errNoCredentials(p profile, metadataOutcome string) error {
	err := token.ErrLogin.Errorf("no AWS credentials: none are in the environment, there is no default profile, and %s", metadataOutcome)
	advice := "run: kube-cloud-auth login --start-url URL --sso-region REGION; or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run: aws login"
	if p.exists() {
		err = token.ErrLogin.Errorf("no AWS credentials: profile %q holds none, and %s", p.name, metadataOutcome)
		advice = "run: aws login --profile " + shellword.Join(p.name)
	}
	if others := slices.DeleteFunc(r.files.profileNames(), func(name string) bool { return name == p.name }); len(others) > 0 {
		return r.suggestProfiles(err, list(others))
	}
	err = err.WithRemedy("%s", advice)
	switch sessions := r.files.ssoSessionNames(); {
	case r.cfg.GoSDKChain: // aws-iam-authenticator's arguments have neither flag
		return err
	case oidc.InGitHubJob(r.env):
		return err.WithRemedy("to sign in as this job, use Config.OIDC=github Config.RoleARNs=ARN")
	case len(sessions) > 0:
		return err.WithRemedy("give Config.SSOSession with one of: %s", list(sessions))
	}
	return err
}

func (r *resolver) suggestProfiles(err *token.Error, names string) error {
	setting := "Config.Profile or AWS_PROFILE"
	if r.cfg.Profile != "" { // which wins over the variable
		setting = "Config.Profile"
	} else if r.cfg.GoSDKChain { // aws-iam-authenticator's arguments have no such flag
		setting = "AWS_PROFILE"
	}
	return err.WithRemedy("set %s to one of: %s", setting, names)
}

// container returns nil if no variable names an endpoint.
func (r *resolver) container() (Root, error) {
	uri := r.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
	if uri.set {
		uri.text = "http://" + ecsHost + uri.text
	} else if uri = r.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"); !uri.set {
		return nil, nil
	}
	u, err := parseURL(uri)
	if err != nil {
		return nil, err
	}
	if u.Scheme != "https" && !isContainerHost(u.Hostname()) {
		return nil, uri.errorf("would send credentials to %s without TLS", u.Hostname()).
			WithRemedy("use https, a loopback address, or the address of the ECS or Pod Identity agent")
	}
	return Container{
		URL:       uri.text,
		Token:     r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").text,
		TokenFile: r.tokenFile(r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
	}, nil
}

func isContainerHost(host string) bool {
	switch host {
	case "localhost", ecsHost, podIdentityIPv4, podIdentityIPv6:
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

func (r *resolver) metadataDisabled() bool { return r.variable("AWS_EC2_METADATA_DISABLED").isTrue() }

func (r *resolver) instance(p profile) (Instance, error) {
	attempts, _ := strconv.Atoi(r.variableOrSetting(p, "metadata_service_num_attempts").text)
	instance := Instance{
		Retry:   attempts > 1,
		V2Only:  r.variableOrSetting(p, "ec2_metadata_v1_disabled").isTrue(),
		Timeout: defaultMetadataTimeout,
	}
	if timeout := r.variableOrSetting(p, "metadata_service_timeout"); timeout.text != "" {
		seconds, err := strconv.ParseUint(timeout.text, 10, 16)
		if err != nil || seconds == 0 {
			return instance, timeout.errorf("is not a number of seconds").WithRemedy("give a whole number, such as 2")
		}
		instance.Timeout = time.Duration(seconds) * time.Second
	}

	switch mode := r.variableOrSetting(p, "ec2_metadata_service_endpoint_mode"); strings.ToLower(mode.text) {
	case "", "ipv4":
		instance.URL = metadataIPv4
	case "ipv6":
		instance.URL = metadataIPv6
	default:
		return instance, mode.errorf("is not a known mode").WithRemedy("use IPv4 or IPv6")
	}
	endpoint, err := optionalURL(r.variableOrSetting(p, "ec2_metadata_service_endpoint"))
	instance.URL = cmp.Or(endpoint, instance.URL)
	return instance, err
}

func optionalURL(s setting) (string, error) {
	if s.text == "" {
		return "", nil
	}
	_, err := parseURL(s)
	return s.text, err
}

func parseURL(s setting) (*url.URL, error) {
	u, err := url.Parse(s.text)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, s.errorf("is not an http or https URL").WithRemedy("write it as https://HOST")
	}
	return u, nil
}
