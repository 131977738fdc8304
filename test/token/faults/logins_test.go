// Package faults tries to break the real binary: by killing it, by racing it,
// and with a failing cloud, helper, disk and input.
package faults

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	devARN      = "arn:aws:iam::111122223333:user/dev"
	roleARN     = "arn:aws:iam::111122223333:role/admin"
	devEmail    = "dev@example.com"
	deployEmail = "deploy@example-project.iam.gserviceaccount.com"
)

// The exit codes.
const (
	ExitConfig      = 2
	ExitLogin       = 3
	ExitDenied      = 4
	ExitUnreachable = 5
)

func seeded(stream int) *rand.Rand { return rand.New(rand.NewPCG(20260101, uint64(stream))) }

// A signIn is a user who is logged in, and the command that gets their token.
type signIn struct {
	*clitest.User
	args []string
	who  string
	op   fakecloud.Op // a call that the command needs when nothing is cached
}

func (s signIn) with(flags ...string) []string { return slices.Concat(s.args, flags) }

func (s signIn) run(flags ...string) clitest.Result { return s.Run(s.with(flags...)...) }

func (s signIn) wantToken(flags ...string) clitest.Result {
	s.T.Helper()
	r := s.run(flags...)
	s.WantPrincipal(r, s.who)
	return r
}

// A login sets up one way of signing in.
type login func(*clitest.User) signIn

// logins has one entry for each call that a token can depend on.
var logins = map[string]login{
	"aws role":              awsRole,
	"aws web identity":      awsWebIdentity,
	"aws sso":               awsSSO,
	"aws sso renewal":       awsSSORenewal,
	"aws login renewal":     awsLoginRenewal,
	"aws container":         awsContainer,
	"aws instance":          awsInstance,
	"gcloud user":           gcloudUser,
	"google key":            googleKey,
	"google impersonation":  googleImpersonation,
	"google federation":     googleFederation,
	"google workforce user": googleWorkforce,
	"google metadata":       googleMetadata,
}

// runEach runs a subtest for each entry, all together: most of them only wait.
func runEach[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

func eks(flags ...string) []string {
	return append([]string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"}, flags...)
}

func gke() []string { return []string{"gke"} }

func awsRole(u *clitest.User) signIn {
	role := u.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{devARN}})
	u.Write(".aws/credentials", "[dev]\n"+u.Cloud.AddSession(devARN, time.Hour).INI())
	u.Write(".aws/config", "[default]\nsource_profile = dev\nrole_session_name = dev\nrole_arn = "+roleARN+"\n")
	return signIn{u, eks(), role.SessionARN("dev"), fakecloud.AssumeRole}
}

func awsWebIdentity(u *clitest.User) signIn {
	token := newSecret(u)
	role := u.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{token}})
	u.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE="+u.Write("oidc-token", token), "AWS_ROLE_ARN="+roleARN, "AWS_ROLE_SESSION_NAME=ci")
	return signIn{u, eks(), role.SessionARN("ci"), fakecloud.AssumeRoleWithWebIdentity}
}

func awsSSO(u *clitest.User) signIn { return ssoFor(u, time.Hour, fakecloud.SSOGetRoleCredentials) }

func awsSSORenewal(u *clitest.User) signIn { return ssoFor(u, -time.Minute, fakecloud.SSOCreateToken) }

func ssoFor(u *clitest.User, lifetime time.Duration, op fakecloud.Op) signIn {
	sso := u.AddSSOLogin(fakecloud.SSOLogin{Session: "corp", Lifetime: lifetime})
	check.NoError(u.T, sso.WriteCache(u.Home))
	u.Write(".aws/config", sso.Config("dev"))
	return signIn{u, eks("--profile", "dev"), sso.ARN, op}
}

func awsLoginRenewal(u *clitest.User) signIn {
	check.NoError(u.T, u.Cloud.AddLogin(devARN, -time.Minute).WriteCache(u.Home))
	u.Write(".aws/config", "[default]\nregion = eu-west-1\nlogin_session = "+devARN+"\n")
	return signIn{u, eks(), devARN, fakecloud.SigninCreateToken}
}

func awsContainer(u *clitest.User) signIn {
	container := u.AddContainer(roleARN)
	u.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI="+container.URL,
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="+u.Write("pod-token", container.AuthorizationToken))
	return signIn{u, eks(), container.ARN, fakecloud.ContainerCredentials}
}

func awsInstance(u *clitest.User) signIn {
	u.Setenv("AWS_METADATA_SERVICE_TIMEOUT=60") // a busy machine can exceed the usual second
	return signIn{u, eks(), u.SetInstance(roleARN, "eu-west-1"), fakecloud.IMDSCredentials}
}

func gcloudUser(u *clitest.User) signIn {
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	check.NoError(u.T, u.Cloud.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "default"))
	return signIn{u, gke(), devEmail, fakecloud.GoogleToken}
}

func googleKey(u *clitest.User) signIn {
	return adc(u, u.Cloud.AddServiceAccountKey(deployEmail).JSON(), deployEmail, fakecloud.GoogleToken)
}

func googleImpersonation(u *clitest.User) signIn {
	u.AllowImpersonation(deployEmail, devEmail)
	file := u.ImpersonatedJSON(u.Cloud.AddGoogleUser(devEmail).JSON(), deployEmail)
	return adc(u, file, deployEmail, fakecloud.GenerateAccessToken)
}

func googleFederation(u *clitest.User) signIn {
	job := u.AddFederation(fakecloud.WorkloadAudience, "job")
	return adc(u, job.JSON(u.Write("oidc-token", job.SubjectToken), ""), job.Principal, fakecloud.GoogleExchange)
}

func googleWorkforce(u *clitest.User) signIn {
	user := u.AddWorkforceUser("dev")
	return adc(u, user.JSON(), user.Principal, fakecloud.GoogleWorkforce)
}

func googleMetadata(u *clitest.User) signIn {
	u.SetGCEAccount(deployEmail)
	return signIn{u, gke(), deployEmail, fakecloud.GCEToken}
}

func adc(u *clitest.User, file []byte, who string, op fakecloud.Op) signIn {
	u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("adc.json", string(file)))
	return signIn{u, gke(), who, op}
}

// newSecret returns a text that the checks for leaks know about.
func newSecret(u *clitest.User) string { return u.AddAccessToken("planted@example.com") }

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// tree returns the modes of root and of everything under it, by path.
func tree(t testing.TB, root string) map[string]fs.FileMode {
	t.Helper()
	modes := map[string]fs.FileMode{}
	check.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			modes[path] = info.Mode()
		}
		return err
	}))
	return modes
}

func glob(t testing.TB, dir, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(dir), pattern)
	check.NoError(t, err)
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}
