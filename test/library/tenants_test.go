package library_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"go.uber.org/goleak"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	clusterName = "prod" // every tenant's, so that only the identity tells them apart
	region      = "eu-west-1"
	timeout     = 5 * time.Minute
	maxConns    = 16
)

// A tenant is an identity in the fake cloud. Each of its tokens costs one call.
type tenant struct {
	name      string // as a cluster sees it
	newSource func() (token.Source, error)
}

// A tenantMaker adds the nth tenant to a cloud. A nil client is the library's own.
type tenantMaker func(cloud *fakecloud.Cloud, client *http.Client, n int) tenant

var tenantMakers = map[string]tenantMaker{"EKS": eksTenant, "GKE": gkeTenant}

func eksTenant(cloud *fakecloud.Cloud, client *http.Client, n int) tenant {
	user := cloud.AddUser(fmt.Sprintf("arn:aws:iam::%012d:user/controller", n))
	role := cloud.AddRole(fakecloud.Role{ARN: fmt.Sprintf("arn:aws:iam::%012d:role/deploy", n), Trust: []string{user.ARN}})
	return tenant{role.SessionARN("tenant"), func() (token.Source, error) {
		return eks.New(eks.Config{
			Cluster: clusterName, Region: region,
			Identity: eks.FromProvider(credentials.NewStaticCredentialsProvider(user.AccessKeyID, user.SecretAccessKey, "")),
			RoleARNs: []string{role.ARN}, SessionName: "tenant",
			Env: cloud.Env(), HTTPClient: client, Timeout: timeout,
		})
	}}
}

func gkeTenant(cloud *fakecloud.Cloud, client *http.Client, n int) tenant {
	user := cloud.AddGoogleUser(fmt.Sprintf("tenant-%d@example.com", n))
	return tenant{user.Email, func() (token.Source, error) {
		return gke.New(gke.Config{Identity: gke.FromJSON(user.JSON()), Env: cloud.Env(), HTTPClient: client, Timeout: timeout})
	}}
}

func (tn tenant) cached(t testing.TB, store cache.Store) *cache.Source {
	t.Helper()
	src, err := tn.newSource()
	check.NoError(t, err)
	return cache.New(src, cache.Options{Store: store})
}

func (tn tenant) wantOwnToken(t *testing.T, cloud *fakecloud.Cloud, src token.Source) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	tok, err := src.Token(ctx)
	if err != nil {
		t.Errorf("%s: %v", tn.name, err)
		return
	}
	if got, err := cloud.Verify(tok.Value, clusterName); err != nil || got.Name != tn.name {
		t.Errorf("%s got the token of %q: %v", tn.name, got.Name, err)
	}
}

// A queuedSource waits for a slot before it mints. Waiting for a connection would
// count towards an attempt's timeout, and a busy machine would then see retries.
type queuedSource struct {
	token.Source
	slots chan struct{}
	mints *atomic.Int32
}

func (s queuedSource) Token(ctx context.Context) (token.Token, error) {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	s.mints.Add(1)
	return s.Source.Token(ctx)
}

// A timeoutCounter counts the attempts that ran out of time. Each may be repeated.
type timeoutCounter struct {
	http.RoundTripper
	count atomic.Int32
}

func (c *timeoutCounter) RoundTrip(req *http.Request) (*http.Response, error) {
	context.AfterFunc(req.Context(), func() {
		if errors.Is(req.Context().Err(), context.DeadlineExceeded) {
			c.count.Add(1)
		}
	})
	return c.RoundTripper.RoundTrip(req)
}

func TestThousandTenantsMintOnceEachAndNeverMix(t *testing.T) {
	const tenants, goroutines = 1000, 10
	for name, newTenant := range tenantMakers {
		t.Run(name, func(t *testing.T) {
			cloud := startCloud(t)
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			client := pooledClient()
			defer client.CloseIdleConnections()
			timeouts := &timeoutCounter{RoundTripper: client.Transport}
			store := cache.NewMemory(tenants)

			var wg sync.WaitGroup
			var mints atomic.Int32
			start, slots := make(chan struct{}), make(chan struct{}, maxConns)
			for n := range tenants {
				tn := newTenant(cloud, &http.Client{Transport: timeouts}, n)
				newSource := tn.newSource
				tn.newSource = func() (token.Source, error) {
					src, err := newSource()
					return queuedSource{src, slots, &mints}, err
				}
				var src token.Source
				for g := range goroutines {
					// Two callers share each source, and all sources share the store.
					if g%2 == 0 {
						src = tn.cached(t, store)
					}
					wg.Add(1)
					go func(src token.Source) {
						defer wg.Done()
						<-start
						tn.wantOwnToken(t, cloud, src)
					}(src)
				}
			}
			close(start)
			wg.Wait()

			// Every tenant has its token, so none can have made a second call.
			if got := cloud.Count(fakecloud.Any); mints.Load() != tenants || got < tenants || got > tenants+int(timeouts.count.Load()) {
				t.Errorf("%d tenants minted %d times in %d calls, of which %d timed out", tenants, mints.Load(), got, timeouts.count.Load())
			}
		})
	}
}

func TestSourcesNeedNoClosing(t *testing.T) {
	for name, newTenant := range tenantMakers {
		t.Run(name, func(t *testing.T) {
			cloud := startCloud(t)
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			tn := newTenant(cloud, nil, 0)
			tn.wantOwnToken(t, cloud, tn.cached(t, nil))
		})
	}
}

func TestSlowTenantBlocksNoOther(t *testing.T) {
	for name, newTenant := range tenantMakers {
		t.Run(name, func(t *testing.T) {
			cloud, store := startCloud(t), cache.NewMemory(0)
			slow := newTenant(cloud, nil, 0)
			cloud.Break(fakecloud.Any, fakecloud.Hang().Times(1))
			var waiting sync.WaitGroup
			for range 10 {
				src := slow.cached(t, store)
				waiting.Go(func() { slow.wantOwnToken(t, cloud, src) })
			}
			for cloud.Count(fakecloud.Any) == 0 && !t.Failed() {
				time.Sleep(time.Millisecond)
			}

			const others = 100
			for n := range others {
				tn := newTenant(cloud, nil, 1+n)
				tn.wantOwnToken(t, cloud, tn.cached(t, store))
			}
			calls := cloud.Calls(fakecloud.Any)
			if len(calls) != 1+others || !slices.ContainsFunc(calls, func(c fakecloud.Call) bool { return c.Status == 0 }) {
				t.Errorf("want the slow tenant's one call still unanswered, and %d others; got %d calls", others, len(calls))
			}
			cloud.Restore(fakecloud.Any)
			waiting.Wait()
		})
	}
}

// pooledClient keeps a thousand callers within the limit on open files.
func pooledClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxConnsPerHost: maxConns, MaxIdleConnsPerHost: maxConns}}
}

func startCloud(t testing.TB) *fakecloud.Cloud {
	t.Helper()
	cloud, err := fakecloud.Start()
	check.NoError(t, err)
	t.Cleanup(cloud.Close)
	return cloud
}
