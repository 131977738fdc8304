package tunnel_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // portforward.New takes this package's Dialer
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/kubelet"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const podPath = "/api/v1/namespaces/" + kubelet.Namespace + "/pods/" + kubelet.Pod

func TestExecAndPortForward(t *testing.T) {
	s := newTestEnv(t)
	kubelet.Start(t, s.cluster.Admin())

	for protocol, websocket := range map[string]bool{"websocket": true, "SPDY": false} {
		t.Run("plugin over "+protocol, func(t *testing.T) {
			u := s.newUser(t, "eks", sshlab.Options{})
			u.Setenv(fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", websocket), fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", websocket))

			large := strings.Repeat("more than an SSH window holds\n", 100_000)
			cat := u.Command("kubectl", "exec", "-i", kubelet.Pod, "--", "cat")
			cat.Stdin = strings.NewReader(large)
			if got, err := cat.Output(); err != nil || string(got) != large {
				t.Errorf("cat printed %d of %d bytes, %v", len(got), len(large), err)
			}

			port := lab.FreePort()
			forward := lab.StartDaemon(t, u.Command("kubectl", "port-forward", kubelet.Pod, fmt.Sprint(port, ":", kubelet.EchoPort)))
			forward.WaitUntil(t, func() bool { return strings.Contains(forward.Log(), "Forwarding from") })
			wantEcho(t, port)
			u.wantConnections(1)
		})

		t.Run("library over "+protocol, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), lab.Timeout)
			defer cancel()
			b := sshlab.Start(t, sshlab.Options{})
			cfg := s.libraryConfig(t, b)
			execCat(ctx, t, cfg, websocket)
			forwardEcho(ctx, t, cfg, websocket)
			if n := b.Connections(); n != 1 {
				t.Errorf("%d SSH connections, want 1", n)
			}

			b.Stop()
			b.Resume()
			execCat(ctx, t, cfg, websocket)
		})
	}

	t.Run("library deletes first, through a slow bastion", func(t *testing.T) {
		manifest := []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "to-delete"}}`)
		check.NoError(t, restClient(t, s.cluster.Admin()).Post().AbsPath(configMaps).Body(manifest).Do(t.Context()).Error())
		cfg := s.libraryConfig(t, sshlab.Start(t, sshlab.Options{Delay: 3 * time.Second}))
		check.NoError(t, restClient(t, cfg).Delete().AbsPath(configMaps, "to-delete").Do(t.Context()).Error())
	})
}

// libraryConfig reads no file but the test's own key.
func (s testEnv) libraryConfig(t *testing.T, b *sshlab.Bastion) *rest.Config {
	dev := s.Cloud.AddGoogleUser("library@example.com")
	dev.TokenURI = ""
	s.cluster.Map(dev.Email, lab.Admins)
	src, err := gke.New(gke.Config{Identity: gke.FromJSON(dev.JSON()), HTTPClient: s.Cloud.Client()})
	check.NoError(t, err)
	pem, err := os.ReadFile(b.KeyFile)
	check.NoError(t, err)
	key, err := ssh.ParsePrivateKey(pem)
	check.NoError(t, err)

	dialer, err := bastion.New(bastion.Config{
		Bastion: bastion.Host{Addr: b.Address, User: b.User, Signers: []ssh.Signer{key}, HostKey: b.HostKey},
		Timeout: lab.Timeout,
	})
	check.NoError(t, err)
	t.Cleanup(func() { _ = dialer.Close() })
	cfg := restconfig.New(token.Cluster{Server: s.cluster.PrivateServer, CAData: s.cluster.CAData}, src)
	proxy, err := dialer.Proxy(cfg.Host)
	check.NoError(t, err)
	cfg.Proxy = http.ProxyURL(proxy.URL())
	return cfg
}

func execCat(ctx context.Context, t *testing.T, cfg *rest.Config, websocket bool) {
	target := restClient(t, cfg).Post().AbsPath(podPath, "exec").Param("command", "cat").Param("stdin", "true").Param("stdout", "true").URL()
	executor, err := remotecommand.NewSPDYExecutor(cfg, http.MethodPost, target)
	if websocket {
		executor, err = remotecommand.NewWebSocketExecutor(cfg, http.MethodGet, target.String())
	}
	check.NoError(t, err)
	var stdout strings.Builder
	check.NoError(t, executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: strings.NewReader("hello"), Stdout: &stdout}))
	if stdout.String() != "hello" {
		t.Errorf("cat printed %q", &stdout)
	}
}

func forwardEcho(ctx context.Context, t *testing.T, cfg *rest.Config, websocket bool) {
	newDialer := spdyDialer
	if websocket {
		newDialer = portforward.NewSPDYOverWebsocketDialer
	}
	dialer, err := newDialer(restClient(t, cfg).Post().AbsPath(podPath, "portforward").URL(), cfg)
	check.NoError(t, err)
	port, ready, ended := lab.FreePort(), make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"}, []string{fmt.Sprint(port, ":", kubelet.EchoPort)},
		ctx.Done(), ready, io.Discard, io.Discard)
	check.NoError(t, err)
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
		wantEcho(t, port)
	case err := <-ended:
		t.Fatalf("port-forward ended: %v", err)
	}
}

func spdyDialer(target *url.URL, cfg *rest.Config) (httpstream.Dialer, error) {
	transport, upgrader, err := spdy.RoundTripperFor(cfg)
	return spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target), err
}

func wantEcho(t *testing.T, port int) {
	t.Helper()
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	check.NoError(t, err)
	defer conn.Close()
	check.NoError(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
	sshtest.MustEcho(t, conn)
}
