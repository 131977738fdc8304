package eks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestOrderOfKeysAndProfiles(t *testing.T) {
	e := newTestEnv(t)
	plain, a, b, inEnv := e.user("plain"), e.user("a"), e.user("b"), e.user("env")
	e.credentials("[default]", plain.INI(), "[a]", a.INI())
	e.config("[profile a]", e.user("shadowed").INI(), "[profile b]", b.INI())

	e.wantSigner(eks.Config{}, plain.ARN)
	e.Setenv("AWS_DEFAULT_PROFILE=a")
	e.wantSigner(eks.Config{}, a.ARN)
	e.Setenv("AWS_PROFILE=b")
	e.wantSigner(eks.Config{}, b.ARN)
	e.Setenv(inEnv.Env()...)
	e.wantSigner(eks.Config{}, inEnv.ARN)
	e.wantSigner(eks.Config{Profile: "b"}, b.ARN)
}

func TestMissingProfileIsAnError(t *testing.T) {
	e := newTestEnv(t)
	e.credentials("[default]", e.user("dev").INI())
	e.config("[profile staging]", "[profile \"my team\"]")
	e.Setenv(e.user("env").Env()...)
	e.wantFailure(eks.Config{Profile: "stagin"}, token.ErrConfig, `"stagin"`, "default, my team, staging")
	e.Setenv("AWS_DEFAULT_PROFILE=gone")
	e.wantFailure(eks.Config{}, token.ErrConfig, "AWS_DEFAULT_PROFILE")
	e.WantCalls(fakecloud.Any, 0)
}

func TestPathsExpandHomeAndVariables(t *testing.T) {
	e := newTestEnv(t)
	dev, role := e.user("dev"), e.role("admin")
	e.Write("work/keys", "[base]\n"+dev.INI())
	e.Write("work/config", "[default]\nsource_profile = base\nrole_arn = "+role.ARN)
	e.Setenv("TEAM=work", "AWS_CONFIG_FILE=~/work/config", "AWS_SHARED_CREDENTIALS_FILE=$HOME/${TEAM}/keys")
	e.wantSigner(eks.Config{}, role.SessionARN(profileSession))
}

func TestProfileChainPassesEachRolesSettings(t *testing.T) {
	e := newTestEnv(t)
	dev := e.user("dev")
	first := e.AddRole(fakecloud.Role{ARN: roleARN("first"), Trust: []string{dev.ARN}, ExternalID: "tenant-7", MaxDuration: 4 * time.Hour})
	second := e.AddRole(fakecloud.Role{ARN: roleARN("second"), Trust: []string{first.ARN}})
	third := e.AddRole(fakecloud.Role{ARN: roleARN("third"), Trust: []string{second.ARN}})
	e.credentials("[base]", dev.INI())
	e.config(
		"[profile first]", "role_arn = "+first.ARN, "source_profile = base", "external_id = tenant-7", "duration_seconds = 7200",
		"[profile second]", "role_arn = "+second.ARN, "source_profile = first", "role_session_name = deploy",
	)
	e.wantSigner(eks.Config{Profile: "second", RoleARNs: []string{third.ARN}, ForwardSessionName: true}, third.SessionARN("deploy"))

	var durations []time.Duration
	for _, call := range e.Calls(fakecloud.AssumeRole) {
		durations = append(durations, call.Duration)
	}
	if want := []time.Duration{2 * time.Hour, time.Hour, time.Hour}; !slices.Equal(durations, want) {
		t.Errorf("asked for %v, want %v", durations, want)
	}
}

func TestKeysAndARoleInOneProfile(t *testing.T) {
	e := newTestEnv(t)
	dev, own := e.user("dev"), e.role("own")
	other := e.AddRole(fakecloud.Role{ARN: roleARN("other"), Trust: []string{dev.ARN}})
	e.config(
		"[profile self]", dev.INI(), "role_arn = "+own.ARN, "source_profile = self",
		"[profile other]", "role_arn = "+other.ARN, "source_profile = self",
	)
	e.wantSigner(eks.Config{Profile: "self"}, own.SessionARN(profileSession))
	// As a source, the profile gives its keys and not its role.
	e.wantSigner(eks.Config{Profile: "other"}, other.SessionARN(profileSession))
}

func TestWebIdentity(t *testing.T) {
	e := newTestEnv(t)
	pod := e.AddRole(fakecloud.Role{ARN: roleARN("pod"), WebIdentityTokens: []string{"first.oidc.token"}})
	e.Setenv("AWS_ROLE_ARN="+pod.ARN, "AWS_ROLE_SESSION_NAME=ci", "AWS_WEB_IDENTITY_TOKEN_FILE="+e.Write("token", "first.oidc.token\n"))
	e.wantSigner(eks.Config{}, pod.SessionARN("ci"))

	dev, admin := e.user("dev"), e.role("admin")
	e.config("[profile keys]", dev.INI(), "[profile admin]", "role_arn = "+admin.ARN, "source_profile = keys",
		"[profile web]", "role_arn = "+pod.ARN, "web_identity_token_file = ~/token")
	e.wantSigner(eks.Config{Profile: "keys"}, dev.ARN)
	e.wantSigner(eks.Config{Profile: "web"}, pod.SessionARN(profileSession))
	e.Setenv("AWS_PROFILE=keys")
	e.wantSigner(eks.Config{}, pod.SessionARN("ci"))
	e.Setenv("AWS_PROFILE=admin")
	e.wantSigner(eks.Config{}, admin.SessionARN(profileSession))

	e.Write("token", "second.oidc.token")
	if err := e.failure(eks.Config{Profile: "web"}, token.ErrDenied, "trust policy"); strings.Contains(err.Error(), "oidc.token") {
		t.Errorf("the error shows the token: %v", err)
	}
	e.Write("token", "")
	e.wantFailure(eks.Config{Profile: "web"}, token.ErrLogin, "is empty")
	e.Setenv("AWS_PROFILE=", "AWS_WEB_IDENTITY_TOKEN_FILE="+dev.SecretAccessKey) // a secret in place of its path
	e.wantFailure(eks.Config{}, token.ErrConfig, "AWS_WEB_IDENTITY_TOKEN_FILE")
}

// The instance has a role in each case, so ignoring the mistake would sign in.
func TestBrokenSettingsStopAndNameTheirLine(t *testing.T) {
	role := "role_arn = " + roleARN("admin")
	keys := "aws_access_key_id = AKIAEXAMPLE\naws_secret_access_key = example"
	sso := "sso_account_id = 1\nsso_role_name = Dev\n"
	for _, tc := range []struct {
		config string
		line   int
		phrase string
	}{
		{"[default]\naws_access_key_id = AKIAEXAMPLE", 2, "has no aws_secret_access_key"},
		{"[default]\naws_secret_access_key = example", 2, "has no aws_access_key_id"},
		{"[default]\naws_access_key_id =\naws_secret_access_key =", 2, "has no value"},
		{"[default]\naws_access_key_id = “AKIAEXAMPLE”\naws_secret_access_key = example", 2, "not ASCII"},
		{"[default]\n" + keys + "\n  wrapped", 3, "more than one line"},
		{"[default]\n" + keys + "#old", 3, "comment mark"},
		{"[Default]\n" + keys, 1, "write its header as [default]"},
		{"[DEFAULT]\n" + keys, 1, "write its header as [default]"},
		{"[default]\nexport AWS_ACCESS_KEY_ID=AKIAEXAMPLE", 2, "not read as aws_access_key_id"},
		{"[default]\nrole-arn = admin", 2, "not read as role_arn"},
		{"[default]\n[default]", 2, "repeats"},
		{"[default]\nrole_arn =\nsource_profile = x", 2, "has no value"},
		{"[default]\nrole_arn = admin\nsource_profile = x", 2, "not the ARN of a role"},
		{"[default]\n" + role, 2, "no source of credentials"},
		{"[default]\n" + role + "\nsource_profile = x", 3, "does not exist"},
		{"[default]\n" + role + "\nsource_profile = x\n[x]\n" + keys, 4, "write its header as [profile x]"},
		{"[default]\n" + role + "\nsource_profile = x\n[profile x]", 3, "holds no credentials"},
		{"[default]\n" + role + "\nsource_profile = default", 3, "loop"},
		{"[default]\n" + role + "\nsource_profile = x\n[profile x]\n" + role + "\nsource_profile = default", 6, "default -> x -> default"},
		{"[default]\n" + role + "\nsource_profile = x\ncredential_source = Environment", 4, "both"},
		{"[default]\n" + role + "\ncredential_source = Ec2", 3, "Ec2InstanceMetadata"},
		{"[default]\n" + role + "\ncredential_source = Environment\nduration_seconds = 86400", 4, "900 to 43200"},
		{"[default]\nweb_identity_token_file = /token", 2, "no role"},
		{"[default]\n" + sso, 3, "needs sso_start_url"},
		{"[default]\n" + sso + "sso_session = corp", 4, "[sso-session corp]"},
		{"[default]\n" + sso + "sso_session = corp\nsso_start_url = https://a.example\n[sso-session corp]\nsso_start_url = https://b.example", 5, "differs"},
		{"[default]\ncredential_process =", 2, "has no value"},
		{"[default]\ncredential_process = helper \"open", 2, "quote is not closed"},
		{"[default]\ncredential_process = \"helper --for dev\"", 2, "quoted as a whole"},
		{"[default]\nregion = EU-West-1", 2, "name of a region"},
		{"[default]\nservices = local", 2, "[services local]"},
	} {
		t.Run(tc.phrase, func(t *testing.T) {
			e := newTestEnv(t)
			e.SetInstance(roleARN("node"), "")
			e.config(tc.config)
			e.wantFailure(eks.Config{}, token.ErrConfig, fmt.Sprintf("config, line %d", tc.line), tc.phrase)
			e.WantCalls(fakecloud.Any, 0)
		})
	}
}

func TestBrokenVariablesStopAndAreNamed(t *testing.T) {
	for _, env := range [][]string{
		{"AWS_ACCESS_KEY_ID=AKIAEXAMPLE"},
		{"AWS_CREDENTIAL_EXPIRATION=2030-01-31 12:00", "AWS_ACCESS_KEY_ID=AKIAEXAMPLE", "AWS_SECRET_ACCESS_KEY=example"},
		{"AWS_WEB_IDENTITY_TOKEN_FILE=/token"},
		{"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://credentials.example/"},
		{"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=@credentials.example/"},
		{"AWS_ENDPOINT_URL_STS=sts.example"},
		{"AWS_REGION=eu-west-1a"},
		{"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE=IPv5"},
		{"AWS_METADATA_SERVICE_TIMEOUT=soon"},
	} {
		name, _, _ := strings.Cut(env[0], "=")
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.Setenv(env...)
			_, err := e.source(eks.Config{}).Key()
			e.WantError(err, token.ErrConfig, name)
		})
	}
}

func TestKeysInALegacyFileAreNotSkipped(t *testing.T) {
	e := newTestEnv(t)
	node := e.SetInstance(roleARN("node"), "")
	e.Write(".boto", "[Credentials]\ngs_oauth2_refresh_token = unrelated\n")
	e.wantSigner(eks.Config{}, node)
	old := e.user("old")
	e.Write(".boto", "[Credentials]\n"+old.INI())
	e.wantSigner(eks.Config{}, old.ARN)
	e.Setenv("AWS_CREDENTIAL_FILE=" + e.Write("ec2-keys", "AWSAccessKeyId=AKIAEXAMPLE\n"))
	e.wantFailure(eks.Config{}, token.ErrConfig, "AWS_CREDENTIAL_FILE")
}

func TestOriginExplainsTheChoice(t *testing.T) {
	e := newTestEnv(t)
	e.config("[profile base]", e.user("dev").INI(),
		"[profile admin]", "region = eu-west-1", "role_arn = "+roleARN("admin"), "source_profile = base", "mfa_serial = "+mfaSerial)
	e.Setenv("AWS_PROFILE=admin")

	origin := e.snapshot(eks.Config{})
	if want := `the keys in profile "base", then role ` + roleARN("admin") + " with MFA"; origin.String() != want ||
		!strings.Contains(origin.Reason, "AWS_PROFILE") || origin.Profile != "admin" || origin.Network.Region != "eu-west-1" || origin.AllNotes() != nil {
		t.Errorf("got %+v", origin)
	}

	e.Setenv(e.user("env").Env()...)
	origin = e.snapshot(eks.Config{})
	if origin.String() != "the keys in the environment" || len(origin.AllNotes()) != 1 || !strings.Contains(origin.AllNotes()[0], `override profile "admin"`) {
		t.Errorf("got %+v", origin)
	}
	e.WantCalls(fakecloud.Any, 0)
}
