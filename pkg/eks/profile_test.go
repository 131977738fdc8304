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
	w := newWorld(t)
	plain, a, b, inEnv := w.user("plain"), w.user("a"), w.user("b"), w.user("env")
	w.credentials("[default]", plain.INI(), "[a]", a.INI())
	w.config("[profile a]", w.user("shadowed").INI(), "[profile b]", b.INI())

	w.wantSigner(eks.Config{}, plain.ARN)
	w.setenv("AWS_DEFAULT_PROFILE=a")
	w.wantSigner(eks.Config{}, a.ARN)
	w.setenv("AWS_PROFILE=b")
	w.wantSigner(eks.Config{}, b.ARN)
	w.setenv(inEnv.Env()...)
	w.wantSigner(eks.Config{}, inEnv.ARN)
	w.wantSigner(eks.Config{Profile: "b"}, b.ARN)
}

func TestMissingProfileIsNeverPassedOver(t *testing.T) {
	w := newWorld(t)
	w.credentials("[default]", w.user("dev").INI())
	w.config("[profile staging]", "[profile \"my team\"]")
	w.setenv(w.user("env").Env()...)
	w.wantFailure(eks.Config{Profile: "stagin"}, token.ErrConfig, `"stagin"`, "default, my team, staging")
	w.setenv("AWS_DEFAULT_PROFILE=gone")
	w.wantFailure(eks.Config{}, token.ErrConfig, "AWS_DEFAULT_PROFILE")
	w.wantCalls(fakecloud.Any, 0)
}

func TestPathsExpandHomeAndVariables(t *testing.T) {
	w := newWorld(t)
	dev, role := w.user("dev"), w.role("admin")
	w.write("work/keys", "[base]\n"+dev.INI())
	w.write("work/config", "[default]\nsource_profile = base\nrole_arn = "+role.ARN)
	w.setenv("TEAM=work", "AWS_CONFIG_FILE=~/work/config", "AWS_SHARED_CREDENTIALS_FILE=$HOME/${TEAM}/keys")
	w.wantSigner(eks.Config{}, role.SessionARN(profileSession))
}

func TestProfileChainPassesEachRolesSettings(t *testing.T) {
	w := newWorld(t)
	dev := w.user("dev")
	first := w.AddRole(fakecloud.Role{ARN: roleARN("first"), Trust: []string{dev.ARN}, ExternalID: "tenant-7", MaxDuration: 4 * time.Hour})
	second := w.AddRole(fakecloud.Role{ARN: roleARN("second"), Trust: []string{first.ARN}})
	third := w.AddRole(fakecloud.Role{ARN: roleARN("third"), Trust: []string{second.ARN}})
	w.credentials("[base]", dev.INI())
	w.config(
		"[profile first]", "role_arn = "+first.ARN, "source_profile = base", "external_id = tenant-7", "duration_seconds = 7200",
		"[profile second]", "role_arn = "+second.ARN, "source_profile = first", "role_session_name = deploy",
	)
	w.wantSigner(eks.Config{Profile: "second", RoleARNs: []string{third.ARN}, ForwardSessionName: true}, third.SessionARN("deploy"))

	var durations []time.Duration
	for _, call := range w.Calls(fakecloud.AssumeRole) {
		durations = append(durations, call.Duration)
	}
	if want := []time.Duration{2 * time.Hour, time.Hour, time.Hour}; !slices.Equal(durations, want) {
		t.Errorf("asked for %v, want %v", durations, want)
	}
}

func TestKeysAndARoleInOneProfile(t *testing.T) {
	w := newWorld(t)
	dev, own := w.user("dev"), w.role("own")
	other := w.AddRole(fakecloud.Role{ARN: roleARN("other"), Trust: []string{dev.ARN}})
	w.config(
		"[profile self]", dev.INI(), "role_arn = "+own.ARN, "source_profile = self",
		"[profile other]", "role_arn = "+other.ARN, "source_profile = self",
	)
	w.wantSigner(eks.Config{Profile: "self"}, own.SessionARN(profileSession))
	// As a source, the profile gives its keys and not its role.
	w.wantSigner(eks.Config{Profile: "other"}, other.SessionARN(profileSession))
}

func TestWebIdentity(t *testing.T) {
	w := newWorld(t)
	pod := w.AddRole(fakecloud.Role{ARN: roleARN("pod"), WebIdentityTokens: []string{"first.oidc.token"}})
	w.setenv("AWS_ROLE_ARN="+pod.ARN, "AWS_ROLE_SESSION_NAME=ci", "AWS_WEB_IDENTITY_TOKEN_FILE="+w.write("token", "first.oidc.token\n"))
	w.wantSigner(eks.Config{}, pod.SessionARN("ci"))

	dev, admin := w.user("dev"), w.role("admin")
	w.config("[profile keys]", dev.INI(), "[profile admin]", "role_arn = "+admin.ARN, "source_profile = keys",
		"[profile web]", "role_arn = "+pod.ARN, "web_identity_token_file = ~/token")
	w.wantSigner(eks.Config{Profile: "keys"}, dev.ARN)
	w.wantSigner(eks.Config{Profile: "web"}, pod.SessionARN(profileSession))
	w.setenv("AWS_PROFILE=keys")
	w.wantSigner(eks.Config{}, pod.SessionARN("ci"))
	w.setenv("AWS_PROFILE=admin")
	w.wantSigner(eks.Config{}, admin.SessionARN(profileSession))

	w.write("token", "second.oidc.token")
	if err := w.failure(eks.Config{Profile: "web"}, token.ErrDenied, "trust policy"); strings.Contains(err.Error(), "oidc.token") {
		t.Errorf("the error shows the token: %v", err)
	}
	w.write("token", "")
	w.wantFailure(eks.Config{Profile: "web"}, token.ErrLogin, "is empty")
	w.setenv("AWS_PROFILE=", "AWS_WEB_IDENTITY_TOKEN_FILE="+dev.SecretAccessKey) // a secret in place of its path
	w.wantFailure(eks.Config{}, token.ErrConfig, "AWS_WEB_IDENTITY_TOKEN_FILE")
}

// The instance has a role in each case, so passing over the mistake would sign in.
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
		{"[default]\n[profile default]", 2, "repeats"},
		{"[default]\nrole_arn =\nsource_profile = x", 2, "has no value"},
		{"[default]\nrole_arn = admin\nsource_profile = x", 2, "not the ARN of a role"},
		{"[default]\n" + role, 2, "nothing to assume it with"},
		{"[default]\n" + role + "\nsource_profile = x", 3, "does not exist"},
		{"[default]\n" + role + "\nsource_profile = x\n[x]\n" + keys, 4, "write its header as [profile x]"},
		{"[default]\n" + role + "\nsource_profile = x\n[profile x]", 3, "holds no credentials"},
		{"[default]\n" + role + "\nsource_profile = default", 3, "loop"},
		{"[default]\n" + role + "\nsource_profile = x\n[profile x]\n" + role + "\nsource_profile = default", 6, "default -> x -> default"},
		{"[default]\n" + role + "\nsource_profile = x\ncredential_source = Environment", 4, "both"},
		{"[default]\n" + role + "\ncredential_source = Ec2", 3, "Ec2InstanceMetadata"},
		{"[default]\n" + role + "\ncredential_source = Environment\nduration_seconds = 1h", 4, "900 to 43200"},
		{"[default]\nweb_identity_token_file = /token", 2, "no role"},
		{"[default]\n" + sso, 3, "needs sso_start_url"},
		{"[default]\n" + sso + "sso_session = corp", 4, "[sso-session corp]"},
		{"[default]\n" + sso + "sso_session = corp\nsso_start_url = https://a.example\n[sso-session corp]\nsso_start_url = https://b.example", 5, "differs"},
		{"[default]\ncredential_process =", 2, "has no value"},
		{"[default]\ncredential_process = helper \"open", 2, "quote is not closed"},
		{"[default]\ncredential_process = \"helper --for dev\"", 2, "quoted as a whole"},
		{"[default]\ncredential_process = helper #1", 2, "argument or a comment"},
		{"[default]\nregion = EU-West-1", 2, "name of a region"},
		{"[default]\nservices = local", 2, "[services local]"},
	} {
		t.Run(tc.phrase, func(t *testing.T) {
			w := newWorld(t)
			w.SetInstance(roleARN("node"), "")
			w.config(tc.config)
			w.wantFailure(eks.Config{}, token.ErrConfig, fmt.Sprintf("config, line %d", tc.line), tc.phrase)
			w.wantCalls(fakecloud.Any, 0)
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
			w := newWorld(t)
			w.setenv(env...)
			_, err := w.source(eks.Config{}).Origin()
			w.wantError(err, token.ErrConfig, name)
		})
	}
}

func TestKeysInALegacyFileAreNotPassedOver(t *testing.T) {
	w := newWorld(t)
	node := w.SetInstance(roleARN("node"), "")
	w.write(".boto", "[Credentials]\ngs_oauth2_refresh_token = unrelated\n")
	w.wantSigner(eks.Config{}, node)
	w.write(".boto", "[Credentials]\n"+w.user("old").INI())
	w.wantFailure(eks.Config{}, token.ErrConfig, ".boto, line 2")
	w.setenv("AWS_CREDENTIAL_FILE=" + w.write("ec2-keys", "AWSAccessKeyId=AKIAEXAMPLE\n"))
	w.wantFailure(eks.Config{}, token.ErrConfig, "AWS_CREDENTIAL_FILE")
}

func TestOriginExplainsTheChoice(t *testing.T) {
	w := newWorld(t)
	w.config("[profile base]", w.user("dev").INI(),
		"[profile admin]", "region = eu-west-1", "role_arn = "+roleARN("admin"), "source_profile = base", "mfa_serial = "+mfaSerial)
	w.setenv("AWS_PROFILE=admin")

	origin, err := w.source(eks.Config{}).Origin()
	check(t, err)
	if want := `the keys in profile "base", then role ` + roleARN("admin") + " with MFA"; origin.Source != want ||
		!strings.Contains(origin.Reason, "AWS_PROFILE") || origin.Profile != "admin" || origin.Region != "eu-west-1" || origin.Notes != nil {
		t.Errorf("got %+v", origin)
	}

	w.setenv(w.user("env").Env()...)
	origin, err = w.source(eks.Config{}).Origin()
	check(t, err)
	if origin.Source != "the keys in the environment" || len(origin.Notes) != 1 || !strings.Contains(origin.Notes[0], `override profile "admin"`) {
		t.Errorf("got %+v", origin)
	}
	w.wantCalls(fakecloud.Any, 0)
}
