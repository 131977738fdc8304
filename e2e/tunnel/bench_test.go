package tunnel_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Run these with: scripts/e2e.sh ./tunnel -run '^$' -bench . -benchtime 300x

const (
	bulkSize  = 64 << 20
	bulkEvery = 20 // rounds
)

// A benchEnv is a warm tunnel to an HTTP/2 server that does no work. An API server's
// own time would hide the differences.
type benchEnv struct {
	*lab.User
	bastion          *sshlab.Bastion
	target, proxyURL string
	plain, tunnelled []string // the plugin's arguments
	roots            *x509.CertPool
}

func newBenchEnv(b *testing.B) benchEnv {
	l := lab.New(b)
	chain, key := lab.NewCertificate(b, sshlab.PrivateHost)
	pair, err := tls.X509KeyPair(chain, key)
	check.NoError(b, err)
	small, bulk := make([]byte, 1<<10), make([]byte, bulkSize)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bulk" {
			_, _ = w.Write(bulk)
		} else {
			_, _ = w.Write(small)
		}
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{pair}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the tunnel's check speaks no TLS
	server.StartTLS()
	b.Cleanup(server.Close)

	r := benchEnv{User: l.NewUser(b, "ssh"), bastion: sshlab.Start(b, sshlab.Options{}), proxyURL: sshlab.ProxyURL(), roots: x509.NewCertPool()}
	r.roots.AppendCertsFromPEM(chain)
	r.target = strings.Replace(server.Listener.Addr().String(), "127.0.0.1", sshlab.PrivateHost, 1)
	r.Setenv(l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev").Env()...)
	r.plain = []string{"eks", "--cluster-name", "lab", "--region", "eu-west-1"}
	r.tunnelled = slices.Concat(r.plain, r.bastion.Flags(), []string{"--server", "https://" + r.target, "--proxy-url", r.proxyURL})
	r.MustRun(lab.Plugin, r.tunnelled...)
	b.Cleanup(func() { r.Run(lab.Plugin, "tunnel", "stop", "--all") })
	return r
}

// A series is the times of one thing that is measured.
type series struct {
	do    func()
	every int
	times []time.Duration
}

// interleave takes the series in a new order each round, so that whatever else
// the machine does affects all equally.
func interleave(b *testing.B, all ...*series) {
	for _, s := range all {
		s.do()
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; b.Loop(); round++ {
		for _, i := range random.Perm(len(all)) {
			if s := all[i]; round%max(s.every, 1) == 0 {
				began := time.Now()
				s.do()
				s.times = append(s.times, time.Since(began))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	fmt.Println()
}

func (s *series) milliseconds() float64 {
	return slices.Sorted(slices.Values(s.times))[len(s.times)/2].Seconds() * 1000
}

func compare(what string, ours, baseline *series) {
	ratio, verdict := ours.milliseconds()/baseline.milliseconds(), "met"
	if ratio > 1.25 {
		verdict = "MISSED"
	}
	fmt.Printf("  %-52s %8.3f / %8.3f ms = %.2f  at most 1.25: %s\n", what, ours.milliseconds(), baseline.milliseconds(), ratio, verdict)
}

func BenchmarkWarmTunnelAgainstAPlainCachedRun(b *testing.B) {
	r := newBenchEnv(b)
	run := func(args []string) *series { return &series{do: func() { r.MustRun(lab.Plugin, args...) }} }
	plain, tunnelled := run(r.plain), run(r.tunnelled)
	interleave(b, plain, tunnelled)
	compare("cached run, with and without a warm tunnel", tunnelled, plain)
}

func BenchmarkAgainstSSH(b *testing.B) {
	r := newBenchEnv(b)
	proxy, err := url.Parse(r.proxyURL)
	check.NoError(b, err)
	// OpenSSH's default cipher is the slower one on most processors, so ours is tried too.
	names := []string{"", "ssh -L", "ssh -L with AES-GCM"}
	paths := [][]*series{
		r.requests(b, r.target, proxy),
		r.requests(b, r.forward(b), nil),
		r.requests(b, r.forward(b, "-c", "aes128-gcm@openssh.com"), nil),
	}
	interleave(b, slices.Concat(paths...)...)
	for path := 1; path < len(paths); path++ {
		for i, what := range []string{"request", "request on a new connection", "64 MiB download"} {
			compare(what+" / "+names[path], paths[0][i], paths[path][i])
		}
	}
}

// forward starts ssh -L, and returns its local address.
func (r benchEnv) forward(b *testing.B, flags ...string) string {
	local := fmt.Sprint("127.0.0.1:", lab.FreePort())
	ssh := lab.StartDaemon(b, r.Command("ssh", append(flags, "-F", "none", "-N", "-i", r.bastion.KeyFile,
		"-o", "UserKnownHostsFile="+r.bastion.KnownHosts, "-L", local+":"+r.target, "ssh://"+r.bastion.Destination())...))
	ssh.WaitUntil(b, func() bool {
		conn, err := net.Dial("tcp", local)
		return err == nil && conn.Close() == nil
	})
	return local
}

func (r benchEnv) requests(b *testing.B, addr string, proxy *url.URL) []*series {
	get := func(path string, size int64, reuse bool) func() {
		client := &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyURL(proxy), ForceAttemptHTTP2: true, DisableKeepAlives: !reuse,
			TLSClientConfig: &tls.Config{RootCAs: r.roots, ServerName: sshlab.PrivateHost},
		}}
		return func() {
			response, err := client.Get("https://" + addr + path)
			check.NoError(b, err)
			defer response.Body.Close()
			if n, err := io.Copy(io.Discard, response.Body); n != size {
				b.Fatalf("got %d of %d bytes, %v", n, size, err)
			}
		}
	}
	return []*series{{do: get("/", 1<<10, true)}, {do: get("/", 1<<10, false)}, {do: get("/bulk", bulkSize, true), every: bulkEvery}}
}
