// Package sshtest is an SSH server for tests. It forwards only to the addresses
// that it is told about, and can be made to delay, freeze or forbid forwarding.
package sshtest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// User is the only name that may log in.
const User = "dev"

// BlackHole is a route that the server never answers for.
const BlackHole = "black hole"

// Options says how to start a server. The zero value is usable.
type Options struct {
	// Routes maps each address that a client may ask for to the one to dial.
	Routes map[string]string

	// HostKeys are the server's keys; by default, a new one.
	HostKeys []ssh.Signer

	// UserCA signs certificates that may log in.
	UserCA ssh.PublicKey

	// Busy handles the first connections in place of the server, one each.
	Busy []func(net.Conn)

	Delay  time.Duration // before the server's version line
	Forbid bool          // all forwarding
}

// A Server is a running SSH server on loopback.
type Server struct {
	Addr    string
	Key     Key           // may log in
	HostKey ssh.PublicKey // the first

	// Counts so far: connections accepted, and streams asked for.
	Connections, Opens atomic.Int64

	options  Options
	config   *ssh.ServerConfig
	listener net.Listener

	mu    sync.Mutex
	conns []*freezable
}

// Start starts a server that lasts until the test ends.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{Key: NewKey(t), options: options, listener: Listen(t)}
	s.Addr, s.config = s.listener.Addr().String(), &ssh.ServerConfig{PublicKeyCallback: s.authenticate}
	if options.HostKeys == nil {
		options.HostKeys = []ssh.Signer{NewKey(t)}
	}
	for _, key := range options.HostKeys {
		s.config.AddHostKey(key)
	}
	s.HostKey = options.HostKeys[0].PublicKey()
	t.Cleanup(s.Stop)
	go Serve(s.listener, s.serve)
	return s
}

// Pin returns the host key as a line of text.
func (s *Server) Pin() string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(s.HostKey))) }

// KnownHostsLine returns a line that gives key as this server's.
func (s *Server) KnownHostsLine(key ssh.PublicKey) string {
	return knownhosts.Line([]string{s.Addr}, key) + "\n"
}

// Drop closes the present connections.
func (s *Server) Drop() { s.eachConn(func(c *freezable) { _ = c.Close() }) }

// Freeze makes the present connections silent for good, and leaves them open.
func (s *Server) Freeze() { s.eachConn(func(c *freezable) { c.frozen.Store(true) }) }

// Stop closes the port and the connections.
func (s *Server) Stop() {
	_ = s.listener.Close()
	s.Drop()
}

func (s *Server) eachConn(do func(*freezable)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		do(conn)
	}
}

func (s *Server) authenticate(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	same := func(a, b ssh.PublicKey) bool { return b != nil && bytes.Equal(a.Marshal(), b.Marshal()) }
	checker := ssh.CertChecker{IsUserAuthority: func(ca ssh.PublicKey) bool { return same(ca, s.options.UserCA) }}
	switch {
	case meta.User() != User:
		return nil, errors.New("unknown user")
	case same(key, s.Key.PublicKey()):
		return &ssh.Permissions{}, nil
	}
	return checker.Authenticate(meta, key)
}

func (s *Server) serve(raw net.Conn) {
	conn := &freezable{Conn: raw}
	s.mu.Lock()
	s.conns = append(s.conns, conn)
	s.mu.Unlock()
	if n := int(s.Connections.Add(1)); n <= len(s.options.Busy) {
		s.options.Busy[n-1](raw)
		return
	}
	time.Sleep(s.options.Delay)

	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		go s.forward(request)
	}
}

func (s *Server) forward(request ssh.NewChannel) {
	s.Opens.Add(1)
	var want struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
	if s.options.Forbid || request.ChannelType() != "direct-tcpip" || ssh.Unmarshal(request.ExtraData(), &want) != nil {
		_ = request.Reject(ssh.Prohibited, "open failed")
		return
	}
	route, known := s.options.Routes[net.JoinHostPort(want.Host, strconv.Itoa(int(want.Port)))]
	if route == BlackHole {
		return
	}
	if !known {
		_ = request.Reject(ssh.ConnectionFailed, "Name or service not known")
		return
	}
	target, err := net.Dial("tcp", route)
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	defer target.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(channel, target)
		_ = channel.Close()
	}()
	_, _ = io.Copy(target, channel)
}

// A freezable connection loses everything, both ways, once it is frozen.
type freezable struct {
	net.Conn
	frozen atomic.Bool
}

func (c *freezable) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.frozen.Load() {
			return n, err
		}
	}
}

func (c *freezable) Write(p []byte) (int, error) {
	if c.frozen.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// A Key is a new Ed25519 key.
type Key struct {
	ssh.Signer
	Private ed25519.PrivateKey
}

// NewKey makes a key.
func NewKey(t testing.TB) Key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	check.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check.NoError(t, err)
	return Key{Signer: signer, Private: private}
}

// PEM returns the key as ssh-keygen saves it. The passphrase may be empty.
func (k Key) PEM(t testing.TB, passphrase string) string {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(k.Private, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(k.Private, "", []byte(passphrase))
	}
	check.NoError(t, err)
	return string(pem.EncodeToMemory(block))
}

// File writes text to a new private file, and returns its path.
func File(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
