//go:build unix

package tunnel_test

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

const instance = "i-0123456789abcdef0"

// installSSMPlugin puts a script in the place of session-manager-plugin. The
// end-to-end tests run the real one.
func (u *user) installSSMPlugin(version, script string) {
	text := "#!/bin/sh\n[ \"$1\" = --version ] && echo " + version + " && exit\n" + script + "\n"
	check.NoError(u.T, os.Symlink(u.WriteExecutable("plugin", text), filepath.Join(u.Bin, "session-manager-plugin")))
}

// newSSMUser returns a user who may start a session, and whose plugin runs script.
func newSSMUser(t *testing.T, script string) *user {
	u := newUser(t, sshtest.Options{})
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{devARN}})
	u.installSSMPlugin("1.3.0.0", script)
	return u
}

// opensPort is the script of a plugin whose port is that of a server in the test.
// It then waits for a signal, or for a line in exitFile, which it prints before it fails.
func opensPort(t testing.TB, serve func(net.Conn)) (script, exitFile string) {
	_, port, _ := net.SplitHostPort(sshtest.StartServer(t, serve))
	exitFile = filepath.Join(t.TempDir(), "exit")
	check.NoError(t, syscall.Mkfifo(exitFile, 0o600))
	return "echo Port " + port + " opened for sessionId s.; read -r line <'" + exitFile + "'; echo \"$line\"; exit 2", exitFile
}

func (u *user) wantNoSession() {
	u.T.Helper()
	if open := u.Cloud.SSMSessions(instance); len(open) > 0 {
		u.T.Errorf("%d sessions are still open", len(open))
	}
}

func TestTheSessionIsEndedIfTheTunnelCannotStart(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Hang())
	wait := u.Start(u.Command(u.args("--bastion", "ssm://"+instance)...))
	sshtest.Eventually(t, "StartSession", func() bool { return len(u.Cloud.Calls(fakecloud.SSMStartSession)) > 0 })
	other, err := net.Listen("tcp", u.proxy)
	check.NoError(t, err)
	go func() { _ = http.Serve(other, http.NotFoundHandler()) }()
	defer other.Close()
	u.Cloud.Restore(fakecloud.SSMStartSession)

	u.WantFailure(wait(), 6, "held by another program")
	u.wantNoSession()
}

func TestTheSessionHasEndedWhenTunnelStopReturns(t *testing.T) {
	script, _ := opensPort(t, sshtest.Echo)
	u := newSSMUser(t, script)
	// The tunnel's directory is not the client's.
	check.NoError(t, os.Symlink(u.Cloud.CAFile, u.Path("ca.pem")))
	u.Setenv("AWS_CA_BUNDLE=ca.pem")
	u.mustSignIn("--bastion", "ssm://"+instance)
	u.Cloud.Break(fakecloud.SSMTerminateSession, fakecloud.Delay(200*time.Millisecond))
	u.tunnels("stop", "--all")
	u.wantNoSession()
}

func TestAPluginThatExitsAtTheFirstConnectionIsQuoted(t *testing.T) {
	var script, exitFile string
	script, exitFile = opensPort(t, func(conn net.Conn) {
		_ = os.WriteFile(exitFile, []byte("The agent is too old.\n"), 0o600)
		_ = conn.Close()
	})
	u := newSSMUser(t, script)
	// On a busy machine, the plugin may take too long to exit.
	sshtest.Eventually(t, "the plugin's reason", func() bool {
		r := u.signIn("--bastion", "ssm://"+instance)
		u.WantFailure(r, 6)
		return strings.Contains(r.Stderr, "said: The agent is too old. (exit status 2)")
	})
}

func TestColdClientsAllReportThatSSMDoesNotAnswer(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Hang())
	var waits []func() clitest.Result
	for range 3 {
		waits = append(waits, u.Start(u.Command(u.args("--bastion", "ssm://"+instance, "--timeout", "12s")...)))
	}
	for _, wait := range waits {
		u.WantFailure(wait(), 6, "cannot start a session on "+instance+": no answer in time")
	}
}

func TestEachSSMFailureHasItsOwnRemedy(t *testing.T) {
	online := fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{devARN}}
	offline, forbidden, ownDocument := online, online, online
	offline.Offline, forbidden.Allowed, ownDocument.Documents = true, nil, map[string]fakecloud.SSMDocument{
		"ToCluster":  {Address: target},
		"ToDatabase": {Address: "db.test:5432", Patterns: map[string]string{"host": `db\.test`, "portNumber": `\d+`}},
	}

	const current, fails = "1.2.764.0", `echo "Cannot perform start session: $AWS_SSM_START_SESSION_RESPONSE $AWS_CONTAINER_AUTHORIZATION_TOKEN"`
	for name, c := range map[string]struct {
		version  string
		instance fakecloud.SSMInstance
		args     []string
		calls    int
		want     []string
	}{
		"no plugin":        {"", online, nil, 0, []string{"not on PATH", "install the Session Manager plugin"}},
		"an old plugin":    {"1.2.497.0", online, nil, 0, []string{"too old", "upgrade"}},
		"not connected":    {current, offline, nil, 1, []string{"TargetNotConnected", "running in eu-west-1"}},
		"denied":           {current, forbidden, nil, 1, []string{"AccessDenied", "allow this identity ssm:StartSession"}},
		"unknown document": {current, online, []string{"--ssm-document", "Gone"}, 1, []string{"InvalidDocument", "check --ssm-document"}},
		"the plugin exits": {current, online, nil, 1, []string{"said: Cannot perform start session", `"[redacted]"} [redacted]`}},
		"a document with no parameters gets as far": {current, ownDocument, []string{"--ssm-document", "ToCluster"}, 3, []string{"said: Cannot perform"}},
		"a document refuses a value":                {current, ownDocument, []string{"--ssm-document", "ToDatabase"}, 1, []string{`has value "api.private.test" not matching`, "check --ssm-document"}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Cloud.AddSSMInstance(c.instance)
			if c.version != "" {
				u.installSSMPlugin(c.version, fails)
			}
			u.WantFailure(u.signIn(append(c.args, "--bastion", "ssm://"+instance)...), 6, c.want...)
			u.WantCalls(fakecloud.SSMStartSession, c.calls)
		})
	}
}

func TestADocumentGetsTheParametersThatItDefines(t *testing.T) {
	script, _ := opensPort(t, sshtest.Echo)
	u := newSSMUser(t, script)
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: "i-2", Region: "eu-west-1", Allowed: []string{devARN},
		Documents: map[string]fakecloud.SSMDocument{"ToHTTPS": {Address: "default.test:443", Patterns: map[string]string{"host": ".*"}}}})
	u.mustSignIn("--bastion", "ssm://i-2", "--ssm-document", "ToHTTPS")
	if open := u.Cloud.SSMSessions("i-2"); len(open) != 1 || open[0].Address != target {
		t.Errorf("got %+v", open)
	}
}

func TestADocumentThatLeadsElsewhereIsReportedWithItsRefusal(t *testing.T) {
	script, _ := opensPort(t, func(net.Conn) {})
	u := newSSMUser(t, script)
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: "i-2", Region: "eu-west-1", Allowed: []string{devARN},
		Documents: map[string]fakecloud.SSMDocument{"Fixed": {Address: "db.test:5432"}}})
	u.WantFailure(u.signIn("--bastion", "ssm://i-2", "--ssm-document", "Fixed"), 6, "is not defined in the document", "check that --ssm-document leads to")
}

func TestATagFindsAConnectedInstance(t *testing.T) {
	script, _ := opensPort(t, sshtest.Echo)
	u := newSSMUser(t, script)
	const key, value = "acme:team role", "jump host=1"
	add := func(in fakecloud.SSMInstance) {
		in.Region, in.Allowed, in.Tags = cmp.Or(in.Region, "eu-west-1"), []string{devARN}, map[string]string{key: value}
		u.Cloud.AddSSMInstance(in)
	}
	for i := range 60 { // more than a page
		add(fakecloud.SSMInstance{ID: fmt.Sprint("i-offline", i), Offline: true})
	}
	add(fakecloud.SSMInstance{ID: "i-elsewhere", Region: "us-east-2"})
	tag := "tag:" + key + "=" + value
	u.WantFailure(u.signIn("--bastion", "ssm://"+tag), 6, "no instance with "+tag, "eu-west-1", "ssm:DescribeInstanceInformation")
	u.WantCalls(fakecloud.SSMStartSession, 0)

	add(fakecloud.SSMInstance{ID: "i-old", Gone: true})
	u.WantFailure(u.signIn("--bastion", "ssm://"+tag), 6, "TargetNotConnected", tag)

	add(fakecloud.SSMInstance{ID: "i-new"})
	u.mustSignIn("--bastion", "ssm://"+tag)
	searches := u.Cloud.Count(fakecloud.SSMDescribeInstances)
	u.mustSignIn("--bastion", "ssm://"+tag)
	u.WantCalls(fakecloud.SSMDescribeInstances, searches)
	if got := u.onlyTunnel(); got.Bastion != "ssm://"+tag || len(u.Cloud.SSMSessions("i-new")) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestADeniedSearchNamesTheTagAndThePermission(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMDescribeInstances, fakecloud.Reply(http.StatusBadRequest, "application/x-amz-json-1.1", `{"__type": "AccessDeniedException"}`))
	u.WantFailure(u.signIn("--bastion", "ssm://tag:Name=bastion"), 6, "tag:Name=bastion", "allow this identity ssm:DescribeInstanceInformation")
}

// pluginEnv starts a tunnel, and returns the environment of its session-manager-plugin.
func (u *user) pluginEnv(flags ...string) environ.Env {
	script, _ := opensPort(u.T, sshtest.Echo)
	u.installSSMPlugin("1.3.0.0", "/usr/bin/env >'"+u.Path("env")+"'; "+script)
	u.WantCredential(u.signIn(append(flags, "--bastion", "ssm://"+instance)...))
	return strings.Split(check.ReadFile(u.T, u.Path("env")), "\n")
}

func TestThePluginGetsProgramFilesAndNoIdentity(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{devARN}})
	u.Setenv(`ProgramFiles=C:\Program Files`)
	if env := u.pluginEnv(); env.Get("ProgramFiles") != `C:\Program Files` || env.Get("HOME", "AWS_SECRET_ACCESS_KEY") != "" {
		t.Errorf("got %q", env)
	}
}

func TestThePluginResumesWithCurrentKeysOfTheSameIdentity(t *testing.T) {
	const role = "arn:aws:sts::111122223333:assumed-role/"
	for name, c := range map[string]struct {
		first, next string
		renewed     bool
	}{
		"the same session name":   {"Dev/ann", "Dev/ann", true},
		"a generated name":        {"Dev/botocore-session-1790000000", "Dev/botocore-session-1790003600", true},
		"another person":          {"Dev/1790000001", "Dev/1790000002", false},
		"another role":            {"Dev/botocore-session-1790000000", "Admin/botocore-session-1790000000", false},
		"a source that now fails": {"Dev/ann", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{role + c.first}})
			save := func(arn string) fakecloud.Credentials {
				keys := u.Cloud.AddSession(arn, time.Hour)
				u.Write("keys", "[dev]\n"+keys.INI())
				return keys
			}
			u.Setenv("AWS_SHARED_CREDENTIALS_FILE=keys") // the tunnel's directory is not the client's
			want := save(role + c.first)
			env := u.pluginEnv("--profile", "dev")
			if _, err := loadKeys(t, env, ""); err == nil {
				t.Error("the keys need no password")
			}

			if c.next == "" {
				u.Write("keys", "")
			} else if next := save(role + c.next); c.renewed {
				want = next
			}
			got, err := loadKeys(t, env, env.Get("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
			if err != nil || got.AccessKeyID != want.AccessKeyID || got.SessionToken != want.SessionToken {
				t.Errorf("got %s, %v; want %s", got.AccessKeyID, err, want.AccessKeyID)
			}
			if c.renewed { // the session is ended with the new keys too
				u.tunnels("stop", "--all")
				if calls := u.Cloud.Calls(fakecloud.SSMTerminateSession); len(calls) != 1 || !strings.Contains(calls[0].Header.Get("Authorization"), want.AccessKeyID) {
					t.Errorf("got %+v", calls)
				}
			}
		})
	}
}

func TestThePluginResumesWithANewSessionOfTheRole(t *testing.T) {
	const session = "arn:aws:sts::111122223333:assumed-role/Ops/EKSGetTokenAuth"
	u := newUser(t, sshtest.Options{})
	role := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/Ops", Trust: []string{devARN}})
	u.Cloud.AddSSMInstance(fakecloud.SSMInstance{ID: instance, Region: "eu-west-1", Allowed: []string{session}})
	env := u.pluginEnv("--role-arn", role.ARN, "--cache", "none")
	before := u.Cloud.Count(fakecloud.AssumeRole)

	keys, err := loadKeys(t, env, env.Get("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
	check.NoError(t, err)
	u.WantCalls(fakecloud.AssumeRole, before+1)
	if first := u.Cloud.Calls(fakecloud.SSMStartSession)[0]; strings.Contains(first.Header.Get("Authorization"), keys.AccessKeyID) {
		t.Error("got the first keys again")
	}
	u.tunnels("stop", "--all")
	u.wantNoSession() // which only its owner can end
}

// loadKeys asks for keys as the plugin's SDK does.
func loadKeys(t *testing.T, env environ.Env, password string) (aws.Credentials, error) {
	return endpointcreds.New(env.Get("AWS_CONTAINER_CREDENTIALS_FULL_URI"), func(o *endpointcreds.Options) { o.AuthorizationToken = password }).Retrieve(t.Context())
}

func TestAnInvalidInstanceIDIsNotBlamedOnPermissions(t *testing.T) {
	u := newSSMUser(t, "")
	u.Cloud.Break(fakecloud.SSMStartSession, fakecloud.Reply(http.StatusBadRequest, "application/x-amz-json-1.1", `{"__type": "com.amazon.coral.validate#ValidationException"}`))
	u.WantFailure(u.signIn("--bastion", "ssm://bastion"), 6, "check that bastion is an instance's ID")
}

func TestSSMIsCalledAtItsPublicHost(t *testing.T) {
	for variable, want := range map[string]string{
		"AWS_USE_FIPS_ENDPOINT=false": "ssm.eu-west-1.amazonaws.com",
		"AWS_USE_FIPS_ENDPOINT=true":  "ssm-fips.eu-west-1.amazonaws.com",
	} {
		t.Run(want, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Unsetenv("AWS_ENDPOINT_URL")
			u.Setenv(variable)
			u.installSSMPlugin("1.3.0.0", "")
			u.WantFailure(u.signIn("--bastion", "ssm://"+instance), 6, "TargetNotConnected")
			if calls := u.Cloud.Calls(fakecloud.SSMStartSession); len(calls) != 1 || calls[0].Host != want || calls[0].Caller != devARN {
				t.Errorf("got %+v", calls)
			}
		})
	}
}

func TestSSMWithNoCredentialsIsExit3(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Unsetenv("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	u.installSSMPlugin("1.3.0.0", "")
	u.WantFailure(u.signIn("--bastion", "ssm://"+instance), 3)
}

func TestBadSSMFlagsAreExit2(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	for _, bastion := range []string{"ssm://", "ssm://ec2-user@" + instance, "ssm://" + instance + "/x", "ssm://-v", "ssm://tag:Name", "ssm://tag:Name=", "ssm://tag:=x", "ssm://Name=x", "ssm://tag:a=b\nc"} {
		u.WantFailure(u.signIn("--bastion", bastion), 2, "ssm://INSTANCE-ID")
	}
	gke := []string{"gke", "--bastion", "ssm://" + instance, "--server", "https://" + target, "--proxy-url", "http://" + u.proxy}
	u.WantFailure(u.Run(gke...), 2, "only for EKS")
	u.WantFailure(u.Run(append([]string{"kubeconfig", "add"}, append(gke, "--name", "prod", "--certificate-authority", u.Cloud.CAFile)...)...), 2, "only for EKS")
}

func TestAddWritesAnSSMBastion(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/" + clitest.Cluster})
	r := u.Run("kubeconfig", "add", "eks", "--name", clitest.Cluster, "--region", "eu-west-1", "--bastion", "ssm://"+instance, "--ssm-document", "ToCluster", "--dry-run")
	for _, want := range []string{"proxy-url: http://127.0.0.1:", "ssm://" + instance, "--ssm-document", "ToCluster"} {
		if r.Code != 0 || !strings.Contains(r.Stdout, want) {
			t.Errorf("want %q in %+v", want, r)
		}
	}
	u.WantCalls(fakecloud.SSMStartSession, 0)
}
