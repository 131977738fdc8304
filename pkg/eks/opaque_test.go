package eks_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The test binary doubles as a credential_process.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "credential-helper" {
		if err := credentialHelper(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// credentialHelper prints dir/reply and counts its runs.
func credentialHelper(dir string) error {
	runs, err := os.OpenFile(filepath.Join(dir, "runs"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer runs.Close()
	reply, readErr := os.ReadFile(filepath.Join(dir, "reply"))
	_, _ = os.Stdout.Write(reply)
	_, err = runs.WriteString(".")
	return errors.Join(readErr, err)
}

// helper returns the setting for a credential_process that prints reply.
func (e *testEnv) helper(reply []byte) string {
	self, err := os.Executable()
	check.NoError(e.T, err)
	e.Setenv("GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+e.Home)
	path := e.Write("my $helper/reply", string(reply)) // a shell would expand it
	return `credential_process = "` + self + `" credential-helper "` + filepath.Dir(path) + `"`
}

func (e *testEnv) wantHelperRuns(want int) {
	e.T.Helper()
	if got := len(e.read(filepath.Join(e.Home, "my $helper", "runs"))); got != want {
		e.T.Errorf("the helper ran %d times, want %d", got, want)
	}
}

func (e *testEnv) session(name string) fakecloud.Credentials {
	return e.AddSession("arn:aws:iam::"+account+":user/"+name, time.Hour)
}

func TestHelperRunsAreNotShared(t *testing.T) {
	e := newTestEnv(t)
	dev := e.session("dev")
	e.config("[default]", e.helper(dev.ProcessJSON())+" # it's a comment")
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0)}
	e.mintInParallel(4, cfg, dev.ARN)
	e.wantHelperRuns(4)

	ops := e.session("ops")
	e.helper(ops.ProcessJSON())
	if tok := e.wantSigner(cfg, ops.ARN); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}
}

func TestCacheOpaqueReusesAHelpersResult(t *testing.T) {
	e := newTestEnv(t)
	dev := e.session("dev")
	e.config("[default]", e.helper(dev.ProcessJSON()))
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0), CacheOpaque: true}
	e.mintInParallel(4, cfg, dev.ARN)
	rejected := e.wantSigner(cfg, dev.ARN)
	e.wantHelperRuns(1)

	unattended := cfg
	unattended.Helpers = nil
	_, err := e.source(unattended).Renew(t.Context(), rejected)
	check.NoError(t, err)
	_, err = e.source(cfg).Renew(t.Context(), rejected)
	check.NoError(t, err)
	e.wantHelperRuns(2)

	e.Setenv("AWS_VAULT=other")
	if e.key(cfg) == rejected.Key {
		t.Error("a variable that may steer the helper is not in the key")
	}
}

func TestMFARoleOnAHelperIsKeyedOnItsCredentials(t *testing.T) {
	e := newTestEnv(t)
	admin := e.mfaProfile(e.helper(e.user("dev").ProcessJSON()))
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0), MFA: e.mfa}
	e.wantSigner(cfg, admin)
	if tok := e.wantSigner(cfg, admin); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}
	e.wantPrompts(1)

	ops := e.user("ops")
	e.helper(ops.ProcessJSON())
	e.wantSigner(cfg, admin)
	e.wantPrompts(2)
	if got := e.Calls(fakecloud.AssumeRole)[1].Caller; got != ops.ARN {
		t.Errorf("assumed by %s", got)
	}
}

func TestHelperFailures(t *testing.T) {
	e := newTestEnv(t)
	e.SetInstance(roleARN("node"), "")
	dev, cfg := e.user("dev"), eks.Config{Helpers: &token.Helpers{}}
	whole := string(dev.ProcessJSON())
	for reply, phrase := range map[string]string{
		"Signing in...\n" + whole:                   "other than credentials",
		whole[:len(whole)-3]:                        "other than credentials",
		`{"Version":"` + dev.SecretAccessKey + `"}`: "other than credentials",
		`{"Version":2}`:                             "Version",
		`{"Version":1,"AccessKeyId":"a"}`:           "SecretAccessKey",
	} {
		e.config("[default]", e.helper([]byte(reply)))
		e.wantFailure(cfg, token.ErrConfig, "config, line 2", phrase)
	}
	if err := e.failure(eks.Config{}, token.ErrConfig, "not allowed"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v does not wrap ErrUnsupported", err)
	}

	e.helper(e.AddSession(dev.ARN, -time.Hour).ProcessJSON())
	e.wantFailure(cfg, token.ErrLogin, "expired 60m ago")

	check.NoError(t, os.Remove(filepath.Join(e.Home, "my $helper", "reply")))
	e.wantFailure(cfg, token.ErrLogin, "exit status 1")

	e.config("[default]", "credential_process = no-such-helper --password "+dev.SecretAccessKey)
	e.wantFailure(cfg, token.ErrConfig, "cannot run no-such-helper")
	e.WantCalls(fakecloud.Any, 0)
}

func TestContainerCredentials(t *testing.T) {
	e := newTestEnv(t)
	e.SetInstance(roleARN("node"), "")
	task, pod := e.AddContainer(roleARN("task")), e.AddContainer(roleARN("pod"))
	e.Setenv(task.Env()...)
	if tok := e.wantSigner(eks.Config{}, task.ARN); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}

	cfg := eks.Config{CacheOpaque: true, Store: cache.NewMemory(0)}
	for _, c := range []fakecloud.Container{pod, task} {
		e.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + e.Write("token", c.AuthorizationToken+"\n"))
		e.wantSigner(cfg, c.ARN)
	}
	e.Write("token", "unknown")
	e.wantFailure(cfg, token.ErrDenied, "container")
	e.Break(fakecloud.ContainerCredentials, fakecloud.Reply(http.StatusOK, "application/json", "null"))
	e.wantFailure(cfg, token.ErrUnreachable, "container")
	e.WantCalls(fakecloud.IMDSToken, 0)
}

func TestCredentialSource(t *testing.T) {
	e := newTestEnv(t)
	dev, task, node := e.user("dev"), e.AddContainer(roleARN("task")), e.SetInstance(roleARN("node"), "")
	role, cfg := e.role("admin"), eks.Config{Profile: "admin"}
	use := func(source string) {
		e.config("[profile admin]", "role_arn = "+role.ARN, "credential_source = "+source)
	}
	for _, source := range []string{"Environment", "EcsContainer"} {
		use(source)
		e.wantFailure(cfg, token.ErrLogin, source)
	}

	e.Setenv(append(dev.Env(), task.Env()...)...)
	for source, caller := range map[string]string{"Environment": dev.ARN, "EcsContainer": task.ARN, "Ec2InstanceMetadata": node} {
		e.ResetCalls()
		use(source)
		e.wantSigner(cfg, role.SessionARN(profileSession))
		if got := e.Calls(fakecloud.AssumeRole)[0].Caller; got != caller {
			t.Errorf("%s: assumed by %s, want %s", source, got, caller)
		}
	}
}

func TestInstanceMetadata(t *testing.T) {
	e := newTestEnv(t)
	cfg := eks.Config{Store: cache.NewMemory(0)}
	e.wantFailure(cfg, token.ErrLogin, "no AWS credentials", "offers no role")
	for _, name := range []string{"node", "replacement"} {
		e.wantSigner(cfg, e.SetInstance(roleARN(name), ""))
	}

	e.Break(fakecloud.IMDSCredentials, fakecloud.Throttle().Times(1))
	e.wantSigner(cfg, e.SetInstance(roleARN("node"), ""))
	e.Break(fakecloud.IMDSCredentials, fakecloud.Reset()) // the role has been named, so it exists
	e.wantFailure(cfg, token.ErrUnreachable, "instance metadata")

	e.ResetCalls()
	e.Setenv("AWS_EC2_METADATA_DISABLED=true")
	e.wantFailure(cfg, token.ErrLogin, "no AWS credentials", "disabled")
	e.WantCalls(fakecloud.Any, 0)
}

func TestUnresponsiveMetadataIsNotRetried(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv("AWS_METADATA_SERVICE_TIMEOUT=")
	e.config("[default]", "region = eu-west-1")
	e.Break(fakecloud.Any, fakecloud.Hang())
	err := e.failure(eks.Config{Timeout: time.Hour}, token.ErrLogin, `profile "default" holds none`, "does not answer")
	if e.Count(fakecloud.IMDSToken) > 1 || strings.Contains(err.Error(), "deadline") {
		t.Errorf("%d attempts: %v", e.Count(fakecloud.IMDSToken), err)
	}
}

func TestMetadataIsRetriedIfConfigured(t *testing.T) {
	e := newTestEnv(t)
	node := e.SetInstance(roleARN("node"), "")
	e.Break(fakecloud.IMDSToken, fakecloud.Reset().Times(2))
	e.wantFailure(eks.Config{}, token.ErrLogin, "no AWS credentials")

	e.Setenv("AWS_METADATA_SERVICE_NUM_ATTEMPTS=3")
	e.Break(fakecloud.IMDSToken, fakecloud.Reset().Times(2))
	e.wantSigner(eks.Config{}, node)
}

// The proxy is in the client, since the proxy variables never apply to loopback.
func TestMetadataAndContainerEndpointsBypassTheProxy(t *testing.T) {
	e := newTestEnv(t)
	cfg := eks.Config{HTTPClient: &http.Client{Transport: &http.Transport{
		Proxy: func(*http.Request) (*url.URL, error) { return nil, errors.New("went to the proxy") },
	}}}
	e.wantSigner(cfg, e.SetInstance(roleARN("node"), ""))
	task := e.AddContainer(roleARN("task"))
	e.Setenv(task.Env()...)
	e.wantSigner(cfg, task.ARN)

	cfg.RoleARNs = []string{e.role("admin").ARN}
	e.wantFailure(cfg, token.ErrUnreachable, "assume role", "went to the proxy")
}
