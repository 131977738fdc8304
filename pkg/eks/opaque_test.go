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

// credentialHelper prints dir/reply and counts its runs. It fails if two overlap.
func credentialHelper(dir string) error {
	busy := filepath.Join(dir, "busy")
	if err := os.Mkdir(busy, 0o700); err != nil {
		return err
	}
	defer os.Remove(busy)
	time.Sleep(10 * time.Millisecond)
	runs, _ := os.ReadFile(filepath.Join(dir, "runs"))
	reply, err := os.ReadFile(filepath.Join(dir, "reply"))
	_, _ = os.Stdout.Write(reply)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "runs"), append(runs, '.'), 0o600))
}

// helper returns the setting for a credential_process that prints reply.
func (w *world) helper(reply []byte) string {
	self, err := os.Executable()
	check(w.t, err)
	w.setenv("GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+w.home)
	path := w.write("my $helper/reply", string(reply)) // a shell would expand it
	return `credential_process = "` + self + `" credential-helper "` + filepath.Dir(path) + `"`
}

func (w *world) wantHelperRuns(want int) {
	w.t.Helper()
	if got := len(w.read(filepath.Join(w.home, "my $helper", "runs"))); got != want {
		w.t.Errorf("the helper ran %d times, want %d", got, want)
	}
}

func (w *world) session(name string) fakecloud.Credentials {
	return w.AddSession("arn:aws:iam::"+account+":user/"+name, time.Hour)
}

func TestHelperRunsTakeTurnsAndAreNotShared(t *testing.T) {
	w := newWorld(t)
	dev := w.session("dev")
	w.config("[default]", w.helper(dev.ProcessJSON())+" # it's a comment")
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0)}
	w.together(4, cfg, dev.ARN)
	w.wantHelperRuns(4)

	ops := w.session("ops")
	w.helper(ops.ProcessJSON())
	if tok := w.wantSigner(cfg, ops.ARN); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}
}

func TestCacheOpaqueReusesAHelpersResult(t *testing.T) {
	w := newWorld(t)
	dev := w.session("dev")
	w.config("[default]", w.helper(dev.ProcessJSON()))
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0), CacheOpaque: true}
	w.together(4, cfg, dev.ARN)
	rejected := w.wantSigner(cfg, dev.ARN)
	w.wantHelperRuns(1)

	unattended := cfg
	unattended.Helpers = nil
	_, err := w.source(unattended).Renew(t.Context(), rejected)
	check(t, err)
	_, err = w.source(cfg).Renew(t.Context(), rejected)
	check(t, err)
	w.wantHelperRuns(2)

	w.setenv("AWS_VAULT=other")
	if w.key(cfg) == rejected.Key {
		t.Error("a variable that may steer the helper is not in the key")
	}
}

func TestMFARoleOnAHelperIsKeyedOnItsCredentials(t *testing.T) {
	w := newWorld(t)
	admin := w.mfaProfile(w.helper(w.user("dev").ProcessJSON()))
	cfg := eks.Config{Helpers: &token.Helpers{}, Store: cache.NewMemory(0), MFA: w.mfa}
	w.wantSigner(cfg, admin)
	if tok := w.wantSigner(cfg, admin); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}
	w.wantPrompts(1)

	ops := w.user("ops")
	w.helper(ops.ProcessJSON())
	w.wantSigner(cfg, admin)
	w.wantPrompts(2)
	if got := w.Calls(fakecloud.AssumeRole)[1].Caller; got != ops.ARN {
		t.Errorf("assumed by %s", got)
	}
}

func TestHelperFailures(t *testing.T) {
	w := newWorld(t)
	w.SetInstance(roleARN("node"), "")
	dev, cfg := w.user("dev"), eks.Config{Helpers: &token.Helpers{}}
	whole := string(dev.ProcessJSON())
	for reply, phrase := range map[string]string{
		"Signing in...\n" + whole:                   "other than credentials",
		whole[:len(whole)-3]:                        "other than credentials",
		`{"Version":"` + dev.SecretAccessKey + `"}`: "other than credentials",
		`{"Version":2}`:                             "Version",
		`{"Version":1,"AccessKeyId":"a"}`:           "SecretAccessKey",
		`{"Version":1,"AccessKeyId":"a","SecretAccessKey":"b","Expiration":"` + dev.SecretAccessKey + `"}`: "Expiration",
	} {
		w.config("[default]", w.helper([]byte(reply)))
		w.wantFailure(cfg, token.ErrConfig, "config, line 2", phrase)
	}
	if err := w.failure(eks.Config{}, token.ErrConfig, "not allowed"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v does not wrap ErrUnsupported", err)
	}

	w.helper(w.AddSession(dev.ARN, -time.Hour).ProcessJSON())
	w.wantFailure(cfg, token.ErrLogin, "expired 60m ago")

	check(t, os.Remove(filepath.Join(w.home, "my $helper", "reply")))
	w.wantFailure(cfg, token.ErrLogin, "exit status 1")

	w.config("[default]", "credential_process = no-such-helper --password "+dev.SecretAccessKey)
	w.wantFailure(cfg, token.ErrConfig, "cannot run no-such-helper")
	w.wantCalls(fakecloud.Any, 0)
}

func TestContainerCredentials(t *testing.T) {
	w := newWorld(t)
	w.SetInstance(roleARN("node"), "")
	task, pod := w.AddContainer(roleARN("task")), w.AddContainer(roleARN("pod"))
	w.setenv(task.Env()...)
	if tok := w.wantSigner(eks.Config{}, task.ARN); !tok.Key.IsZero() {
		t.Error("an opaque identity has a key")
	}

	cfg := eks.Config{CacheOpaque: true, Store: cache.NewMemory(0)}
	for _, c := range []fakecloud.Container{pod, task} {
		w.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + w.write("token", c.AuthorizationToken+"\n"))
		w.wantSigner(cfg, c.ARN)
	}
	w.write("token", "unknown")
	w.wantFailure(cfg, token.ErrDenied, "container")
	w.Break(fakecloud.ContainerCredentials, fakecloud.Reply(http.StatusOK, "application/json", "null"))
	w.wantFailure(cfg, token.ErrUnreachable, "container")
	w.wantCalls(fakecloud.IMDSToken, 0)
}

func TestCredentialSource(t *testing.T) {
	w := newWorld(t)
	dev, task, node := w.user("dev"), w.AddContainer(roleARN("task")), w.SetInstance(roleARN("node"), "")
	role, cfg := w.role("admin"), eks.Config{Profile: "admin"}
	use := func(source string) {
		w.config("[profile admin]", "role_arn = "+role.ARN, "credential_source = "+source)
	}
	for _, source := range []string{"Environment", "EcsContainer"} {
		use(source)
		w.wantFailure(cfg, token.ErrLogin, source)
	}

	w.setenv(append(dev.Env(), task.Env()...)...)
	for source, caller := range map[string]string{"Environment": dev.ARN, "EcsContainer": task.ARN, "Ec2InstanceMetadata": node} {
		w.ResetCalls()
		use(source)
		w.wantSigner(cfg, role.SessionARN(profileSession))
		if got := w.Calls(fakecloud.AssumeRole)[0].Caller; got != caller {
			t.Errorf("%s: assumed by %s, want %s", source, got, caller)
		}
	}
}

func TestInstanceMetadata(t *testing.T) {
	w := newWorld(t)
	cfg := eks.Config{Store: cache.NewMemory(0)}
	w.wantFailure(cfg, token.ErrLogin, "no AWS credentials", "offers no role")
	for _, name := range []string{"node", "replacement"} {
		w.wantSigner(cfg, w.SetInstance(roleARN(name), ""))
	}

	w.Break(fakecloud.IMDSCredentials, fakecloud.Throttle().Times(1))
	w.wantSigner(cfg, w.SetInstance(roleARN("node"), ""))
	w.Break(fakecloud.IMDSCredentials, fakecloud.Reset()) // the role has been named, so it exists
	w.wantFailure(cfg, token.ErrUnreachable, "instance metadata")

	w.ResetCalls()
	w.setenv("AWS_EC2_METADATA_DISABLED=true")
	w.wantFailure(cfg, token.ErrLogin, "no AWS credentials", "disabled")
	w.wantCalls(fakecloud.Any, 0)
}

func TestSilentMetadataAddressIsAskedOnlyOnce(t *testing.T) {
	w := newWorld(t)
	w.setenv("AWS_METADATA_SERVICE_TIMEOUT=")
	w.config("[default]", "region = eu-west-1")
	w.Break(fakecloud.Any, fakecloud.Hang())
	err := w.failure(eks.Config{Timeout: time.Hour}, token.ErrLogin, `profile "default" holds none`, "does not answer")
	if w.Count(fakecloud.IMDSToken) > 1 || strings.Contains(err.Error(), "deadline") {
		t.Errorf("%d attempts: %v", w.Count(fakecloud.IMDSToken), err)
	}
}

func TestMetadataIsAskedAgainOnRequest(t *testing.T) {
	w := newWorld(t)
	node := w.SetInstance(roleARN("node"), "")
	w.Break(fakecloud.IMDSToken, fakecloud.Reset().Times(1))
	w.wantFailure(eks.Config{}, token.ErrLogin, "no AWS credentials")

	w.setenv("AWS_METADATA_SERVICE_NUM_ATTEMPTS=3")
	w.Break(fakecloud.IMDSToken, fakecloud.Reset().Times(1))
	w.wantSigner(eks.Config{}, node)
}

// The proxy is in the client, since the proxy variables never apply to loopback.
func TestMetadataAndContainerEndpointsBypassTheProxy(t *testing.T) {
	w := newWorld(t)
	cfg := eks.Config{HTTPClient: &http.Client{Transport: &http.Transport{
		Proxy: func(*http.Request) (*url.URL, error) { return nil, errors.New("went to the proxy") },
	}}}
	w.wantSigner(cfg, w.SetInstance(roleARN("node"), ""))
	task := w.AddContainer(roleARN("task"))
	w.setenv(task.Env()...)
	w.wantSigner(cfg, task.ARN)

	cfg.RoleARNs = []string{w.role("admin").ARN}
	w.wantFailure(cfg, token.ErrUnreachable, "assume role", "went to the proxy")
}
