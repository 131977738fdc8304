// Package kubelet is a fake node with one pod, so that exec, logs and
// port-forward can be tried through a real API server. It speaks the streaming
// protocols with the code that container runtimes use, and runs no program.
//
// The pod supports two commands: `echo WORD...` and `cat`. Its log is [Log], and
// [EchoPort] sends back whatever it receives.
package kubelet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
)

// The pod's names, its log and its port.
const (
	Namespace = "default"
	Pod       = "echo"
	Container = "main"
	Log       = "the container has started\n"
	EchoPort  = 7
)

const streamTimeout = 5 * time.Minute

// Start serves the node until the test ends, and registers it and its running
// pod with the cluster that admin reaches. Call it once for each cluster.
func Start(t testing.TB, admin *rest.Config) {
	t.Helper()
	const pod = "/" + Namespace + "/" + Pod
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs"+pod+"/"+Container, serveLog)
	mux.HandleFunc("/exec"+pod+"/"+Container, serveExec)
	mux.HandleFunc("/portForward"+pod, servePortForward)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)

	if err := register(t.Context(), admin, server.Listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatalf("registering the fake node: %v", err)
	}
}

func serveLog(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, Log)
}

func serveExec(w http.ResponseWriter, r *http.Request) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	remotecommand.ServeExec(w, r, container{}, Pod, "", Container, r.URL.Query()["command"], options,
		streamTimeout, streamTimeout, remotecommand.SupportedStreamingProtocols)
}

func servePortForward(w http.ResponseWriter, r *http.Request) {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	portforward.ServePortForward(w, r, container{}, Pod, "", options,
		streamTimeout, streamTimeout, portforward.SupportedProtocols)
}

type container struct{}

func (container) ExecInContainer(_ context.Context, _, _, _ string, command []string,
	stdin io.Reader, stdout, _ io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) (err error) {
	switch {
	case len(command) > 0 && command[0] == "echo" && stdout != nil:
		_, err = fmt.Fprintln(stdout, strings.Join(command[1:], " "))
	case len(command) == 1 && command[0] == "cat" && stdin != nil && stdout != nil:
		_, err = io.Copy(stdout, stdin)
	default:
		err = fmt.Errorf("cannot run %q: there is only echo, and cat with stdin", command)
	}
	return err
}

func (container) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	if port != EchoPort {
		return fmt.Errorf("nothing listens on port %d", port)
	}
	_, err := io.Copy(stream, stream)
	return err
}
