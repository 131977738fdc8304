package connect_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// childConfig loads the connection's kubeconfig as a child process would.
func childConfig(t *testing.T, conn *connect.Conn) *rest.Config {
	t.Helper()
	path, err := conn.Kubeconfig()
	check.NoError(t, err)
	cfg, err := clientcmd.BuildConfigFromFlags("", path)
	check.NoError(t, err)
	return cfg
}

func TestChildOutlastsTheTokenOfACallbackIdentity(t *testing.T) {
	const oidcToken = "made-up-oidc-token"
	e := newTestEnv(t)
	role := e.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{oidcToken}})
	conn := e.open(eksARN, connect.Options{EKS: eks.Config{
		RoleARNs: []string{roleARN}, SessionName: "me", HTTPClient: e.Client(),
		Identity: eks.FromWebIdentity(func(context.Context) (string, error) { return oidcToken, nil }),
	}})
	child := childConfig(t, conn)

	e.wantUser(child, role.SessionARN("me"))
	e.Revoke(e.server.Accepted()[0])
	e.wantUser(child, role.SessionARN("me"))

	path, _ := conn.Kubeconfig()
	text := check.ReadFile(t, path)
	e.WantNoSecret(text)
	if strings.Contains(text, "k8s-aws-v1") || strings.Contains(text, "exec:") {
		t.Errorf("the kubeconfig has a token or a plugin:\n%s", text)
	}
}

func TestProxyServesOnlyItsOwnKubeconfig(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	conn, other := e.open(eksARN, connect.Options{}), e.open(eksARN, connect.Options{})
	for _, password := range []string{"", childConfig(t, other).BearerToken} {
		cfg := childConfig(t, conn)
		cfg.BearerToken = password
		if status, _, err := get(cfg); status != http.StatusUnauthorized {
			t.Errorf("got %d, %v", status, err)
		}
	}
	if got := len(e.server.Accepted()) + e.server.Rejected(); got != 0 {
		t.Errorf("%d requests reached the cluster", got)
	}
	path, _ := conn.Kubeconfig()
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig is %v, %v", info, err)
	}
}

func TestChildIsToldTheCauseAndTheRemedy(t *testing.T) {
	e := newTestEnv(t)
	conn := e.fromRESTConfig(e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod", "--profile", "missing"), connect.Options{})
	status, body, err := get(childConfig(t, conn))
	if status != http.StatusBadGateway || !strings.Contains(body, `"kind":"Status"`) || !strings.Contains(body, "missing") || !strings.Contains(body, "hint: ") {
		t.Errorf("got %d %s, %v", status, body, err)
	}
}

func TestChildKeepsTheImpersonation(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.server.Handle(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Impersonate-User")+" "+r.URL.Path)
	}))
	cfg := e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod")
	cfg.Host, cfg.Impersonate.UserName = cfg.Host+"/gateway", "reader"

	if _, body, err := get(childConfig(t, e.fromRESTConfig(cfg, connect.Options{}))); body != "reader /gateway/version" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestChildGetsNoMoreThanTheConnectionHas(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	cfg := e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod")
	cfg.Host, cfg.Impersonate.UserName = cfg.Host+"/gateway", "reader"
	child := childConfig(t, e.fromRESTConfig(cfg, connect.Options{}))
	transport, err := rest.TransportFor(child)
	check.NoError(t, err)

	for name, change := range map[string]func(*http.Request){
		"another user":     func(r *http.Request) { r.Header.Set("Impersonate-User", "admin") },
		"another group":    func(r *http.Request) { r.Header.Set("Impersonate-Group", "system:masters") },
		"parent directory": func(r *http.Request) { r.URL.Opaque = "/%2e%2e/other/version" },
		"no path":          func(r *http.Request) { r.URL.Opaque = "https:other" },
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, child.Host+"/version", nil)
		check.NoError(t, err)
		change(req)
		resp, err := transport.RoundTrip(req)
		check.NoError(t, err)
		check.NoError(t, resp.Body.Close())
		if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusBadRequest || len(e.server.Accepted()) > 0 {
			t.Errorf("%s: got %s, and %d requests reached the cluster", name, resp.Status, len(e.server.Accepted()))
		}
	}
}

func TestChildsWriteSurvivesARejectedToken(t *testing.T) {
	e := newTestEnv(t)
	user := e.addGoogleUser()
	child := childConfig(t, e.open(gkeName, connect.Options{}))
	e.wantUser(child, user)
	e.Revoke(e.server.Accepted()[0])
	e.server.Handle(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))

	client, err := rest.HTTPClientFor(child)
	check.NoError(t, err)
	resp, err := client.Post(child.Host+"/api", "text/plain", strings.NewReader("an object"))
	check.NoError(t, err)
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != "an object" {
		t.Errorf("got %s %q, %v", resp.Status, body, err)
	}
}

func TestCloseEndsStreamsAndLeavesNothing(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.server.Handle(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		stream, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer stream.Close()
		_, _ = io.WriteString(stream, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		_, _ = io.Copy(stream, buffered)
	}))
	conn := e.fromRESTConfig(e.restConfig("aws", "eks", "get-token", "--cluster-name", "prod"), connect.Options{})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	child := childConfig(t, conn)
	path, _ := conn.Kubeconfig()

	client, err := rest.HTTPClientFor(child)
	check.NoError(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, child.Host+"/exec", nil)
	check.NoError(t, err)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	resp, err := client.Do(req)
	check.NoError(t, err)
	defer resp.Body.Close()
	stream, ok := resp.Body.(io.ReadWriter)
	if !ok {
		t.Fatalf("the connection was not upgraded: %s", resp.Status)
	}
	_, err = io.WriteString(stream, "ping\n")
	check.NoError(t, err)
	replies := bufio.NewReader(stream)
	if got, err := replies.ReadString('\n'); got != "ping\n" {
		t.Fatalf("got %q, %v", got, err)
	}

	check.NoError(t, conn.Close())
	if _, err := replies.ReadByte(); err == nil {
		t.Error("the stream is still open")
	}
	if _, err := os.Stat(filepath.Dir(path)); !os.IsNotExist(err) {
		t.Errorf("the kubeconfig's directory was left behind: %v", err)
	}
	_, err = conn.Kubeconfig()
	e.WantError(err, token.ErrConfig, "closed")
}

func TestAStablePathServesOneRunAfterAnother(t *testing.T) {
	e := newTestEnv(t)
	path := e.Path("stable")
	var crashed string
	for name, user := range map[string]string{eksARN: e.addAWSUser(), gkeName: e.addGoogleUser()} {
		if crashed != "" {
			e.Write("stable", crashed)
		}
		conn := e.open(name, connect.Options{})
		check.NoError(t, conn.KubeconfigAt(path))
		e.WantError(conn.KubeconfigAt(e.Path("second")), token.ErrConfig, "has one already")
		e.WantError(e.open(eksARN, connect.Options{}).KubeconfigAt(path), token.ErrConfig, "the path is free")
		child, err := clientcmd.BuildConfigFromFlags("", path)
		check.NoError(t, err)
		e.wantUser(child, user)
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("the kubeconfig is %v, %v", info, err)
		}

		crashed = check.ReadFile(t, path)
		check.NoError(t, conn.Close())
		if _, err := os.Stat(path); !os.IsNotExist(err) {
			t.Errorf("after Close: %v", err)
		}
	}

	const own = "clusters: [{name: prod, cluster: {server: 'https://127.0.0.1:1'}}]\nusers: [{name: dev}]\n"
	conn := e.open(eksARN, connect.Options{})
	e.WantError(conn.KubeconfigAt(e.Write("own", own)), token.ErrConfig)
	e.WantError(conn.KubeconfigAt(""), token.ErrConfig)
	check.NoError(t, conn.Close())
	if check.ReadFile(t, e.Path("own")) != own {
		t.Error("the user's own kubeconfig changed")
	}
}

// After a change of VPN, a connection stays open and carries nothing.
func TestCloseRemovesOnlyItsOwnFileAfterAChangeOfDirectory(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	other := e.Write("project/kubeconfig", "the user's own")
	t.Chdir(e.Home)
	conn := e.open(eksARN, connect.Options{})
	check.NoError(t, conn.KubeconfigAt("kubeconfig"))
	t.Chdir(filepath.Dir(other))
	check.NoError(t, conn.Close())
	check.ReadFile(t, other)
	if _, err := os.Stat(e.Path("kubeconfig")); !os.IsNotExist(err) {
		t.Errorf("after Close: %v", err)
	}
}

func TestChildNoticesADeadConnection(t *testing.T) {
	e := newTestEnv(t)
	t.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "1")
	t.Setenv("HTTP2_PING_TIMEOUT_SECONDS", "5")
	var dead atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		dead.Store(true)
		<-t.Context().Done()
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	child := childConfig(t, e.fromRESTConfig(&rest.Config{
		Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return lossyConn{conn, &dead}, err
		},
	}, connect.Options{}))

	child.Timeout = time.Minute
	if status, body, err := get(child); status != http.StatusBadGateway || !strings.Contains(body, "connection lost") {
		t.Errorf("got %d %s %v", status, body, err)
	}
}

type lossyConn struct {
	net.Conn
	dead *atomic.Bool
}

func (c lossyConn) Write(data []byte) (int, error) {
	if c.dead.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
