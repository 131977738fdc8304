package sshtest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Timeout bounds a wait on a heavily loaded machine.
const Timeout = 2 * time.Minute

// Listen listens on a free loopback port until the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// FreeAddr returns a loopback address where nothing listens. Its port is below
// those that the system hands out, so no other test's server will be given it.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(10000+rand.N(10000))); err == nil {
			check.NoError(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Serve hands each connection to handle, and then closes it.
func Serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// StartServer serves with handle until the test ends, and returns the address.
func StartServer(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener := Listen(t)
	go Serve(listener, handle)
	return listener.Addr().String()
}

// Echo is a handler that sends back what it receives.
func Echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// Silent is a handler that never replies.
func Silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// MustEcho fails the test unless conn leads to [Echo].
func MustEcho(t testing.TB, conn net.Conn) {
	t.Helper()
	got := make([]byte, len("ping"))
	_, err := io.WriteString(conn, "ping")
	if err == nil {
		_, err = io.ReadFull(conn, got)
	}
	if err != nil || string(got) != "ping" {
		t.Errorf("echo = %q, %v", got, err)
	}
}

// Connect asks the proxy for a stream that lasts until the test ends. If the
// proxy refuses, the error's text is the status line.
func Connect(t testing.TB, proxy, target string) (net.Conn, error) {
	conn, err := net.Dial("tcp", proxy)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the body is the stream
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return conn, nil
}

// Eventually polls done until it is true, and fails the test after [Timeout].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
