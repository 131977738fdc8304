// Package library_test embeds the library, directly and through the example
// programs, and runs it against real API servers.
package library_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // portforward.New takes this package's Dialer
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/kubelet"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	podPath = "/api/v1/namespaces/" + kubelet.Namespace + "/pods/" + kubelet.Pod
	message = "there and back\n"
)

var requests = map[string]func(context.Context, *testing.T, *rest.Config){
	"create":                      createConfigMap,
	"watch":                       watchPods,
	"logs":                        readLog,
	"exec over websocket":         execWith(websocketExecutor),
	"exec over SPDY":              execWith(spdyExecutor),
	"port-forward over websocket": forwardWith(portforward.NewSPDYOverWebsocketDialer),
	"port-forward over SPDY":      forwardWith(spdyDialer),
}

func TestEveryKindOfRequestRecoversFromARevokedToken(t *testing.T) {
	l := lab.New(t)
	cluster := startClusterInBothClouds(t, l)
	kubelet.Start(t, cluster.Admin())

	clouds := map[string]func(*testing.T) (token.Cluster, token.Source){
		"EKS": func(t *testing.T) (token.Cluster, token.Source) { return signInToEKS(t, l, cluster) },
		"GKE": func(t *testing.T) (token.Cluster, token.Source) { return signInToGKE(t, l, cluster) },
	}
	for cloud, signIn := range clouds {
		for name, request := range requests {
			t.Run(cloud+"/"+name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), lab.Timeout)
				defer cancel()
				found, src := signIn(t)
				tokens := cache.New(src, cache.Options{})
				first, err := tokens.Token(ctx)
				check.NoError(t, err)
				cluster.Revoke(first.Value)
				before := len(cluster.Reviews())

				request(ctx, t, restconfig.New(found, tokens))

				reviews := cluster.Reviews()[before:]
				if len(reviews) != 2 || reviews[0].Token != first.Value || reviews[0].Err == nil || reviews[1].Err != nil {
					t.Errorf("want one rejection of the revoked token and one success, got %+v", reviews)
				}
			})
		}
	}
}

func TestConnectAgainstARealServer(t *testing.T) {
	l := lab.New(t)
	cluster := startClusterInBothClouds(t, l)
	kubelet.Start(t, cluster.Admin())
	dev := l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")
	cluster.Map(dev.ARN, lab.Admins)
	conn, err := connect.Open(t.Context(), eksARN, connect.Options{EKS: eks.Config{Env: append(l.Cloud.Env(), dev.Env()...)}})
	check.NoError(t, err)
	defer conn.Close()

	for name, request := range requests {
		t.Run("a child's kubeconfig/"+name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), lab.Timeout)
			defer cancel()
			path, err := conn.Kubeconfig()
			check.NoError(t, err)
			cfg, err := clientcmd.BuildConfigFromFlags("", path)
			check.NoError(t, err)
			request(ctx, t, cfg)
		})
	}

	t.Run("a replaced WrapTransport is not anonymous", func(t *testing.T) {
		check.NoError(t, restClient(t, rest.AnonymousClientConfig(conn.Config)).Get().AbsPath("/version").Do(t.Context()).Error())

		cfg := rest.CopyConfig(conn.Config)
		cfg.WrapTransport = func(next http.RoundTripper) http.RoundTripper { return next }
		err := restClient(t, cfg).Get().AbsPath("/version").Do(t.Context()).Error()
		if !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), "WrapTransport") {
			t.Errorf("got %v", err)
		}
	})
}

func signInToEKS(t *testing.T, l *lab.Lab, cluster *lab.Cluster) (token.Cluster, token.Source) {
	const oidcToken = "made-up-oidc-token"
	role := l.Cloud.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{oidcToken}})
	cluster.Map(role.ARN, lab.Admins)
	src, err := eks.New(eks.Config{
		Cluster:    eksARN,
		RoleARNs:   []string{role.ARN},
		Identity:   eks.FromWebIdentity(func(context.Context) (string, error) { return oidcToken, nil }),
		HTTPClient: l.Cloud.Client(),
	})
	check.NoError(t, err)
	found, err := src.Cluster(t.Context())
	check.NoError(t, err)
	return found, src
}

func signInToGKE(t *testing.T, l *lab.Lab, cluster *lab.Cluster) (token.Cluster, token.Source) {
	user := l.Cloud.AddGoogleUser("dev@example.com")
	user.TokenURI = ""
	cluster.Map(user.Email, lab.Admins)
	src, err := gke.New(gke.Config{Identity: gke.FromJSON(user.JSON()), HTTPClient: l.Cloud.Client()})
	check.NoError(t, err)
	found, err := src.Cluster(t.Context(), gkeName, gke.EndpointAuto)
	check.NoError(t, err)
	return found, src
}

func createConfigMap(ctx context.Context, t *testing.T, cfg *rest.Config) {
	const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "sent-twice-"}}`
	created, err := restClient(t, cfg).Post().AbsPath(configMapsPath).Body([]byte(manifest)).DoRaw(ctx)
	check.NoError(t, err)
	if !strings.Contains(string(created), `"name":"sent-twice-`) {
		t.Errorf("created %s", created)
	}
}

func watchPods(ctx context.Context, t *testing.T, cfg *rest.Config) {
	client, err := dynamic.NewForConfig(cfg)
	check.NoError(t, err)
	watcher, err := client.Resource(core("pods")).Namespace(kubelet.Namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	check.NoError(t, err)
	defer watcher.Stop()
	event := <-watcher.ResultChan()
	if pod, ok := event.Object.(metav1.Object); !ok || pod.GetName() != kubelet.Pod {
		t.Errorf("the first event is %v", event)
	}
}

func readLog(ctx context.Context, t *testing.T, cfg *rest.Config) {
	stream, err := restClient(t, cfg).Get().AbsPath(podPath, "log").Stream(ctx)
	check.NoError(t, err)
	defer stream.Close()
	if got, err := io.ReadAll(stream); err != nil || string(got) != kubelet.Log {
		t.Errorf("the log is %q, %v", got, err)
	}
}

func websocketExecutor(target *url.URL, cfg *rest.Config) (remotecommand.Executor, error) {
	return remotecommand.NewWebSocketExecutor(cfg, http.MethodGet, target.String())
}

func spdyExecutor(target *url.URL, cfg *rest.Config) (remotecommand.Executor, error) {
	return remotecommand.NewSPDYExecutor(cfg, http.MethodPost, target)
}

func execWith(newExecutor func(*url.URL, *rest.Config) (remotecommand.Executor, error)) func(context.Context, *testing.T, *rest.Config) {
	return func(ctx context.Context, t *testing.T, cfg *rest.Config) {
		target := restClient(t, cfg).Post().AbsPath(podPath, "exec").
			Param("command", "cat").Param("stdin", "true").Param("stdout", "true").URL()
		executor, err := newExecutor(target, cfg)
		check.NoError(t, err)
		var stdout strings.Builder
		check.NoError(t, executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: strings.NewReader(message), Stdout: &stdout}))
		if stdout.String() != message {
			t.Errorf("cat printed %q, want %q", &stdout, message)
		}
	}
}

func spdyDialer(target *url.URL, cfg *rest.Config) (httpstream.Dialer, error) {
	transport, upgrader, err := spdy.RoundTripperFor(cfg)
	return spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target), err
}

func forwardWith(newDialer func(*url.URL, *rest.Config) (httpstream.Dialer, error)) func(context.Context, *testing.T, *rest.Config) {
	return func(ctx context.Context, t *testing.T, cfg *rest.Config) {
		dialer, err := newDialer(restClient(t, cfg).Post().AbsPath(podPath, "portforward").URL(), cfg)
		check.NoError(t, err)
		port, ready, ended := lab.FreePort(), make(chan struct{}), make(chan error, 1)
		forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"},
			[]string{fmt.Sprintf("%d:%d", port, kubelet.EchoPort)}, ctx.Done(), ready, io.Discard, io.Discard)
		check.NoError(t, err)
		go func() { ended <- forwarder.ForwardPorts() }()
		select {
		case <-ready:
			wantEcho(t, fmt.Sprint("127.0.0.1:", port))
		case err := <-ended:
			t.Fatal(errors.Join(err, ctx.Err()))
		}
	}
}

func wantEcho(t *testing.T, address string) {
	conn, err := net.Dial("tcp", address)
	check.NoError(t, err)
	defer conn.Close()
	check.NoError(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
	_, err = io.WriteString(conn, message)
	check.NoError(t, err)
	got := make([]byte, len(message))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != message {
		t.Errorf("the pod sent back %q, %v", got, err)
	}
}
