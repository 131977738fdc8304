package connect_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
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

func TestAnEmptyValueNeverSelectsTheHost(t *testing.T) {
	e := newTestEnv(t)
	awsHost, googleHost := e.addAWSUser(), e.addGoogleUser()
	e.SetInstance("arn:aws:iam::111122223333:role/node", "")
	e.SetGCEAccount("node@example-project.iam.gserviceaccount.com")
	e.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{awsHost}})
	var secret map[string][]byte
	noToken := func(context.Context) (string, error) { return "", nil }
	role := []string{roleARN}

	tenants := map[string]connect.Options{}
	for name, cfg := range map[string]eks.Config{
		"a nil provider":         {Identity: eks.FromProvider(nil)},
		"a nil provider's role":  {Identity: eks.FromProvider(nil), RoleARNs: role},
		"a nil pointer":          {Identity: eks.FromProvider((*aws.CredentialsCache)(nil))},
		"a nil function":         {Identity: eks.FromProvider(aws.CredentialsProviderFunc(nil))},
		"empty keys":             {Identity: eks.FromProvider(credentials.NewStaticCredentialsProvider("", "", ""))},
		"anonymous credentials":  {Identity: eks.FromProvider(aws.AnonymousCredentials{})},
		"an empty aws.Config":    {Identity: eks.FromAWSConfig(aws.Config{})},
		"no callback":            {Identity: eks.FromWebIdentity(nil), RoleARNs: role},
		"an empty token":         {Identity: eks.FromWebIdentity(noToken), RoleARNs: role},
		"the zero Identity":      {Identity: &eks.Identity{}},
		"a key for no identity":  {Identity: (*eks.Identity)(nil).WithCacheKey("tenant")},
		"an empty ARN":           {RoleARNs: []string{""}},
		"an empty list of ARNs":  {RoleARNs: strings.Fields("")},
		"an empty role":          {Roles: []eks.Role{{}}},
		"an empty list of roles": {Identity: eks.FromEnvironment(), Roles: []eks.Role{}},
		"an empty SSO role":      {SSOSession: "acme", SSOAccount: "111122223333"},
		"an empty SSO session":   {SSOAccount: "111122223333", SSORole: "Tenant"},
		"an ID for no role":      {ExternalID: "tenant"},
	} {
		tenants["EKS, "+name] = connect.Options{EKS: cfg}
	}
	for name, cfg := range map[string]gke.Config{
		"a missing key":         {Identity: gke.FromJSON(secret["key.json"])},
		"an empty key":          {Identity: gke.FromJSON([]byte{})},
		"a blank key":           {Identity: gke.FromJSON([]byte("\n"))},
		"an empty object":       {Identity: gke.FromJSON([]byte("{}"))},
		"missing trusted JSON":  {Identity: gke.FromTrustedJSON(nil)},
		"a nil source":          {Identity: gke.FromTokenSource(nil)},
		"a nil pointer":         {Identity: gke.FromTokenSource((*countingTokenSource)(nil))},
		"an empty access token": {Identity: gke.FromTokenSource(oauth2.StaticTokenSource(&oauth2.Token{}))},
		"no audience":           {Identity: gke.FromFederation("", noToken)},
		"no callback":           {Identity: gke.FromFederation(fakecloud.WorkloadAudience, nil)},
		"an empty token":        {Identity: gke.FromFederation(fakecloud.WorkloadAudience, noToken)},
		"the zero Identity":     {Identity: &gke.Identity{}},
		"a key for no identity": {Identity: (*gke.Identity)(nil).WithCacheKey("tenant")},
		"an empty account":      {Impersonate: []string{""}},
		"an empty list":         {Impersonate: strings.Fields("")},
		"an empty OIDC source":  {WorkloadIdentityProvider: fakecloud.WorkloadAudience},
	} {
		tenants["GKE, "+name] = connect.Options{GKE: cfg}
	}

	// The host's own tokens and look-ups are in the store.
	store := cache.NewMemory(0)
	e.wantUser(e.open(eksARN, connect.Options{Store: store}).Config, awsHost)
	e.wantUser(e.open(gkeName, connect.Options{Store: store}).Config, googleHost)
	e.ResetCalls()
	for name, opts := range tenants {
		opts.Store, opts.EKS.HTTPClient, opts.GKE.HTTPClient = store, e.Client(), e.Client()
		known := opts
		known.Server, known.CAData = e.server.URL, e.CAPEM
		for _, cluster := range []string{eksARN, gkeName} {
			for _, opts := range []connect.Options{opts, known} {
				conn, err := connect.Open(t.Context(), cluster, opts)
				if err == nil {
					_, _, err = get(conn.Config)
				}
				if kind := token.KindOf(err); kind != token.ErrConfig && kind != token.ErrLogin {
					t.Errorf("%s, for %s: got %v", name, cluster, err)
				}
			}
		}
	}
	e.WantCalls(fakecloud.Any, 0)
	if got := e.server.Users()[2:]; len(got) > 0 {
		t.Errorf("the cluster saw %q", got)
	}
}

func TestAnIdentityForOneCloudRefusesTheOther(t *testing.T) {
	e := newTestEnv(t)
	awsHost, googleHost := e.addAWSUser(), e.addGoogleUser()
	tenant := e.AddUser("arn:aws:iam::111122223333:user/tenant")
	keys := eks.FromProvider(credentials.NewStaticCredentialsProvider(tenant.AccessKeyID, tenant.SecretAccessKey, ""))
	for _, cfg := range []eks.Config{{Identity: keys}, {RoleARNs: []string{roleARN}}, {Roles: []eks.Role{{ARN: roleARN}}}, {Profile: "tenant"}, {Env: tenant.Env()}} {
		_, err := connect.Open(t.Context(), gkeName, connect.Options{EKS: cfg})
		e.WantError(err, token.ErrConfig, "gke.FromEnvironment()")
	}
	const account = "tenant@example-project.iam.gserviceaccount.com"
	for _, cfg := range []gke.Config{{Identity: gke.FromJSON(e.AddServiceAccountKey(account).JSON())}, {Impersonate: []string{account}}, {Account: account}} {
		_, err := connect.Open(t.Context(), eksARN, connect.Options{GKE: cfg})
		e.WantError(err, token.ErrConfig, "eks.FromEnvironment()")
	}
	e.WantCalls(fakecloud.Any, 0)

	// Login says only where the user's own credentials are.
	e.wantUser(e.open(eksARN, connect.Options{GKE: gke.Config{Login: gke.LoginADC}}).Config, awsHost)

	opts := connect.Options{EKS: eks.Config{Identity: keys, HTTPClient: e.Client()}, GKE: gke.Config{Identity: gke.FromEnvironment()}}
	e.wantUser(e.open(eksARN, opts).Config, tenant.ARN)
	e.wantUser(e.open(gkeName, opts).Config, googleHost)
	opts.EKS.Identity = eks.FromEnvironment()
	e.wantUser(e.open(eksARN, opts).Config, awsHost)
}

func TestOpenRefusesWhatItCannotApply(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	for _, opts := range []connect.Options{
		{EKS: eks.Config{Cluster: "staging"}},
		{CAData: e.CAPEM},
		{Server: e.server.URL, GKEEndpoint: gke.EndpointDNS},
	} {
		_, err := connect.Open(t.Context(), eksARN, opts)
		e.WantError(err, token.ErrConfig)
	}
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

// A fixedStore has one fresh value under every key.
type fixedStore struct {
	cache.Store
	value string
}

func (s fixedStore) Load(_ context.Context, key token.Key) (cache.Entry, bool, error) {
	return cache.Entry{Token: token.Token{Value: s.value, Key: key, Expiry: time.Now().Add(time.Hour)}, Minted: time.Now().Add(-time.Minute)}, true, nil
}

func TestAStoredLookUpOpens(t *testing.T) {
	e := newTestEnv(t)
	e.addAWSUser()
	cfg := e.open(eksARN, connect.Options{Store: fixedStore{cache.NewMemory(0), check.ReadFile(t, "testdata/look-up-1.json")}}).Config
	if cfg.Host != "https://stored.example" || string(cfg.CAData) != "made-up" {
		t.Errorf("got %s with the CA %q", cfg.Host, cfg.CAData)
	}
	e.WantCalls(fakecloud.Any, 0)

	if cfg := e.open(eksARN, connect.Options{Store: fixedStore{cache.NewMemory(0), "damaged"}}).Config; cfg.Host != e.server.URL {
		t.Errorf("with a damaged entry, got %s", cfg.Host)
	}
}
