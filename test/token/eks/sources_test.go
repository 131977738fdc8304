package eks_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestEachSourceSignsInAsItsPrincipal(t *testing.T) {
	type signIn struct {
		principal string
		flags     []string
	}
	dev := []string{"--profile", "dev"}
	for name, setUp := range map[string]func(u user) signIn{
		"environment keys": func(u user) signIn {
			keys := u.iamUser("dev")
			u.Setenv(keys.Env()...)
			return signIn{keys.ARN, nil}
		},
		"default profile": func(u user) signIn {
			keys := u.iamUser("dev")
			u.credentials("[default]", keys.INI())
			return signIn{keys.ARN, nil}
		},
		"session in a named profile": func(u user) signIn {
			keys := u.AddSession(u.role("saml").SessionARN("dev"), time.Hour)
			u.config("[profile dev]", keys.INI())
			return signIn{keys.ARN, dev}
		},
		"source_profile": func(u user) signIn {
			keys := u.iamUser("dev")
			first := u.AddRole(fakecloud.Role{ARN: roleARN("first"), Trust: []string{keys.ARN}, ExternalID: "tenant-7"})
			second := u.AddRole(fakecloud.Role{ARN: roleARN("second"), Trust: []string{first.ARN}})
			u.credentials("[base]", keys.INI())
			u.config("[profile first]", "role_arn = "+first.ARN, "source_profile = base", "external_id = tenant-7",
				"[profile dev]", "role_arn = "+second.ARN, "source_profile = first", "role_session_name = deploy")
			return signIn{second.SessionARN("deploy"), dev}
		},
		"credential_source": func(u user) signIn {
			u.SetInstance(roleARN("node"), "")
			role := u.AddRole(fakecloud.Role{ARN: roleARN("admin"), Trust: []string{roleARN("node")}})
			u.config("[profile dev]", "role_arn = "+role.ARN, "credential_source = Ec2InstanceMetadata")
			return signIn{role.SessionARN(profileSession), dev}
		},
		"repeated --role-arn": func(u user) signIn {
			u.Setenv(u.iamUser("dev").Env()...)
			first := u.role("first")
			second := u.AddRole(fakecloud.Role{ARN: roleARN("second"), Trust: []string{first.ARN}, ExternalID: "tenant-7"})
			return signIn{second.SessionARN("deploy"), []string{
				"--role-arn", first.ARN, "--role-arn", second.ARN, "--external-id", "tenant-7", "--session-name", "deploy", "--duration", "20m",
			}}
		},
		"sso-session": func(u user) signIn {
			return signIn{u.ssoProfile(fakecloud.SSOLogin{Session: "corp"}).ARN, dev}
		},
		"older form of SSO": func(u user) signIn {
			return signIn{u.ssoProfile(fakecloud.SSOLogin{}).ARN, dev}
		},
		"aws login": func(u user) signIn {
			login := u.AddLogin("arn:aws:iam::"+account+":user/dev", -time.Minute)
			u.check(login.WriteCache(u.Home))
			u.config("[profile dev]", "login_session = "+login.ARN)
			return signIn{login.ARN, dev}
		},
		"web identity": func(u user) signIn {
			role := u.AddRole(fakecloud.Role{ARN: roleARN("pod"), WebIdentityTokens: []string{"pod.oidc.token"}})
			u.Setenv("AWS_ROLE_ARN="+role.ARN, "AWS_WEB_IDENTITY_TOKEN_FILE="+u.Write("token", "pod.oidc.token"))
			return signIn{role.SessionARN(profileSession), nil}
		},
		"ECS task": func(u user) signIn {
			task := u.AddContainer(roleARN("task"))
			u.Setenv(task.Env()...)
			return signIn{task.ARN, nil}
		},
		"Pod Identity": func(u user) signIn {
			pod := u.AddContainer(roleARN("pod"))
			u.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI="+pod.URL, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="+u.Write("token", pod.AuthorizationToken))
			return signIn{pod.ARN, nil}
		},
		"instance metadata": func(u user) signIn {
			return signIn{u.SetInstance(roleARN("node"), ""), nil}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			want := setUp(u)
			for range 2 { // cold, and then with whatever was cached
				u.wantQuiet(u.token(want.flags...), want.principal)
			}
		})
	}
}

func TestNoCredentialsAnywhere(t *testing.T) {
	u := newUser(t)
	u.WantFailure(u.token(), 3, "no AWS credentials")
	u.Unsetenv("AWS_METADATA_SERVICE_TIMEOUT")
	u.Break(fakecloud.Any, fakecloud.Hang())
	u.WantFailure(u.token("--timeout", "1h"), 3, "no AWS credentials")
}

func TestExpiredSSOLoginIsRenewedSilentlyAndOnce(t *testing.T) {
	u := newUser(t)
	login := u.ssoProfile(fakecloud.SSOLogin{Session: "corp", Lifetime: -time.Hour})
	u.runInParallel(8, login.ARN, inRegion("--profile", "dev"))
	u.WantCalls(fakecloud.SSOCreateToken, 1)
}

func TestExpiredSSOLoginGivesTheLoginCommand(t *testing.T) {
	u := newUser(t)
	u.SetInstance(roleARN("node"), "")
	for _, session := range []string{"", "corp"} {
		login := u.ssoProfile(fakecloud.SSOLogin{Session: session, Lifetime: -3 * time.Hour})
		u.Revoke(login.RefreshToken)
		u.WantFailure(u.token("--profile", "dev"), 3, `the SSO login for profile "dev" expired 3h ago`, "hint: run: kube-cloud-auth login --profile dev; or run: aws sso login --profile dev\n")
	}
}

func TestProxyAndCABundle(t *testing.T) {
	u := newUser(t)
	role := u.role("admin")
	u.Setenv(u.iamUser("dev").Env()...)
	u.Unsetenv("AWS_ENDPOINT_URL", "SSL_CERT_FILE", "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
	flags := []string{"--region", "eu-west-1", "--role-arn", role.ARN, "--cache", "none"}
	u.WantFailure(u.token(flags...), 5, "certificate", "AWS_CA_BUNDLE")

	u.WantPrincipal(u.With("REQUESTS_CA_BUNDLE="+u.CAFile).Run(tokenArgs(flags...)...), role.SessionARN(flagSession))

	// Each of the other two settings wins over that variable.
	u.Setenv("REQUESTS_CA_BUNDLE=" + u.Path("missing.pem"))
	u.Write("ca.pem", string(u.CAPEM))
	u.config("[default]", "ca_bundle = ~/ca.pem")
	u.WantPrincipal(u.token(flags...), role.SessionARN(flagSession))
	// Only the proxy can have brought a request for this host to the fake.
	if got := u.Calls(fakecloud.AssumeRole)[0].Host; got != "sts.eu-west-1.amazonaws.com" {
		t.Errorf("asked %s", got)
	}

	u.Setenv("AWS_CA_BUNDLE=" + u.Write("notes.txt", "no certificate"))
	u.WantFailure(u.token(flags...), 2, "notes.txt")
	u.Setenv("AWS_CA_BUNDLE=" + u.CAFile)
	u.config("[default]", "ca_bundle = ~/notes.txt")
	u.WantPrincipal(u.token(flags...), role.SessionARN(flagSession))
}
