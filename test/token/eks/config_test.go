package eks_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestEmptyValueNeverSelectsAnotherIdentity(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.credentials("[default]", dev.INI())
	for _, flag := range []string{"--role-arn", "--role", "--sso-session", "--sso-account", "--sso-role"} {
		u.WantFailure(u.token(flag, ""), 2, flag, "empty")
	}
	u.WantFailure(u.token("--role-arn", u.role("admin").ARN, "--role-arn="), 2, "--role-arn")
	u.WantFailure(u.As("aws").Run("eks", "get-token", "--cluster-name", clitest.Cluster, "--role-arn", ""), 2, "--role-arn")
	u.WantFailure(u.Run("doctor", "eks", "--cluster-name", clitest.Cluster, "--role-arn", ""), 2, "--role-arn")
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--name", clitest.Cluster, "--role-arn", ""), 2, "--role-arn")
	u.WantCalls(fakecloud.Any, 0)

	u.WantPrincipal(u.token("--region", ""), dev.ARN)
	u.WantPrincipal(u.Run("token", "-i", clitest.Cluster, "-r", "", "-e", "", "-s", "", "--region", ""), dev.ARN)
}

func TestLaterOfTwoDefaultProfilesIsUsed(t *testing.T) {
	u := newUser(t)
	first, second := u.iamUser("first"), u.iamUser("second")
	u.config("[default]", "output = text", "[profile default]", first.INI())
	u.wantQuiet(u.token(), first.ARN)
	u.config("[default]", first.INI(), "[profile default]", second.INI())
	u.wantWarning(u.token(), second.ARN, "[default] and [profile default]")
	u.config("[profile default]", second.INI(), "[default]", first.INI())
	u.wantWarning(u.token("--refresh"), first.ARN, "[profile default] and [default]")
}

func TestDirectoryInPlaceOfAFileIsAMissingFile(t *testing.T) {
	u := newUser(t)
	dev, node := u.iamUser("dev"), u.SetInstance(roleARN("node"), "")
	u.credentials("[default]", dev.INI())
	u.check(os.Mkdir(u.Path(".aws/config"), 0o700))
	u.wantQuiet(u.token(), dev.ARN)
	u.WantFailure(u.With("AWS_SHARED_CREDENTIALS_FILE="+u.Home).Run(tokenArgs()...), 2, "AWS_SHARED_CREDENTIALS_FILE")
	u.check(os.Remove(u.Path(".aws/credentials")))
	u.wantQuiet(u.token(), node)
}

func TestOddTextInAnotherProfileIsIgnored(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	for _, odd := range []string{
		"[profile old] do not use\nregion = eu-west-1",
		"[profile old]\ncredential_process = sh -c '\n  [ \"$A\" = b ] && helper'",
		"[profile old]\n# caf\xe9\nrole_session_name = Ren\xe9",
		"[profile old]\nask Sam for new keys",
	} {
		u.config(odd, "[default]", dev.INI())
		u.wantQuiet(u.token("--refresh"), dev.ARN)
	}
	u.WantFailure(u.token("--profile", "old"), 2, "config, line 2")
}

func TestDurationThatIsNoNumberIsIgnoredWithAWarning(t *testing.T) {
	u := newUser(t)
	role := u.role("admin")
	u.config("[default]", "duration_seconds = 1h", "role_arn = "+role.ARN, "source_profile = default", u.iamUser("dev").INI())
	u.wantWarning(u.token(), role.SessionARN(profileSession), "duration_seconds", "config, line 2")
}

func TestProfilesAreListedWhenThereIsNoDefault(t *testing.T) {
	u := newUser(t)
	var sections, names []string
	for i := range 12 {
		names = append(names, fmt.Sprintf("team-%02d", i))
		sections = append(sections, "[profile "+names[i]+"]\nsso_session = corp\nsso_account_id = "+account+"\nsso_role_name = Dev")
	}
	u.config(sections...)
	hint := "hint: set --profile or AWS_PROFILE to one of: " + strings.Join(names, ", ")
	u.WantFailure(u.token(), 3, hint)
	u.WantFailure(u.With("AWS_EC2_METADATA_DISABLED=true").Run(tokenArgs()...), 3, hint)

	u.config(append(sections, "[profile empty]")...)
	u.WantFailure(u.token("--profile", "empty"), 3, "hint: set --profile to one of: team-00")
}

func TestSSORoleNeedsNoProfile(t *testing.T) {
	u := newUser(t)
	login := u.ssoProfile(fakecloud.SSOLogin{Session: "corp", Accounts: []fakecloud.SSOAccount{
		{ID: account, Roles: []string{"Developer", "Viewer"}},
		{ID: "044455556666", Roles: []string{"Developer"}},
	}})
	sso := func(session, account, role string, more ...string) clitest.Result {
		return u.token(append([]string{"--sso-session", session, "--sso-account", account, "--sso-role", role}, more...)...)
	}
	// Neither of these may have an effect.
	u.Setenv(append(u.iamUser("env").Env(), "AWS_PROFILE=gone")...)

	byFlags, _ := u.WantPrincipal(sso("corp", account, "Developer"), login.ARN)
	if byProfile := u.WantCredential(u.token("--profile", "dev")); byProfile.Token != byFlags.Token {
		t.Error("the equal profile does not share the token")
	}
	u.WantCalls(fakecloud.SSOGetRoleCredentials, 1)
	u.WantPrincipal(sso("corp", account, "Viewer"), strings.Replace(login.ARN, "Developer", "Viewer", 1))
	u.WantPrincipal(sso("corp", "044455556666", "Developer"), strings.Replace(login.ARN, account, "044455556666", 1))
	role := u.role("admin")
	u.WantPrincipal(sso("corp", account, "Developer", "--role-arn", role.ARN), role.SessionARN(flagSession))

	u.WantFailure(sso("corp", account, "Owner"), 4, "assigned to you")
	u.WantFailure(sso("crop", account, "Developer"), 2, `"crop"`, "use one of: corp")
	u.WantFailure(sso("corp", "44455556666", "Developer"), 2, "12 digits")
	u.WantFailure(sso("corp", account, "Developer", "--profile", "dev"), 2, "--sso-session, --profile")
	u.WantFailure(u.token("--sso-session", "corp"), 2, "--sso-account and --sso-role")
	u.check(os.Remove(login.CachePath(u.Home)))
	u.WantFailure(sso("corp", account, "Developer"), 3, "login --sso-session corp")
}

func TestInstanceRoleSignsForTheInstancesRegion(t *testing.T) {
	u := newUser(t)
	const host = "sts.us-gov-west-1.amazonaws.com"
	govRole := func(name string) string { return "arn:aws-us-gov:iam::" + account + ":role/" + name }
	node := u.SetInstance(govRole("node"), "us-gov-west-1")
	admin := u.AddRole(fakecloud.Role{ARN: govRole("admin"), Trust: []string{govRole("node")}})
	for _, flags := range [][]string{nil, {"--cache-opaque"}, {"--cache-opaque"}} {
		if _, who := u.WantPrincipal(u.token(flags...), node); who.Host != host {
			t.Errorf("%v: signed for %s", flags, who.Host)
		}
	}
	u.WantCalls(fakecloud.IMDSCredentials, 2)
	u.WantPrincipal(u.token("--role-arn", admin.ARN), admin.SessionARN(flagSession))
	if got := u.Calls(fakecloud.AssumeRole)[0].Region; got != "us-gov-west-1" {
		t.Errorf("the role was assumed in %s", got)
	}
	if _, who := u.WantPrincipal(u.token("--region", "us-gov-east-1"), node); who.Host == host {
		t.Error("the instance's region won over --region")
	}

	// Other credentials may be of another partition, and must not wait for metadata.
	u.ResetCalls()
	dev := u.iamUser("dev")
	u.WantPrincipal(u.With(dev.Env()...).Run(tokenArgs()...), dev.ARN)
	u.WantCalls(fakecloud.Any, 0)
}

func TestHintsNameFlags(t *testing.T) {
	u := newUser(t)
	u.credentials("[default]", u.iamUser("dev").INI())
	admin := roleARN("admin")
	for hint, flags := range map[string][]string{
		"set --profile to one of: default":         {"--profile", "gone"},
		"add --role-arn":                           {"--external-id", "tenant-7"},
		"--session-name or --forward-session-name": {"--role-arn", admin, "--session-name", "me", "--forward-session-name"},
		"remove --region":                          {"--cluster-name", "arn:aws:eks:eu-west-1:" + account + ":cluster/prod", "--region", "us-east-1"},
	} {
		u.WantFailure(u.token(flags...), 2, hint)
	}
}
