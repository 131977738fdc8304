package eks_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestWarmCacheFollowsEachChangeOfIdentity(t *testing.T) {
	u := newUser(t)
	a, b := u.iamUser("a"), u.iamUser("b")
	for _, keys := range []fakecloud.Credentials{a, b, a} {
		u.WantPrincipal(u.With(keys.Env()...).Run(tokenArgs()...), keys.ARN)
	}
	for _, keys := range []fakecloud.Credentials{b, a} {
		u.credentials("[default]", keys.INI(), "[other]", b.INI())
		u.WantPrincipal(u.token(), keys.ARN)
	}
	u.WantPrincipal(u.With("AWS_PROFILE=other").Run(tokenArgs()...), b.ARN)

	onlyA := u.AddRole(fakecloud.Role{ARN: roleARN("only-a"), Trust: []string{a.ARN}})
	for _, role := range []fakecloud.Role{u.role("open"), onlyA} {
		u.config("[profile dev]", "role_arn = "+role.ARN, "source_profile = default")
		u.WantPrincipal(u.token("--profile", "dev"), role.SessionARN(profileSession))
	}
	u.credentials("[default]", b.INI())
	u.WantFailure(u.token("--profile", "dev"), 4, "AccessDenied")

	for _, name := range []string{"dev@example.com", "ops@example.com"} {
		login := u.ssoProfile(fakecloud.SSOLogin{Session: "corp", User: name})
		u.WantPrincipal(u.token("--profile", "dev"), login.ARN)
	}
}

func TestEditOfAnotherProfileIsStillAHit(t *testing.T) {
	u := newUser(t)
	role := u.role("admin")
	profile := "[profile dev]\nsource_profile = base\nrole_arn = " + role.ARN
	u.credentials("[base]", u.iamUser("dev").INI())
	u.config(profile)
	before, _ := u.WantPrincipal(u.token("--profile", "dev"), role.SessionARN(profileSession))
	u.config("[profile new]", u.iamUser("new").INI(), profile)
	if after := u.WantCredential(u.token("--profile", "dev")); after.Token != before.Token {
		t.Error("the token was minted again")
	}
	u.WantCalls(fakecloud.AssumeRole, 1)
}

func TestProfileFlagBeatsKeysWhichBeatTheProfileVariable(t *testing.T) {
	u := newUser(t)
	inEnv, b := u.iamUser("env"), u.iamUser("b")
	u.credentials("[B]", b.INI())
	u.Setenv(inEnv.Env()...)
	u.WantPrincipal(u.token("--profile", "B"), b.ARN)
	u.Setenv("AWS_PROFILE=B")
	u.WantPrincipal(u.token(), inEnv.ARN)
}

func TestMissingProfileListsTheOthers(t *testing.T) {
	u := newUser(t)
	u.SetInstance(roleARN("node"), "")
	u.credentials("[default]", u.iamUser("dev").INI())
	u.config("[profile staging]")
	u.WantFailure(u.token("--profile", "stage"), 2, `"stage"`, "default, staging")
	u.Setenv("AWS_PROFILE=stage")
	u.WantFailure(u.token(), 2, `"stage"`, "default, staging")
	u.WantCalls(fakecloud.Any, 0)
}

func TestOpaqueSourceIsCachedOnlyOnRequest(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"node", "replacement"} {
		principal := u.SetInstance(roleARN(name), "")
		u.WantPrincipal(u.token(), principal)
	}
	u.runInParallel(3, u.SetInstance(roleARN("node"), ""), inRegion("--cache-opaque"))
	u.WantCalls(fakecloud.IMDSCredentials, 3)
}

func TestFilesAsPeopleSaveThemGiveTheSameIdentity(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	for name, save := range map[string]func(string) string{
		"byte order mark":  func(s string) string { return "\uFEFF" + s },
		"CRLF":             replace("\n", "\r\n"),
		"trailing spaces":  replace("\n", " \t\n"),
		"inline comments":  replace("\n", " # note\n"),
		"semicolon notes":  replace("\n", " ; note\n"),
		"colons":           replace(" = ", ": "),
		"upper-case names": replace("role_arn", "ROLE_ARN", "aws_access_key_id", "AWS_ACCESS_KEY_ID"),
		"quoted names":     replace("[profile dev]", `[profile "dev"]`, "[base]", `["base"]`, "= base", `= "base"`),
		"indented":         replace("\n", "\n  "),
		"UTF-16": func(s string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n"))) {
				data = binary.LittleEndian.AppendUint16(data, unit)
			}
			return string(data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.SetInstance(roleARN("node"), "")
			dev := u.iamUser("dev")
			role := u.AddRole(fakecloud.Role{ARN: roleARN("admin"), Trust: []string{dev.ARN}})
			u.Write("team/config", save("[profile dev]\nrole_arn = "+role.ARN+"\nsource_profile = base\nregion = eu-west-1\n"))
			u.Write("team/keys", save("[base]\n"+dev.INI()+"[dev]\n[default]\n"+u.iamUser("other").INI()))
			u.Setenv("AWS_CONFIG_FILE=~/team/config", "AWS_SHARED_CREDENTIALS_FILE=~/team/keys")
			if _, who := u.WantPrincipal(u.token("--profile", "dev"), role.SessionARN(profileSession)); who.Host != "sts.eu-west-1.amazonaws.com" {
				t.Errorf("signed for %s", who.Host)
			}
		})
	}
}

func TestAmbiguousFilesStopWithFileAndLine(t *testing.T) {
	u := newUser(t)
	u.SetInstance(roleARN("node"), "")
	dev := u.iamUser("dev")
	for text, line := range map[string]string{
		dev.INI():                         "line 1",
		"[default\n" + dev.INI():          "line 1",
		"[profile default]\n" + dev.INI(): "line 1",
		"[default]\n" + strings.Replace(dev.INI(), "\n", "\n  ", 1):          "line 3",
		"[default]\n" + strings.ReplaceAll(dev.INI(), " = ", " "):            "line 2",
		"[default]\n" + dev.INI() + u.iamUser("other").INI():                 "line 4",
		"[default]\n" + strings.ReplaceAll(dev.INI(), "aws_", "export aws_"): "line 2",
	} {
		u.credentials(text)
		u.WantFailure(u.token(), 2, "credentials, "+line)
	}
}
