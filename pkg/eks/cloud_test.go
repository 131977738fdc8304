package eks_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/smithy-go"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func clusterARN(name string) string { return "arn:aws:eks:eu-west-1:" + account + ":cluster/" + name }

func TestClusterLookUp(t *testing.T) {
	e := newTestEnv(t)
	dev := e.user("dev")
	e.Setenv(dev.Env()...)
	lookUp := func(cluster, region string) (token.Cluster, error) {
		return e.source(eks.Config{Cluster: cluster, Region: region}).Cluster(t.Context())
	}
	prod := e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("prod")})
	for name, region := range map[string]string{"prod": "eu-west-1", prod.ARN: ""} {
		got, err := lookUp(name, region)
		check.NoError(t, err)
		if got.Name != "prod" || got.Audience != "prod" || got.ID != prod.ARN || got.Server != prod.Endpoint || !bytes.Equal(got.CAData, prod.CAPEM) {
			t.Errorf("got %+v", got)
		}
	}

	rack := e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("rack"), OutpostID: "0f1e2d3c-1111-2222-3333-444455556666"})
	if got, err := lookUp(rack.ARN, ""); err != nil || got.Audience != rack.OutpostID {
		t.Errorf("audience %q, %v", got.Audience, err)
	}

	_, err := lookUp("prod", "")
	e.WantError(err, token.ErrConfig, "no AWS region")
	_, err = lookUp("prod", "eu-west-2")
	e.WantError(err, token.ErrDenied, "prod in eu-west-2", "check the name and the region")
	_, err = lookUp("arn:aws:eks:eu-west-1:999999999999:cluster/prod", "")
	e.WantError(err, token.ErrConfig, "cluster's account")
	_, err = lookUp(e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("new"), Status: "CREATING"}).ARN, "")
	e.WantError(err, token.ErrUnreachable, "CREATING")
	_, err = lookUp(e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN("secret"), Denied: []string{dev.ARN}}).ARN, "")
	e.WantError(err, token.ErrDenied, "allow eks:DescribeCluster")
}

func TestListClustersReadsEveryPage(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	var want []string
	for i := range 205 {
		want = append(want, fmt.Sprintf("team-%03d", i))
		e.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN(want[i])})
	}
	cfg := eks.Config{Region: "eu-west-1", Env: e.Env}
	got, err := e.snapshot(cfg).Clusters(t.Context())
	if err != nil || !slices.EqualFunc(got, want, func(c token.Cluster, name string) bool { return c.Name == name }) || e.Count(fakecloud.EKSListClusters) < 2 {
		t.Errorf("%d names in %d pages, %v", len(got), e.Count(fakecloud.EKSListClusters), err)
	}

	e.Break(fakecloud.EKSListClusters, fakecloud.Reply(http.StatusOK, "application/json", `{"clusters":["a"],"nextToken":"again"}`))
	_, err = e.snapshot(cfg).Clusters(t.Context())
	e.WantError(err, token.ErrUnreachable, "does not end")
}

func TestPrincipalAndClockSkew(t *testing.T) {
	e := newTestEnv(t)
	dev, role := e.user("dev"), e.role("admin")
	e.Setenv(dev.Env()...)
	near := func(got, want time.Duration) bool { return (got - want).Abs() < time.Minute }

	e.SetClockOffset(-3 * time.Minute)
	who, err := e.snapshot(eks.Config{}).Principal(t.Context())
	if err != nil || who.Name != dev.ARN || !near(who.ClockSkew, 3*time.Minute) {
		t.Errorf("got %+v, %v", who, err)
	}
	for offset, phrase := range map[time.Duration]string{3 * time.Hour: "3h behind", -3 * time.Hour: "3h ahead"} {
		e.SetClockOffset(offset)
		who, err = e.snapshot(eks.Config{}).Principal(t.Context())
		e.WantError(err, token.ErrDenied, "clock skew", phrase)
		if !near(who.ClockSkew, -offset) {
			t.Errorf("skew %s, want %s", who.ClockSkew, -offset)
		}
		e.wantFailure(eks.Config{RoleARNs: []string{role.ARN}}, token.ErrDenied, "clock skew", phrase)
	}
}

func TestAPIErrorsAreClassifiedAndNotRetried(t *testing.T) {
	e := newTestEnv(t)
	dev := e.user("dev")
	cfg := eks.Config{RoleARNs: []string{e.AddRole(fakecloud.Role{ARN: roleARN("closed")}).ARN}}
	e.Setenv(dev.Env()...)
	err := e.failure(cfg, token.ErrDenied, "cannot assume role "+roleARN("closed"), "trust policy admits the keys in the environment")
	if api, ok := errors.AsType[smithy.APIError](err); !ok || api.ErrorCode() != "AccessDenied" {
		t.Errorf("the SDK's error is not behind %v", err)
	}
	e.wantFailure(eks.Config{RoleARNs: []string{e.role("short").ARN}, Duration: 2 * time.Hour}, token.ErrConfig, "ValidationError")
	e.Setenv("AWS_SECRET_ACCESS_KEY=wrong")
	e.wantFailure(cfg, token.ErrDenied, "secret key")
	e.Setenv("AWS_ACCESS_KEY_ID=AKIAUNKNOWN")
	e.wantFailure(cfg, token.ErrDenied, "access key is active")
	e.Setenv(append(e.AddSession(dev.ARN, -time.Hour).Env(), "AWS_CREDENTIAL_EXPIRATION=")...)
	e.wantFailure(cfg, token.ErrLogin, "ExpiredToken")
	e.WantCalls(fakecloud.AssumeRole, 5)
}

func TestErrorThatEchoesTheRequestShowsNoSecret(t *testing.T) {
	e := newTestEnv(t)
	dev := e.session("dev")
	e.Setenv(dev.Env()...)
	e.Break(fakecloud.AssumeRole, fakecloud.Reply(http.StatusForbidden, "text/xml",
		"<ErrorResponse><Error><Code>AccessDenied</Code><Message>bad token "+dev.SessionToken+"\nCanonical: "+e.user("other").SecretAccessKey+"</Message></Error></ErrorResponse>"))
	e.wantFailure(eks.Config{RoleARNs: []string{roleARN("admin")}}, token.ErrDenied, "bad token [redacted]")
}

func TestOutagesAreRetriedWithinBounds(t *testing.T) {
	for name, fault := range map[string]fakecloud.Fault{
		"500": fakecloud.Status(http.StatusInternalServerError), "throttle": fakecloud.Throttle(),
		"reset": fakecloud.Reset(), "garbage": fakecloud.Garbage(),
		"empty":    fakecloud.Reply(http.StatusOK, "text/xml", "<AssumeRoleResponse><AssumeRoleResult/></AssumeRoleResponse>"),
		"redirect": fakecloud.Reply(http.StatusFound, "text/html", "<html>sign in to the hotel's network</html>"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newTestEnv(t)
			role := e.role("admin")
			e.Setenv(e.user("dev").Env()...)
			cfg := eks.Config{RoleARNs: []string{role.ARN}}
			calls := 1 // a reply that is not from AWS will be the same next time
			if name == "500" || name == "throttle" || name == "reset" {
				calls = httpx.Attempts
			}
			e.Break(fakecloud.AssumeRole, fault)
			e.wantFailure(cfg, token.ErrUnreachable, "cannot assume role")
			e.WantCalls(fakecloud.AssumeRole, calls)
			e.Restore(fakecloud.AssumeRole)
			e.wantSigner(cfg, role.SessionARN(optionSession))
		})
	}
}

func TestHungCallEndsOnTimeoutOrCancellation(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv(e.user("dev").Env()...)
	cfg := eks.Config{RoleARNs: []string{roleARN("admin")}, Timeout: 100 * time.Millisecond}
	for _, fault := range []fakecloud.Fault{fakecloud.Hang(), fakecloud.Trickle()} {
		e.Break(fakecloud.AssumeRole, fault)
		e.wantFailure(cfg, token.ErrUnreachable, "no answer in time")
	}

	cfg.Timeout = time.Hour
	e.ResetCalls()
	e.Break(fakecloud.AssumeRole, fakecloud.Hang())
	ctx, cancel := context.WithCancel(t.Context())
	src, done := e.source(cfg), make(chan error)
	go func() {
		_, err := src.Token(ctx)
		done <- err
	}()
	e.waitForCall(fakecloud.AssumeRole)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOrderOfEndpoints(t *testing.T) {
	e := newTestEnv(t)
	role := e.role("admin")
	e.Setenv(append(e.user("dev").Env(), "AWS_ENDPOINT_URL=")...)
	want := func(host string) {
		t.Helper()
		e.ResetCalls()
		e.wantSigner(eks.Config{RoleARNs: []string{role.ARN}}, role.SessionARN(optionSession))
		if got := e.Calls(fakecloud.AssumeRole)[0].Host; got != host {
			t.Errorf("asked %s, want %s", got, host)
		}
	}
	// Every name leads to the fake, through its proxy.
	e.config("[default]", "endpoint_url = https://profile.example")
	want("profile.example")
	e.config("[default]", "endpoint_url = https://profile.example", "services = vpc", "[services vpc]", "sts =", "  endpoint_url = https://services.example")
	want("services.example")
	e.Setenv("AWS_ENDPOINT_URL=https://all.example")
	want("all.example")
	e.Setenv("AWS_ENDPOINT_URL_STS=https://sts.example")
	want("sts.example")
	e.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true")
	want("sts.us-east-1.amazonaws.com")
}
