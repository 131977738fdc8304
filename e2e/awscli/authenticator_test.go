package awscli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func TestSamePrincipalAsTheAuthenticator(t *testing.T) {
	for _, s := range sameAsAuthenticator {
		t.Run(s.name, func(t *testing.T) { runAuthenticator(t, s.setUp, s.want, s.want) })
	}
}

func TestDocumentedDifferencesFromTheAuthenticator(t *testing.T) {
	for _, s := range differentFromAuthenticator {
		t.Run(s.name, func(t *testing.T) { runAuthenticator(t, s.setUp, s.peer, s.plugin) })
	}
}

func runAuthenticator(t *testing.T, setUp func(*machine), wantPeer, wantPlugin string) {
	t.Parallel()
	for program, want := range map[string]string{"aws-iam-authenticator": wantPeer, lab.Plugin: wantPlugin} {
		m := newMachine(t)
		m.Install("aws-iam-authenticator", lab.Tool(t, "aws-iam-authenticator"))
		m.command = []string{"token", "-i", cluster}
		setUp(m)
		if got := m.outcome(program); got != want {
			t.Errorf("%s: %s, want %s", program, got, want)
		}
	}
}

// helperScript returns the name, in the home directory, of a script that prints a user's keys.
func (m *machine) helperScript() string {
	m.process()
	return "my helper.sh"
}

var sameAsAuthenticator = []setUp{
	{"environment keys before AWS_PROFILE", "env", func(m *machine) {
		m.Setenv(append(m.user("env").Env(), "AWS_PROFILE=b")...)
		m.credentials("[b]", m.keys("b"))
	}},
	{"AWS_ACCESS_KEY and AWS_SECRET_KEY", "env", func(m *machine) {
		keys := m.user("env")
		m.Setenv("AWS_ACCESS_KEY="+keys.AccessKeyID, "AWS_SECRET_KEY="+keys.SecretAccessKey)
		m.credentials("[default]", m.keys("plain"))
	}},
	{"key ID with no secret", "plain", func(m *machine) {
		m.Setenv("AWS_ACCESS_KEY_ID=" + m.user("env").AccessKeyID)
		m.credentials("[default]", m.keys("plain"))
	}},
	{"stale AWS_SECURITY_TOKEN and AWS_CREDENTIAL_EXPIRATION", "env", func(m *machine) {
		session := m.cloud.AddSession(m.user("env").ARN, time.Hour)
		m.Setenv(append(session.Env(), "AWS_SECURITY_TOKEN=stale", "AWS_CREDENTIAL_EXPIRATION=2001-01-01T00:00:00Z")...)
	}},
	{"stale aws_security_token", "plain", func(m *machine) { m.credentials("[default]", m.keys("plain"), "aws_security_token = stale") }},
	{"web identity before a profile's role", "pod", func(m *machine) {
		m.podIdentity()
		m.Setenv("AWS_PROFILE=dev")
		m.config("[profile base]", m.keys("base"), "[profile dev]", m.role("admin"), "source_profile = base")
	}},
	{"AWS_ROLE_ARN does not replace a profile's role", "own", func(m *machine) {
		m.role("pod")
		m.Setenv("AWS_ROLE_ARN=" + roleARN("pod"))
		m.config("[default]", m.role("own"), "web_identity_token_file = "+m.Home+"/oidc")
	}},
	{"keys before SSO", "plain", func(m *machine) {
		m.config(m.sso("corp", time.Hour))
		m.credentials("[dev]", m.keys("plain"))
		m.Setenv("AWS_PROFILE=dev")
	}},
	{"keys in the config file before a helper", "plain", func(m *machine) { m.config("[default]", m.keys("plain"), m.process()) }},
	{"keys in the config file before aws login", "plain", func(m *machine) { m.config("[default]", m.keys("plain"), m.login(time.Hour)) }},
	{"empty keys before a helper", "helper", func(m *machine) {
		m.config("[default]", m.process())
		m.credentials("[default]", "aws_access_key_id =", "aws_secret_access_key =")
	}},
	{"SSO before a helper", ssoUser, func(m *machine) {
		m.config(m.sso("corp", time.Hour), m.process())
		m.Setenv("AWS_PROFILE=dev")
	}},
	{"helper with $HOME", "helper", func(m *machine) { m.config("[default]", `credential_process = sh "$HOME/`+m.helperScript()+`"`) }},
	{"helper with a pipe", "helper", func(m *machine) { m.config("[default]", `credential_process = echo '. "./`+m.helperScript()+`"' | sh`) }},
	{"helper with a variable before it", "helper", func(m *machine) { m.config("[default]", `credential_process = A=b sh '`+m.helperScript()+`'`) }},
	{"helper quoted as a whole", "helper", func(m *machine) { m.config("[default]", `credential_process = "sh '`+m.helperScript()+`'" #note`) }},
	{"role with no source", node + " > admin", func(m *machine) { m.config("[default]", m.role("admin")) }},
	{"role with no source in a container", "task/container > admin", func(m *machine) {
		m.Setenv(m.cloud.AddContainer(roleARN("task")).Env()...)
		m.config("[default]", m.role("admin"))
	}},
	{"role beside keys", "own > admin", func(m *machine) { m.config("[default]", m.keys("own"), m.role("admin")) }},
	{"role beside a helper", "helper > admin", func(m *machine) { m.config("[default]", m.process(), m.role("admin")) }},
	{"role beside SSO", ssoUser + " > admin", func(m *machine) {
		m.config(m.sso("corp", time.Hour), m.role("admin"))
		m.Setenv("AWS_PROFILE=dev")
	}},
	{"role that is its own source", "own > admin", func(m *machine) {
		m.config("[default]", m.keys("own"), m.role("admin"), "source_profile = default")
	}},
	{"a source's keys and then its role", "middle > between > admin", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[profile middle]", m.keys("middle"), m.role("between"), "source_profile = base",
			"[default]", m.role("admin"), "source_profile = middle")
	}},
	{"chain of roles", "base > first > second/deploy", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[profile first]", m.role("first"), "source_profile = base", "duration_seconds = 60",
			"[default]", m.role("second"), "source_profile = first", "role_session_name = deploy")
	}},
	{"keys before credential_source", "own > admin", func(m *machine) {
		m.config("[default]", m.keys("own"), m.role("admin"), "credential_source = Ec2InstanceMetadata")
	}},
	{"-r on a profile's role", "base > first > second/me", func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[default]", m.role("first"), "source_profile = base")
		m.role("second")
		m.flag("-r", roleARN("second"), "-s", "me")
	}},
	{"empty -r and a stray word", "plain", func(m *machine) {
		m.credentials("[default]", m.keys("plain"))
		m.flag(cluster, "-r", "")
	}},
	{"flags that do not affect the token", "plain", func(m *machine) {
		m.credentials("[default]", m.keys("plain"))
		m.flag("--log-format", "json", "--feature-gates", "IAMIdentityMappingCRD=false")
	}},
	{"[profile default] before a later [default]", "first", func(m *machine) {
		m.config("[profile default]", m.keys("first"), "[default]", m.keys("second"))
	}},
	{"repeated section", "second", func(m *machine) { m.credentials("[default]", m.keys("first"), "[default]", m.keys("second")) }},
	{"indented setting", "plain", func(m *machine) { m.credentials("[default]", strings.Replace(m.keys("plain"), "\n", "\n  ", 1)) }},
	{"[DEFAULT] is not inherited", "plain", func(m *machine) {
		m.config("[DEFAULT]", m.role("admin"), "source_profile = default", "[default]", m.keys("plain"))
	}},
	{"~ in AWS_CONFIG_FILE is not expanded", "plain", func(m *machine) {
		m.WriteFile("work/config", "[default]\nsource_profile = default\n"+m.role("admin"))
		m.Setenv("AWS_CONFIG_FILE=~/work/config")
		m.credentials("[default]", m.keys("plain"))
	}},
	{"keys in a boto file", node, func(m *machine) { m.WriteFile(".boto", "[Credentials]\n"+m.keys("old")) }},
	{"the instance's region", node + " at sts.ap-south-1.amazonaws.com", func(m *machine) {
		m.Unsetenv("AWS_DEFAULT_REGION")
		m.cloud.SetInstance(roleARN("node"), "ap-south-1")
	}},

	{"missing AWS_PROFILE", refused, func(m *machine) { m.Setenv("AWS_PROFILE=gone") }},
	{"source with no credentials", refused, func(m *machine) { m.config("[profile base]", "[default]", m.role("admin"), "source_profile = base") }},
	{"source with no role", refused, func(m *machine) { m.config("[profile base]", m.keys("base"), "[default]", "source_profile = base") }},
	{"source with an empty role", refused, func(m *machine) {
		m.config("[profile base]", m.keys("base"), "[default]", m.keys("own"), "role_arn =", "source_profile = base")
	}},
	{"sso-session with no role", refused, func(m *machine) {
		m.config(m.sso("corp", time.Hour), "[default]", "sso_session = corp")
	}},
	{"loop of roles", refused, func(m *machine) {
		m.config("[default]", m.role("a"), "source_profile = b", "[profile b]", m.role("b"), "source_profile = default")
	}},
}

// docs/reference/eks.md lists each of these.
var differentFromAuthenticator = []difference{
	{"AWS_EC2_METADATA_DISABLED", node, refused, func(m *machine) { m.Setenv("AWS_EC2_METADATA_DISABLED=true") }},
	{"missing AWS_DEFAULT_PROFILE", node, refused, func(m *machine) {
		m.Setenv("AWS_DEFAULT_PROFILE=gone")
		m.credentials("[default]", m.keys("plain"))
	}},
	{"~ in AWS_SHARED_CREDENTIALS_FILE", node, refused, func(m *machine) {
		m.WriteFile("keys", "[default]\n"+m.keys("plain"))
		m.Setenv("AWS_SHARED_CREDENTIALS_FILE=~/keys")
	}},
	{"byte order mark", node, "plain", func(m *machine) { m.credentials("\uFEFF[default]", m.keys("plain")) }},
	{"misspelt header", node, refused, func(m *machine) { m.credentials("[profile default]", m.keys("plain")) }},
	{"line that is no setting", node, refused, func(m *machine) { m.credentials("[default]", strings.ReplaceAll(m.keys("plain"), " = ", " ")) }},
}
