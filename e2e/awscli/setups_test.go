package awscli_test

import (
	"strings"
	"time"
)

const (
	ssoUser = "AWSReservedSSO_Developer_0123456789abcdef/dev@example.com"
	node    = "node/i-0123456789abcdef0"
)

type setUp struct {
	name, want string
	setUp      func(*machine)
}

type difference struct {
	name, peer, plugin string
	setUp              func(*machine)
}

var sameAsCLI = []setUp{
	{"environment keys", "env", func(m *machine) {
		m.Setenv(m.user("env").Env()...)
		m.credentials("[default]", m.keys("plain"))
	}},
	{"AWS_SECURITY_TOKEN before AWS_SESSION_TOKEN", "env", func(m *machine) {
		session := m.cloud.AddSession(m.user("env").ARN, time.Hour)
		m.Setenv(append(session.Env(), "AWS_SECURITY_TOKEN="+session.SessionToken, "AWS_SESSION_TOKEN=stale")...)
	}},
	{"credentials file before config file", "plain", func(m *machine) {
		m.credentials("[default]", m.keys("plain"))
		m.config("[default]", m.keys("shadowed"))
	}},
	{"keys in the config file", "plain", func(m *machine) { m.config("[profile default]", m.keys("plain")) }},
	{"--profile before environment keys", "b", func(m *machine) {
		m.Setenv(m.user("env").Env()...)
		m.credentials("[b]", m.keys("b"))
		m.flag("--profile", "b")
	}},
	{"environment keys before AWS_PROFILE", "env", func(m *machine) {
		m.Setenv(append(m.user("env").Env(), "AWS_PROFILE=b")...)
		m.credentials("[b]", m.keys("b"))
	}},
	{"AWS_PROFILE before AWS_DEFAULT_PROFILE", "a", func(m *machine) {
		m.Setenv("AWS_PROFILE=a", "AWS_DEFAULT_PROFILE=b")
		m.credentials("[a]", m.keys("a"), "[b]", m.keys("b"))
	}},
	{"quoted profile name", "team", func(m *machine) {
		m.config(`[profile "my team"]`, m.keys("team"))
		m.flag("--profile", "my team")
	}},
	{"paths with ~ and a variable", "base > admin", func(m *machine) {
		m.WriteFile("work/keys", "[base]\n"+m.keys("base"))
		m.WriteFile("work/config", "[default]\nsource_profile = base\n"+m.role("admin"))
		m.Setenv("AWS_CONFIG_FILE=~/work/config", "AWS_SHARED_CREDENTIALS_FILE=$HOME/work/keys")
	}},
	{"CRLF, colons and upper case", "plain", func(m *machine) {
		m.credentials(strings.NewReplacer("\n", "\r\n", " =", ":", "aws_", "AWS_").Replace("[default]\n" + m.keys("plain")))
	}},
	{"settings inherited from [DEFAULT]", "base > admin", func(m *machine) {
		m.credentials("[base]", m.keys("base"))
		m.config("[DEFAULT]", "source_profile = base", "[default]", m.role("admin"))
	}},
	{"role in the credentials file wins", "base > right", func(m *machine) {
		m.credentials("[base]", m.keys("base"), "[default]", m.role("right"))
		m.config("[default]", m.role("wrong"), "source_profile = base")
	}},
	{"chain of roles", "base > first > second/deploy", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[profile first]", m.role("first"), "source_profile = base", "external_id = tenant-7",
			"[default]", m.role("second"), "source_profile = first", "role_session_name = deploy", "duration_seconds = 900")
	}},
	{"role that is its own source", "own > admin", func(m *machine) {
		m.config("[default]", m.keys("own"), m.role("admin"), "source_profile = default")
	}},
	{"a source's keys before its role", "middle > admin", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[profile middle]", m.keys("middle"), m.role("skipped"), "source_profile = base",
			"[default]", m.role("admin"), "source_profile = middle")
	}},
	{"--role-arn", "env > admin/EKSGetTokenAuth", func(m *machine) {
		m.Setenv(m.user("env").Env()...)
		m.role("admin")
		m.flag("--role-arn", roleARN("admin"))
	}},
	{"--role on a profile's role", "base > first > second/EKSGetTokenAuth", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[default]", m.role("first"), "source_profile = base")
		m.role("second")
		m.flag("--role", roleARN("second"))
	}},
	{"credential_source Environment", "env > admin", func(m *machine) {
		m.Setenv(m.user("env").Env()...)
		m.config("[profile dev]", m.role("admin"), "credential_source = Environment")
		m.flag("--profile", "dev")
	}},
	{"credential_source Environment under AWS_PROFILE", "env", func(m *machine) {
		m.Setenv(append(m.user("env").Env(), "AWS_PROFILE=dev")...)
		m.config("[profile dev]", m.role("admin"), "credential_source = Environment")
	}},
	{"credential_source Ec2InstanceMetadata", node + " > admin", func(m *machine) {
		m.config("[default]", m.role("admin"), "credential_source = Ec2InstanceMetadata")
	}},
	{"web identity before a profile's keys", "pod/ci", func(m *machine) {
		m.podIdentity()
		m.Setenv("AWS_ROLE_SESSION_NAME=ci", "AWS_PROFILE=b")
		m.credentials("[b]", m.keys("b"))
	}},
	{"a profile's role before web identity", "base > admin", func(m *machine) {
		m.podIdentity()
		m.Setenv("AWS_PROFILE=dev")
		m.config("[profile base]", m.keys("base"), "[profile dev]", m.role("admin"), "source_profile = base")
	}},
	{"--profile hides web identity", "b", func(m *machine) {
		m.podIdentity()
		m.credentials("[b]", m.keys("b"))
		m.flag("--profile", "b")
	}},
	{"web identity as a source", "pod > admin", func(m *machine) {
		m.config("[profile pod]", m.role("pod"), "web_identity_token_file = "+m.Home+"/oidc", "[default]", m.role("admin"), "source_profile = pod")
	}},
	{"AWS_ROLE_ARN with a profile's token file", "pod", func(m *machine) {
		m.role("pod")
		m.Setenv("AWS_ROLE_ARN=" + roleARN("pod"))
		m.config("[default]", m.role("shadowed"), "web_identity_token_file = "+m.Home+"/oidc")
	}},
	{"sso-session before keys", ssoUser, func(m *machine) {
		m.config(m.sso("corp", time.Hour))
		m.credentials("[dev]", m.keys("stale"))
		m.flag("--profile", "dev")
	}},
	{"older form of SSO as a source", ssoUser + " > admin", func(m *machine) {
		m.config(m.sso("", time.Hour), "[default]", m.role("admin"), "source_profile = dev")
	}},
	{"SSO portal with no role, and a helper", "helper", func(m *machine) {
		m.config("[default]", "sso_start_url = https://example.awsapps.com/start", "sso_region = us-east-1", m.process())
	}},
	{"aws login before a helper", "dev", func(m *machine) { m.config("[default]", m.login(time.Hour), m.process()) }},
	{"credentials file before aws login", "plain", func(m *machine) {
		m.config("[default]", m.login(time.Hour))
		m.credentials("[default]", m.keys("plain"))
	}},
	{"aws login as a source", "dev > admin", func(m *machine) {
		m.config("[profile dev]", m.login(-time.Minute), "[default]", m.role("admin"), "source_profile = dev")
	}},
	{"helper before keys in the config file", "helper", func(m *machine) { m.config("[default]", m.keys("shadowed"), m.process()) }},
	{"helper as a source", "helper > admin", func(m *machine) {
		m.config("[profile base]", m.process(), "[default]", m.role("admin"), "source_profile = base")
	}},
	{"keys before the container", "plain", func(m *machine) {
		m.Setenv(m.cloud.AddContainer(roleARN("task")).Env()...)
		m.config("[default]", m.keys("plain"))
	}},
	{"container before the instance", "task/container", func(m *machine) { m.Setenv(m.cloud.AddContainer(roleARN("task")).Env()...) }},
	{"instance under a profile with no credentials", node, func(m *machine) {
		m.config("[profile dev]", "output = text")
		m.flag("--profile", "dev")
	}},
	{"two default profiles", "second", func(m *machine) { m.config("[default]", m.keys("first"), "[profile default]", m.keys("second")) }},
	{"two default profiles, the other way round", "second", func(m *machine) {
		m.config("[profile default]", m.keys("first"), "[default]", m.keys("second"))
	}},
	{"directory in place of the config file", "plain", func(m *machine) {
		m.WriteFile(".aws/config/file", "")
		m.credentials("[default]", m.keys("plain"))
	}},
	{"odd text in another profile", "plain", func(m *machine) {
		m.config("[profile old] do not use", "credential_process = sh -c '", `  [ "$A" = b ] && helper'`, "[default]", m.keys("plain"))
	}},
	{"duration that is no number", "base > admin", func(m *machine) {
		m.config("[default]", m.keys("base"), m.role("admin"), "source_profile = default", "duration_seconds = 1h")
	}},
	{"helper's argument that starts with #", "helper", func(m *machine) { m.config("[default]", m.process()+" #1") }},
	{"keys in a boto file", "old", func(m *machine) { m.WriteFile(".boto", "[Credentials]\n"+m.keys("old")) }},
	{"expiry that is left over from older keys", "dev", func(m *machine) {
		m.credentials("[default]", m.cloud.AddSession(m.user("dev").ARN, time.Hour).INI(), "x_security_token_expires = 2001-01-01T00:00:00Z")
	}},
	{"REQUESTS_CA_BUNDLE", "env > admin/EKSGetTokenAuth", func(m *machine) {
		m.Unsetenv("AWS_CA_BUNDLE", "SSL_CERT_FILE")
		m.Setenv(m.user("env").Env()...)
		m.role("admin")
		m.flag("--role-arn", roleARN("admin"))
	}},
	{"flags that do not affect the token", "env > admin/EKSGetTokenAuth", func(m *machine) {
		m.Setenv(m.user("env").Env()...)
		m.role("admin")
		m.flag("--role-arn", roleARN("admin"), "--endpoint-url", m.cloud.URL, "--cli-read-timeout", "0", "--cli-connect-timeout", "60", "--cli-error-format", "legacy")
	}},

	{"the instance's region", node + " at sts.ap-south-1.amazonaws.com", func(m *machine) {
		m.Unsetenv("AWS_DEFAULT_REGION")
		m.cloud.SetInstance(roleARN("node"), "ap-south-1")
	}},
	{"AWS_REGION before AWS_DEFAULT_REGION", "plain at sts.us-west-2.amazonaws.com", func(m *machine) {
		m.Setenv("AWS_REGION=us-west-2")
		m.config("[default]", m.keys("plain"), "region = ap-south-1")
	}},
	{"region of the profile, not of its source", "base > admin at sts.ap-south-1.amazonaws.com", func(m *machine) {
		m.Unsetenv("AWS_DEFAULT_REGION")
		m.config("[profile base]", m.keys("base"), "region = us-west-2", "[default]", m.role("admin"), "source_profile = base", "region = ap-south-1")
	}},
	{"global host", "plain at sts.amazonaws.com", func(m *machine) {
		m.config("[default]", m.keys("plain"))
		m.flag("--region", "aws-global")
	}},
	{"FIPS and dual-stack", "plain at sts-fips.us-east-2.api.aws", func(m *machine) {
		m.config("[default]", m.keys("plain"), "use_fips_endpoint = true", "use_dualstack_endpoint = true")
		m.flag("--region", "us-east-2")
	}},
	{"China", "dev at sts.cn-north-1.amazonaws.com.cn", func(m *machine) {
		m.Setenv(m.cloud.AddUser("arn:aws-cn:iam::" + account + ":user/dev").Env()...)
		m.flag("--region", "cn-north-1")
	}},

	{"missing profile beside environment keys", refused, func(m *machine) {
		m.Setenv(append(m.user("env").Env(), "AWS_DEFAULT_PROFILE=gone")...)
	}},
	{"empty --role-arn", refused, func(m *machine) { m.flag("--role-arn", "") }},
	{"key ID with no secret", refused, func(m *machine) { m.Setenv("AWS_ACCESS_KEY_ID=" + m.user("env").AccessKeyID) }},
	{"expired environment keys", refused, func(m *machine) {
		m.Setenv(append(m.user("env").Env(), "AWS_CREDENTIAL_EXPIRATION=2001-01-01T00:00:00Z")...)
	}},
	{"loop of roles", refused, func(m *machine) {
		m.config("[default]", m.role("a"), "source_profile = b", "[profile b]", m.role("b"), "source_profile = default")
	}},
	{"expired SSO login of the older form", refused, func(m *machine) {
		m.config(m.sso("", -time.Hour))
		m.flag("--profile", "dev")
	}},
	{"failing helper", refused, func(m *machine) { m.config("[default]", m.keys("shadowed"), "credential_process = sh -c 'exit 1'") }},
}

// docs/reference/eks.md lists each of these.
var differentFromCLI = []difference{
	{"configured STS endpoint", refused, "plain", func(m *machine) {
		m.config("[default]", m.keys("plain"), "endpoint_url = "+m.cloud.URL)
	}},
	{"no region", "plain at sts.amazonaws.com", "plain at sts.us-east-1.amazonaws.com", func(m *machine) {
		m.Unsetenv("AWS_DEFAULT_REGION")
		m.config("[default]", m.keys("plain"))
	}},
	{"empty --region", refused, "plain", func(m *machine) {
		m.credentials("[default]", m.keys("plain"))
		m.flag("--region", "")
	}},
	{"byte order mark", refused, "plain", func(m *machine) { m.credentials("\uFEFF[default]", m.keys("plain")) }},
	{"inline comments", refused, "plain", func(m *machine) {
		m.credentials("[default]", strings.ReplaceAll(m.keys("plain"), "\n", " # note\n"))
	}},
	{"quoted value", refused, "base > admin", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[default]", m.role("admin"), `source_profile = "base"`)
	}},
	{"quoted name in the credentials file", node, "plain", func(m *machine) { m.credentials(`["default"]`, m.keys("plain")) }},
	{"empty AWS_PROFILE", refused, "plain", func(m *machine) {
		m.Setenv("AWS_PROFILE=")
		m.credentials("[default]", m.keys("plain"))
	}},
	{"misspelt header", node, refused, func(m *machine) { m.credentials("[profile default]", m.keys("plain")) }},
	{"keys pasted as shell commands", node, refused, func(m *machine) {
		m.credentials("[default]", strings.ReplaceAll(m.keys("plain"), "aws_", "export aws_"))
	}},
	{"empty --profile, under our own name", "plain", refused, func(m *machine) {
		m.credentials("[default]", m.keys("plain"))
		m.flag("--profile", "")
	}},
	{"[profile default] hides [default]", node, refused, func(m *machine) { m.config("[default]", m.keys("plain"), "[profile default]", "output = json") }},
	{"missing credentials file", node, refused, func(m *machine) { m.Setenv("AWS_SHARED_CREDENTIALS_FILE=" + m.Home + "/gone") }},
	{"sso-session with no role", node, refused, func(m *machine) { m.config(m.sso("corp", time.Hour), "[default]", "sso_session = corp") }},
	{"source with no role", node, refused, func(m *machine) { m.config("[profile base]", m.keys("base"), "[default]", "source_profile = base") }},
	{"AWS_ROLE_ARN with no token file", node, refused, func(m *machine) { m.Setenv("AWS_ROLE_ARN=" + roleARN("pod")) }},
	{"secret variable with no key ID", node, refused, func(m *machine) { m.Setenv("AWS_SECRET_ACCESS_KEY=example") }},
	{"secret with no key ID", node, refused, func(m *machine) { m.credentials("[default]", "aws_secret_access_key = example") }},
}
