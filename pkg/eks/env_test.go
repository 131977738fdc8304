package eks_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	account   = "111122223333"
	mfaSerial = "arn:aws:iam::" + account + ":mfa/dev"
	mfaCode   = "492817"

	// The session names of a profile's role, and of one in RoleARNs.
	profileSession = "kube-cloud-auth"
	optionSession  = "EKSGetTokenAuth"
)

// A testEnv is a sandbox that also records the source's log and its MFA prompts.
type testEnv struct {
	*testenv.Sandbox
	log     syncBuffer
	prompts atomic.Int32
}

// newTestEnv also checks, when the test ends, that no secret was logged.
func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	e := &testEnv{Sandbox: testenv.New(t)}
	e.Setenv("BOTO_CONFIG="+e.Path(".boto"), "AWS_METADATA_SERVICE_TIMEOUT=60")
	t.Cleanup(func() { e.WantNoSecret(e.log.String()) })
	return e
}

func (e *testEnv) config(lines ...string) { e.Write(".aws/config", strings.Join(lines, "\n")+"\n") }

func (e *testEnv) credentials(lines ...string) {
	e.Write(".aws/credentials", strings.Join(lines, "\n")+"\n")
}

func (e *testEnv) user(name string) fakecloud.Credentials {
	return e.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func roleARN(name string) string { return "arn:aws:iam::" + account + ":role/" + name }

// role adds a role that the whole account may assume.
func (e *testEnv) role(name string, options ...func(*fakecloud.Role)) fakecloud.Role {
	role := fakecloud.Role{ARN: roleARN(name), Trust: []string{"arn:aws:iam::" + account + ":root"}}
	for _, option := range options {
		option(&role)
	}
	return e.AddRole(role)
}

func withMFA(r *fakecloud.Role) { r.MFASerial, r.MFACode = mfaSerial, mfaCode }

func (e *testEnv) mfa(_ context.Context, serial string) (string, error) {
	e.prompts.Add(1)
	if serial != mfaSerial {
		return "", fmt.Errorf("asked for device %q", serial)
	}
	return mfaCode, nil
}

// withDefaults fills in the test's environment, and the cluster "prod".
func (e *testEnv) withDefaults(cfg eks.Config) eks.Config {
	if cfg.Cluster == "" {
		cfg.Cluster = "prod"
	}
	cfg.Env = e.Env.With(cfg.Env...)
	cfg.Logger = slog.New(slog.NewTextHandler(&e.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return cfg
}

func (e *testEnv) source(cfg eks.Config) *eks.Source {
	e.T.Helper()
	src, err := eks.New(e.withDefaults(cfg))
	check.NoError(e.T, err)
	return src
}

func (e *testEnv) key(cfg eks.Config) token.Key {
	e.T.Helper()
	key, err := e.source(cfg).Key()
	check.NoError(e.T, err)
	return key
}

// wantSigner mints with a new source, and has the cloud say who signed.
func (e *testEnv) wantSigner(cfg eks.Config, want string) token.Token {
	e.T.Helper()
	src := e.source(cfg)
	tok, err := src.Token(e.T.Context())
	check.NoError(e.T, err)
	if got := e.verify(tok, e.withDefaults(cfg).Cluster).Name; got != want {
		e.T.Errorf("signed by %s, want %s", got, want)
	}
	if key, err := src.Key(); err != nil || key != tok.Key {
		e.T.Errorf("Key() = %v, %v; the token has %v", key, err, tok.Key)
	}
	e.WantNoSecret(tok.Subject)
	return tok
}

func (e *testEnv) verify(tok token.Token, cluster string) fakecloud.Identity {
	e.T.Helper()
	identity, err := e.VerifyEKS(tok.Value, cluster)
	check.NoError(e.T, err)
	return identity
}

func (e *testEnv) wantFailure(cfg eks.Config, kind token.Kind, phrases ...string) {
	e.T.Helper()
	_ = e.failure(cfg, kind, phrases...)
}

// failure is wantFailure for a test that has more to check.
func (e *testEnv) failure(cfg eks.Config, kind token.Kind, phrases ...string) error {
	e.T.Helper()
	_, err := e.source(cfg).Token(e.T.Context())
	e.WantError(err, kind, phrases...)
	return err
}

func (e *testEnv) wantPrompts(want int32) {
	e.T.Helper()
	if got := e.prompts.Load(); got != want {
		e.T.Errorf("%d MFA prompts, want %d", got, want)
	}
}

// mintInParallel mints with n new sources at once.
func (e *testEnv) mintInParallel(n int, cfg eks.Config, want string) {
	e.T.Helper()
	var wg sync.WaitGroup
	for i := range n {
		cfg.Cluster = fmt.Sprint("cluster-", i)
		src, cluster := e.source(cfg), cfg.Cluster
		wg.Go(func() {
			tok, err := src.Token(e.T.Context())
			if err != nil {
				e.T.Error(err)
			} else if who, err := e.VerifyEKS(tok.Value, cluster); err != nil || who.Name != want {
				e.T.Errorf("signed by %q (%v), want %s", who.Name, err, want)
			}
		})
	}
	wg.Wait()
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// snapshot returns what the commands see of a configuration.
func (e *testEnv) snapshot(cfg eks.Config) *creds.Snapshot {
	e.T.Helper()
	cfg = e.withDefaults(cfg)
	src, err := creds.New(awsconfig.Config(cfg))
	check.NoError(e.T, err)
	snapshot, err := src.Snapshot(nil)
	check.NoError(e.T, err)
	return snapshot
}
