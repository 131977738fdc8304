package eks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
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

// A world is a fake cloud, and a home and an environment that lead only to it.
type world struct {
	*fakecloud.Cloud
	t       *testing.T
	home    string
	env     []string
	log     syncBuffer
	prompts atomic.Int32
}

// newWorld also checks, when the test ends, that no secret was logged.
func newWorld(t *testing.T) *world {
	t.Helper()
	cloud, err := fakecloud.Start()
	check(t, err)
	w := &world{Cloud: cloud, t: t, home: t.TempDir()}
	w.env = append(cloud.Env(), "HOME="+w.home, "USERPROFILE="+w.home, "BOTO_CONFIG="+filepath.Join(w.home, ".boto"),
		"AWS_METADATA_SERVICE_TIMEOUT=60")
	t.Cleanup(func() {
		w.wantNoSecret(w.log.String())
		cloud.Close()
	})
	return w
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) setenv(entries ...string) { w.env = append(w.env, entries...) }

func (w *world) write(name, text string) string {
	w.t.Helper()
	path := filepath.Join(w.home, name)
	check(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(w.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *world) config(lines ...string) { w.write(".aws/config", strings.Join(lines, "\n")+"\n") }

func (w *world) credentials(lines ...string) {
	w.write(".aws/credentials", strings.Join(lines, "\n")+"\n")
}

func (w *world) user(name string) fakecloud.Credentials {
	return w.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func roleARN(name string) string { return "arn:aws:iam::" + account + ":role/" + name }

// role adds a role that the whole account may assume.
func (w *world) role(name string, options ...func(*fakecloud.Role)) fakecloud.Role {
	role := fakecloud.Role{ARN: roleARN(name), Trust: []string{"arn:aws:iam::" + account + ":root"}}
	for _, option := range options {
		option(&role)
	}
	return w.AddRole(role)
}

func withMFA(r *fakecloud.Role) { r.MFASerial, r.MFACode = mfaSerial, mfaCode }

func (w *world) mfa(_ context.Context, serial string) (string, error) {
	w.prompts.Add(1)
	if serial != mfaSerial {
		return "", fmt.Errorf("asked for device %q", serial)
	}
	return mfaCode, nil
}

// complete fills in the world's environment, and the cluster "prod".
func (w *world) complete(cfg eks.Config) eks.Config {
	if cfg.Cluster == "" {
		cfg.Cluster = "prod"
	}
	cfg.Env = w.env
	cfg.Logger = slog.New(slog.NewTextHandler(&w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return cfg
}

func (w *world) source(cfg eks.Config) *eks.Source {
	w.t.Helper()
	src, err := eks.New(w.complete(cfg))
	check(w.t, err)
	return src
}

func (w *world) key(cfg eks.Config) token.Key {
	w.t.Helper()
	key, err := w.source(cfg).Key()
	check(w.t, err)
	return key
}

// wantSigner mints with a new source, and has the cloud say who signed.
func (w *world) wantSigner(cfg eks.Config, want string) token.Token {
	w.t.Helper()
	src := w.source(cfg)
	tok, err := src.Token(w.t.Context())
	check(w.t, err)
	if got := w.verify(tok, w.complete(cfg).Cluster).Name; got != want {
		w.t.Errorf("signed by %s, want %s", got, want)
	}
	if key, err := src.Key(); err != nil || key != tok.Key {
		w.t.Errorf("Key() = %v, %v; the token has %v", key, err, tok.Key)
	}
	w.wantNoSecret(tok.Subject)
	return tok
}

func (w *world) verify(tok token.Token, cluster string) fakecloud.Identity {
	w.t.Helper()
	identity, err := w.VerifyEKS(tok.Value, cluster)
	check(w.t, err)
	return identity
}

func (w *world) wantFailure(cfg eks.Config, kind token.Kind, phrases ...string) {
	w.t.Helper()
	_ = w.failure(cfg, kind, phrases...)
}

// failure is wantFailure for a test that has more to check.
func (w *world) failure(cfg eks.Config, kind token.Kind, phrases ...string) error {
	w.t.Helper()
	_, err := w.source(cfg).Token(w.t.Context())
	w.wantError(err, kind, phrases...)
	return err
}

// wantError looks for the phrases in the cause and the remedy.
func (w *world) wantError(err error, kind token.Kind, phrases ...string) {
	w.t.Helper()
	outermost, ok := errors.AsType[*token.Error](err)
	if !ok || outermost.Kind != kind {
		w.t.Fatalf("got %#v (%[1]v), want an error of kind %q", err, kind)
	}
	text := err.Error() + " | " + token.Remedy(err)
	if token.Remedy(err) == "" || strings.Contains(text, "\n") {
		w.t.Errorf("want one line of cause and one of remedy, got %q", text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			w.t.Errorf("%q lacks %q", text, phrase)
		}
	}
	w.wantNoSecret(text)
}

func (w *world) wantNoSecret(text string) {
	w.t.Helper()
	for _, secret := range w.Secrets() {
		if strings.Contains(text, secret) {
			w.t.Errorf("a secret shows in %q", text)
		}
	}
}

func (w *world) wantCalls(op fakecloud.Op, want int) {
	w.t.Helper()
	if got := w.Count(op); got != want {
		w.t.Errorf("%d calls of %q, want %d", got, op, want)
	}
}

func (w *world) wantPrompts(want int32) {
	w.t.Helper()
	if got := w.prompts.Load(); got != want {
		w.t.Errorf("%d MFA prompts, want %d", got, want)
	}
}

// together mints with n new sources at once.
func (w *world) together(n int, cfg eks.Config, want string) {
	w.t.Helper()
	var wg sync.WaitGroup
	for i := range n {
		cfg.Cluster = fmt.Sprint("cluster-", i)
		src, cluster := w.source(cfg), cfg.Cluster
		wg.Go(func() {
			tok, err := src.Token(w.t.Context())
			if err != nil {
				w.t.Error(err)
			} else if who, err := w.VerifyEKS(tok.Value, cluster); err != nil || who.Name != want {
				w.t.Errorf("signed by %q (%v), want %s", who.Name, err, want)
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
