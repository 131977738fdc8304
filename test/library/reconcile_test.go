package library_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A pod is a controller that reaches each tenant's identity from its own.
type pod struct {
	cluster         string
	lookUp, session fakecloud.Op

	// start gives the process its identity, and returns the function that adds a tenant.
	start func(testing.TB, testEnv) func(n int) (opts connect.Options, user string)
}

var pods = map[string]pod{
	"EKS": {eksARN, fakecloud.EKSDescribeCluster, fakecloud.AssumeRole, func(t testing.TB, env testEnv) func(int) (connect.Options, string) {
		const own = "arn:aws:iam::111122223333:role/controller"
		for _, variable := range env.AddContainer(own).Env() {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
		}
		return func(n int) (connect.Options, string) {
			role := env.AddRole(fakecloud.Role{ARN: fmt.Sprint(roleARN, n), Trust: []string{own}})
			return connect.Options{EKS: eks.Config{RoleARNs: []string{role.ARN}}}, role.SessionARN("EKSGetTokenAuth")
		}
	}},
	"GKE": {gkeName, fakecloud.GKEGetCluster, fakecloud.GenerateAccessToken, func(_ testing.TB, env testEnv) func(int) (connect.Options, string) {
		const own = "controller@example-project.iam.gserviceaccount.com"
		env.SetGCEAccount(own)
		return func(n int) (connect.Options, string) {
			account := fmt.Sprint("tenant", n, "-", serviceAccount)
			env.AllowImpersonation(account, own)
			return connect.Options{GKE: gke.Config{Impersonate: []string{account}}}, account
		}
	}},
}

// reconcile has each tenant open the cluster and send it a request, round after round.
// It returns the last one's options.
func (p pod) reconcile(t testing.TB, env testEnv, store cache.Store, tenants, rounds int) connect.Options {
	addTenant := p.start(t, env)
	opts, users := make([]connect.Options, tenants), make([]string, tenants)
	for n := range opts {
		opts[n], users[n] = addTenant(n)
		opts[n].Store = store
	}
	for i := range tenants * rounds {
		conn, err := connect.Open(t.Context(), p.cluster, opts[i%tenants])
		check.NoError(t, err)
		request(t, conn.Config)
		check.NoError(t, conn.Close())
	}
	for i, got := range env.server.Users() {
		if got != users[i%tenants] {
			t.Fatalf("%s signed in as %s", users[i%tenants], got)
		}
	}
	return opts[tenants-1]
}

func TestAPodMakesOneLookUpAndOneSessionForEachTenant(t *testing.T) {
	for name, pod := range pods {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			pod.reconcile(t, env, cache.NewMemory(0), 4, 25)
			env.WantCalls(pod.lookUp, 4)
			env.WantCalls(pod.session, 4)
		})
	}
}

// Another process may have another pod identity at the same address.
func TestAPodsCredentialsStayOutOfAStoreOnDisk(t *testing.T) {
	for name, pod := range pods {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			pod.reconcile(t, env, cache.NewDir(env.Path("store")), 1, 2)
			env.WantCalls(pod.session, 2)
		})
	}
}

func TestAKnownAddressNeedsNoLookUp(t *testing.T) {
	for name, pod := range pods {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			opts, user := pod.start(t, env)(0)
			opts.Server, opts.CAData = env.server.URL, env.CAPEM
			conn, err := connect.Open(t.Context(), pod.cluster, opts)
			check.NoError(t, err)
			env.WantCalls(fakecloud.Any, 0)
			request(t, conn.Config)
			env.wantUsers(t, user)
			env.WantCalls(pod.lookUp, 0)
		})
	}
}

func TestARebuiltClusterIsFoundAgain(t *testing.T) {
	gone := httptest.NewTLSServer(nil)
	gone.Close()
	otherCA := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gone.Certificate().Raw})
	for name, pod := range pods {
		for _, change := range []string{"address", "CA"} {
			t.Run(name+", a new "+change, func(t *testing.T) {
				env := newTestEnv(t)
				register := func(url string, ca []byte) {
					env.AddEKSCluster(fakecloud.EKSCluster{ARN: eksARN, Endpoint: url, CAPEM: ca})
					env.AddGKECluster(fakecloud.GKECluster{
						Project: "example-project", Location: "europe-west1", Name: clusterName, PublicEndpoint: strings.TrimPrefix(url, "https://"), CAPEM: ca,
					})
				}
				if change == "address" {
					register(gone.URL, env.CAPEM)
				} else {
					register(env.server.URL, otherCA)
				}
				opts, user := pod.start(t, env)(0)
				opts.Store = cache.NewMemory(0)
				open := func() *rest.Config {
					conn, err := connect.Open(t.Context(), pod.cluster, opts)
					check.NoError(t, err)
					return conn.Config
				}
				open()

				register(env.server.URL, env.CAPEM)
				stale := open()
				client, err := rest.HTTPClientFor(stale)
				check.NoError(t, err)
				// The old connection goes on failing, as a watch would, and costs one look-up in all.
				for range 2 {
					if resp, err := client.Get(stale.Host); err == nil {
						_ = resp.Body.Close()
						t.Fatal("the old cluster answered")
					}
					request(t, open())
				}
				env.wantUsers(t, user, user)
				env.WantCalls(pod.lookUp, 2)
				env.WantCalls(pod.session, 1)
			})
		}
	}
}

func TestATenantGetsNoOthersLookUp(t *testing.T) {
	env := newTestEnv(t)
	opts := pods["EKS"].reconcile(t, env, cache.NewMemory(0), 1, 1)
	opts.EKS.RoleARNs = []string{env.AddRole(fakecloud.Role{ARN: "arn:aws:iam::444455556666:role/other", Trust: []string{"arn:aws:iam::111122223333:role/controller"}}).ARN}
	_, err := connect.Open(t.Context(), eksARN, opts)
	env.WantError(err, token.ErrDenied, "No cluster found")
}

// BenchmarkWarmOpen reports the cloud's calls in 1,000 reconciles of 100 tenants. It
// then alternates between a warm Open and the same configuration from a static token,
// each alone and with the HTTP client that a reconcile makes from it.
func BenchmarkWarmOpen(b *testing.B) {
	const tenants, rounds = 100, 10
	for name, pod := range pods {
		b.Run(name, func(b *testing.B) {
			env := newTestEnv(b)
			opts := pod.reconcile(b, env, cache.NewMemory(0), tenants, rounds)
			warm := func() *rest.Config {
				conn, err := connect.Open(b.Context(), pod.cluster, opts)
				check.NoError(b, err)
				return conn.Config
			}
			static := func() *rest.Config {
				return &rest.Config{Host: env.server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: env.CAPEM}, BearerToken: "made-up"}
			}
			var cfg *rest.Config
			var client *http.Client
			ways := map[string]func(){
				"open":          func() { cfg = warm() },
				"static":        func() { cfg = static() },
				"open+client":   func() { client, _ = rest.HTTPClientFor(warm()) },
				"static+client": func() { client, _ = rest.HTTPClientFor(static()) },
			}
			const batch = 100
			took := map[string]time.Duration{}
			for b.Loop() {
				for name, way := range ways {
					start := time.Now()
					for range batch {
						way()
					}
					took[name] += time.Since(start)
				}
			}
			b.ReportMetric(0, "ns/op")
			for name, way := range ways {
				b.ReportMetric(float64(took[name])/float64(b.N*batch), name+"-ns")
				b.ReportMetric(testing.AllocsPerRun(batch, way), name+"-allocs")
			}
			runtime.KeepAlive(cfg)
			runtime.KeepAlive(client)

			lookUps, sessions := env.Count(pod.lookUp), env.Count(pod.session)
			b.ReportMetric(float64(lookUps), "look-ups")
			b.ReportMetric(float64(sessions), "sessions")
			if max(lookUps, sessions) > tenants {
				b.Errorf("%d tenants made %d look-ups and %d sessions", tenants, lookUps, sessions)
			}
		})
	}
}
