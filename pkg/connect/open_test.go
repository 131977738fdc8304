package connect_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/crypto/ssh"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestOpenSignsInToEitherCloud(t *testing.T) {
	e := newTestEnv(t)
	awsUser, googleUser := e.addAWSUser(), e.addGoogleUser()
	for name, want := range map[string]string{
		eksARN:                                  awsUser,
		gkeName:                                 googleUser,
		"//container.googleapis.com/" + gkeName: googleUser,
	} {
		e.wantUser(e.open(name, connect.Options{}).Config, want)
	}
}

func TestOpenRefusesAShortName(t *testing.T) {
	e := newTestEnv(t)
	for _, name := range []string{"", "prod", "arn:aws:s3:::bucket", "projects/example-project"} {
		_, err := connect.Open(t.Context(), name, connect.Options{})
		e.WantError(err, token.ErrConfig)
	}
	e.WantCalls(fakecloud.Any, 0)
}

func TestOpenSignsForTheIDOfAClusterOnOutposts(t *testing.T) {
	const id = "0a1b2c3d-0000-4000-8000-0123456789ab"
	e := newTestEnv(t)
	var err error
	e.server, err = e.StartAPIServer(id)
	check.NoError(t, err)
	e.AddEKSCluster(fakecloud.EKSCluster{ARN: eksARN, Endpoint: e.server.URL, OutpostID: id})
	role := e.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{e.addAWSUser()}})

	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))

	conn := e.open(eksARN, connect.Options{Logger: logger, EKS: eks.Config{RoleARNs: []string{roleARN}, SessionName: "me"}})
	e.wantUser(conn.Config, role.SessionARN("me"))
	e.WantCalls(fakecloud.AssumeRole, 1)
	if log.Len() > 0 {
		t.Errorf("Open logged %s", &log)
	}

	byName, err := eks.New(eks.Config{Cluster: eksARN, Logger: logger})
	check.NoError(t, err)
	_, err = byName.Cluster(t.Context())
	check.NoError(t, err)
	_, err = byName.Token(t.Context())
	if err != nil || !strings.Contains(log.String(), id) {
		t.Errorf("a token for the name gave %v, and the log %q", err, &log)
	}
}

func TestExpiredSSOAccessTokenIsRenewed(t *testing.T) {
	e := newTestEnv(t)
	login := e.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Lifetime: -time.Minute})
	check.NoError(t, login.WriteCache(e.Home))
	e.Write(".aws/config", login.Config("default"))

	src, err := eks.New(eks.Config{Cluster: eksARN})
	check.NoError(t, err)
	_, err = src.Cluster(t.Context())
	e.WantError(err, token.ErrLogin, "SaveLogins")

	e.wantUser(e.open(eksARN, connect.Options{}).Config, login.ARN)
	if strings.Contains(check.ReadFile(t, login.CachePath(e.Home)), login.AccessToken) {
		t.Error("the renewed login was not saved")
	}
}

func TestEndedSSOLoginIsAnErrorAndStartsNoLogin(t *testing.T) {
	e := newTestEnv(t)
	e.Write(".aws/config", e.AddSSOLogin(fakecloud.SSOLogin{Session: "acme"}).Config("default"))

	_, err := connect.Open(t.Context(), eksARN, connect.Options{})
	e.WantError(err, token.ErrLogin, "login")
	conn := e.fromRESTConfig(e.restConfig("kube-cloud-auth", "eks", "--cluster-name", "prod"), connect.Options{})
	_, _, err = get(conn.Config)
	e.WantError(err, token.ErrLogin, "login")
	e.WantCalls(fakecloud.Any, 0)
}

func TestATenantNeverSignsInAsTheHost(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	e.addGoogleUser()
	var secret map[string][]byte // lacks the key
	tenant := e.AddUser("arn:aws:iam::111122223333:user/tenant")
	awsTenant := connect.Options{EKS: eks.Config{
		Identity:   eks.FromProvider(credentials.NewStaticCredentialsProvider(tenant.AccessKeyID, tenant.SecretAccessKey, "")),
		HTTPClient: e.Client(),
	}}
	googleTenant := connect.Options{GKE: gke.Config{Identity: gke.FromJSON(secret["key.json"])}}

	for _, test := range []struct {
		cluster string
		opts    connect.Options
	}{{gkeName, googleTenant}, {eksARN, googleTenant}, {gkeName, awsTenant}} {
		_, err := connect.Open(t.Context(), test.cluster, test.opts)
		e.WantError(err, token.ErrConfig, "identity")
	}
	_, err := connect.FromRESTConfig(t.Context(), e.restConfig("gke-gcloud-auth-plugin"), awsTenant)
	e.WantError(err, token.ErrConfig, "identity")
	e.WantCalls(fakecloud.Any, 0)

	e.wantUser(e.open(eksARN, awsTenant).Config, tenant.ARN)
}

func TestReconcilesThatShareAStoreMintOnce(t *testing.T) {
	e := newTestEnv(t)
	role, googleUser := e.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{e.addAWSUser()}}), e.addGoogleUser()
	var misses int
	opts := connect.Options{Store: cache.NewMemory(0), EKS: eks.Config{RoleARNs: []string{roleARN}, SessionName: "me"}}
	opts.GKE.Identity = gke.FromEnvironment()
	for range 5 {
		e.wantUser(e.open(gkeName, opts).Config, googleUser)
	}
	opts.OnEvent = func(event cache.Event) {
		if event.Kind != cache.EventHit {
			misses++
		}
	}
	for range 5 {
		e.wantUser(e.open(eksARN, opts).Config, role.SessionARN("me"))
	}
	e.WantCalls(fakecloud.GoogleToken, 1)
	e.WantCalls(fakecloud.AssumeRole, 1)
	if misses != 1 {
		t.Errorf("%d EKS tokens were signed, want 1", misses)
	}
}

func TestLookUpAndRequestsShareOneMintWithNoStore(t *testing.T) {
	e := newTestEnv(t)
	user := e.addGoogleUser()
	e.wantUser(e.open(gkeName, connect.Options{}).Config, user)
	e.WantCalls(fakecloud.GoogleToken, 1)
}

func TestCallbackIdentityMintsOnceAndSharesNothing(t *testing.T) {
	e := newTestEnv(t)
	store := cache.NewMemory(0)
	for _, user := range []string{"one@example.com", "two@example.com"} {
		tokens := countingTokenSource{next: func() string { return e.AddAccessToken(user) }}
		conn := e.open(gkeName, connect.Options{Store: store, GKE: gke.Config{Identity: gke.FromTokenSource(&tokens), Store: store, HTTPClient: e.Client()}})
		e.wantUser(conn.Config, user)
		if tokens.calls != 1 {
			t.Errorf("%d tokens for %s, want 1", tokens.calls, user)
		}

		accepted := e.server.Accepted()
		e.Revoke(accepted[len(accepted)-1])
		e.wantUser(conn.Config, user)
	}
}

type countingTokenSource struct {
	next  func() string
	calls int
}

func (s *countingTokenSource) Token() (*oauth2.Token, error) {
	s.calls++
	return &oauth2.Token{AccessToken: s.next(), Expiry: time.Now().Add(time.Hour)}, nil
}

func TestOpenThroughABastion(t *testing.T) {
	e := newTestEnv(t)
	user, server := e.addGoogleUser(), e.startBastion()
	conn := e.open(gkeName, connect.Options{
		GKEEndpoint: gke.EndpointPrivate,
		Bastion: &bastion.Config{
			Bastion: bastion.Host{Addr: server.Addr, User: sshtest.User, Signers: []ssh.Signer{server.Key}, HostKey: server.Pin()},
			Timeout: sshtest.Timeout,
		},
	})
	e.wantUser(conn.Config, user)

	check.NoError(t, conn.Close())
	if _, _, err := get(conn.Config); !errors.Is(err, token.ErrConfig) || server.Connections.Load() != 1 {
		t.Errorf("after Close: got %v, and %d SSH connections in all", err, server.Connections.Load())
	}
}
