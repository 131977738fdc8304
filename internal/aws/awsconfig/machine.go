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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	ecsHost         = "169.254.170.2"
	podIdentityIPv4 = "169.254.170.23"
	podIdentityIPv6 = "fd00:ec2::23"

	metadataIPv4 = "http://169.254.169.254"
	metadataIPv6 = "http://[fd00:ec2::254]"

	defaultMetadataSeconds = "1"
)

// machineRoot returns the container's or the instance's role, for a profile with no credentials.
func (r *resolver) machineRoot(p profile) Root {
	r.checkHeaders(p.name)
	r.checkNames(p.credentials)
	r.checkNames(p.config)
	r.checkUnsetHome(p.name)
	r.checkPassedOver(p)
	if p.exists() {
		r.note("profile %q holds no credentials", p.name)
	}
	if r.Env.Home() == "" {
		r.note("no home directory is set, so ~/.aws was not read")
	}
	if root := r.container(); root != nil {
		r.Reason = "the container's variables name it, and no keys or profile come before it"
		return root
	}
	if r.metadataDisabled() {
		r.fail(r.errNoCredentials(p, "instance metadata is disabled"))
	}
	r.Reason = "nothing else is configured"
	instance := r.instance(p)
	instance.LastResort = true
	instance.NoCredentials = func(outcome string) error { return r.errNoCredentials(p, outcome) }
	return instance
}

// checkPassedOver fails if something names an identity that AWS's tools would pass
// over in favour of the machine's.
func (r *resolver) checkPassedOver(p profile) {
	const orUnset = "; to use this machine's own role, unset it"
	if p.conflict != "" {
		r.fail(token.ErrConfig.Errorf("%s, and the latter hides the former's credentials", p.conflict).WithRemedy("merge the two"))
	}
	if s := p.get("sso_session").Or(p.get("sso_start_url")); s.Text != "" {
		r.failAlone(s, "sso_account_id and sso_role_name")
	}
	if s := p.get("source_profile"); s.Text != "" && !p.has("role_arn") {
		r.failAlone(s, "role_arn")
	}
	checkFile := func(variable, path string) {
		if v := r.variable(variable); v.Set && isAbsent(path) {
			r.fail(v.Errorf("names %s, which is not a file that can be read", path).WithRemedy("create the file, or give its full path" + orUnset))
		}
	}
	checkFile("AWS_SHARED_CREDENTIALS_FILE", r.credentialsFile.Path)
	checkFile("AWS_CONFIG_FILE", r.configFile.Path)
	if r.Config.Profile != "" { // which hides the rest of the environment
		return
	}
	if v := r.variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE"); v.Set && !p.exists() {
		r.failNoProfile(v)
	}
	if v := r.variable("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_SECRET_KEY"); v.Set {
		r.fail(v.Errorf("is set, but is not part of a pair of keys").WithRemedy("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" + orUnset))
	}
	if name := r.Env.FirstEmpty("AWS_PROFILE", "AWS_ACCESS_KEY_ID"); name != "" && r.Env.Get(environ.Require) == "" {
		r.fail(token.ErrConfig.Errorf("%s is set but empty, and nothing else names AWS credentials", name).WithRemedy("give it a value" + orUnset))
	}
	if v := r.variable("AWS_ROLE_ARN"); v.Set && len(r.Config.AllRoles()) == 0 && !p.has("role_arn") {
		r.fail(v.Errorf("is set, but AWS_WEB_IDENTITY_TOKEN_FILE is not").WithRemedy("set that too" + orUnset))
	}
}

// failAlone refuses a setting that means nothing without others.
func (r *resolver) failAlone(s ini.Setting, others string) {
	r.fail(s.Errorf("has no %s beside it", others).WithRemedy("add what is missing, or remove the line"))
}

func (r *resolver) errNoCredentials(p profile, metadataOutcome string) error {
	err := token.ErrLogin.Errorf("no AWS credentials: none are in the environment, there is no default profile, and %s", metadataOutcome).
		WithRemedy("run: kube-cloud-auth login --start-url URL --sso-region REGION; or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run: aws login")
	if p.exists() {
		err = token.ErrLogin.Errorf("no AWS credentials: profile %q holds none, and %s", p.name, metadataOutcome).
			WithRemedy("run: aws login --profile %s", shellword.Join(p.name))
	}
	others := list(slices.DeleteFunc(r.profileNames(), func(name string) bool { return name == p.name }))
	sessions := list(sectionNames(r.configFile, ssoSessionKind))
	switch {
	case others != "" && r.Config.Profile != "": // which wins over the variable
		return err.WithRemedy("set Config.Profile to one of: %s", others)
	case others != "" && r.Config.GoSDKChain: // aws-iam-authenticator's arguments have no such flag
		return err.WithRemedy("set AWS_PROFILE to one of: %s", others)
	case others != "":
		return err.WithRemedy("set Config.Profile or AWS_PROFILE to one of: %s", others)
	case r.Config.GoSDKChain: // nor either of the next two
	case oidc.InGitHubJob(r.Env):
		return err.WithRemedy("to sign in as this job, use Config.OIDC=github Config.RoleARNs=ARN")
	case sessions != "":
		return err.WithRemedy("give Config.SSOSession with one of: %s", sessions)
	}
	return err
}

// container returns nil if no variable names an endpoint.
func (r *resolver) container() Root {
	uri := r.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if relative := r.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); relative.Set {
		uri = relative
		uri.Text = "http://" + ecsHost + uri.Text
	}
	if !uri.Set {
		return nil
	}
	if u, err := url.Parse(r.asURL(uri)); err == nil && u.Scheme != "https" && !isContainerHost(u.Hostname()) {
		r.fail(uri.Errorf("would send credentials to %s without TLS", u.Hostname()).
			WithRemedy("use https, a loopback address, or the address of the ECS or Pod Identity agent"))
	}
	return Container{
		URL:       uri.Text,
		Token:     r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").Text,
		TokenFile: r.tokenFile(r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
	}
}

func isContainerHost(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || slices.Contains([]string{"localhost", ecsHost, podIdentityIPv4, podIdentityIPv6}, host)
}

func (r *resolver) metadataDisabled() bool { return isTrue(r.variable("AWS_EC2_METADATA_DISABLED")) }

func (r *resolver) instance(p profile) Instance {
	timeout := r.variableOrSetting(p, "metadata_service_timeout")
	seconds, err := strconv.ParseUint(cmp.Or(timeout.Text, defaultMetadataSeconds), 10, 16)
	if err != nil || seconds == 0 {
		r.fail(timeout.Errorf("is not a number of seconds").WithRemedy("give a whole number, such as 2"))
	}
	address := metadataIPv4
	switch mode := r.variableOrSetting(p, "ec2_metadata_service_endpoint_mode"); strings.ToLower(mode.Text) {
	case "", "ipv4":
	case "ipv6":
		address = metadataIPv6
	default:
		r.fail(mode.Errorf("is not a known mode").WithRemedy("use IPv4 or IPv6"))
	}
	attempts, _ := strconv.Atoi(r.variableOrSetting(p, "metadata_service_num_attempts").Text)
	return Instance{
		URL:     cmp.Or(r.asURL(r.variableOrSetting(p, "ec2_metadata_service_endpoint")), address),
		V2Only:  isTrue(r.variableOrSetting(p, "ec2_metadata_v1_disabled")),
		Timeout: time.Duration(seconds) * time.Second,
		Retry:   attempts > 1,
	}
}
