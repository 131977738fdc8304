package fakecloud_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	devARN  = "arn:aws:iam::111122223333:user/dev"
	roleARN = "arn:aws:iam::111122223333:role/team/admin"
)

func sdkKey(k fakecloud.Credentials) aws.Credentials {
	return aws.Credentials{AccessKeyID: k.AccessKeyID, SecretAccessKey: k.SecretAccessKey, SessionToken: k.SessionToken}
}

func sdkConfig(cloud *fakecloud.Cloud, k fakecloud.Credentials) aws.Config {
	return aws.Config{
		Region:           "eu-west-1",
		HTTPClient:       cloud.Client(),
		Credentials:      credentials.StaticCredentialsProvider{Value: sdkKey(k)},
		RetryMaxAttempts: 1,
	}
}

// expectSigner checks with STS which principal the provider's credentials belong to.
func expectSigner(t *testing.T, cloud *fakecloud.Cloud, provider aws.CredentialsProvider, want string) {
	t.Helper()
	client := sts.New(sts.Options{Region: "eu-west-1", HTTPClient: cloud.Client(), Credentials: provider})
	who, err := client.GetCallerIdentity(t.Context(), nil)
	check.NoError(t, err)
	if *who.Arn != want {
		t.Errorf("signed for %s, want %s", *who.Arn, want)
	}
}

func TestAssumeRole(t *testing.T) {
	cloud := start(t)
	const serial = "arn:aws:iam::111122223333:mfa/dev"
	dev := cloud.AddUser(devARN)
	untrusted := cloud.AddUser("arn:aws:iam::111122223333:user/untrusted")
	chained := cloud.AddSession("arn:aws:sts::111122223333:assumed-role/hop/dev", time.Hour)
	cloud.AddRole(fakecloud.Role{
		ARN: roleARN, Trust: []string{devARN, "arn:aws:iam::111122223333:role/hop"},
		ExternalID: "tenant", MFASerial: serial, MFACode: "123456", MaxDuration: 2 * time.Hour,
	})
	type input = sts.AssumeRoleInput
	lasting := func(seconds int32) func(*input) { return func(in *input) { in.DurationSeconds = &seconds } }
	for _, tc := range []struct {
		name    string
		caller  fakecloud.Credentials
		change  func(*input)
		wantErr string
	}{
		{"longest session", dev, lasting(7200), ""},
		{"chained", chained, lasting(3600), ""},
		{"chained for over an hour", chained, lasting(3601), "role chaining"},
		{"too long", dev, lasting(7201), "MaxSessionDuration"},
		{"too short", dev, lasting(899), "ValidationError"},
		{"not trusted", untrusted, lasting(900), "AccessDenied"},
		{"no such role", dev, func(in *input) { in.RoleArn = new(roleARN + "2") }, "AccessDenied"},
		{"no external ID", dev, func(in *input) { in.ExternalId = nil }, "AccessDenied"},
		{"no MFA", dev, func(in *input) { in.SerialNumber, in.TokenCode = nil, nil }, "AccessDenied"},
		{"wrong code", dev, func(in *input) { in.TokenCode = new("654321") }, "invalid MFA"},
		{"space in session name", dev, func(in *input) { in.RoleSessionName = new("a b") }, "ValidationError"},
	} {
		in := input{
			RoleArn: new(roleARN), RoleSessionName: new("work"), ExternalId: new("tenant"),
			SerialNumber: new(serial), TokenCode: new("123456"),
		}
		tc.change(&in)
		_, err := sts.NewFromConfig(sdkConfig(cloud, tc.caller)).AssumeRole(t.Context(), &in)
		expect(t, tc.name, err, tc.wantErr)
	}
	call := cloud.Calls(fakecloud.AssumeRole)[0]
	if call.Caller != devARN || call.Target != roleARN || call.SessionName != "work" ||
		call.ExternalID != "tenant" || call.Duration != 2*time.Hour || call.Region != "eu-west-1" {
		t.Errorf("recorded %+v", call)
	}
}

func TestWebIdentityAndSessionLifetime(t *testing.T) {
	cloud := start(t)
	role := cloud.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{"good"}})
	cloud.AddRole(fakecloud.Role{ARN: roleARN + "2", WebIdentityTokens: []string{"other"}})
	assume := func(token string) (*sts.AssumeRoleWithWebIdentityOutput, error) {
		return sts.NewFromConfig(sdkConfig(cloud, fakecloud.Credentials{})).AssumeRoleWithWebIdentity(t.Context(),
			&sts.AssumeRoleWithWebIdentityInput{RoleArn: new(roleARN), RoleSessionName: new("ci"), WebIdentityToken: &token})
	}
	for token, wantErr := range map[string]string{"other": "AccessDenied", "unknown": "InvalidIdentityToken"} {
		_, err := assume(token)
		expect(t, token, err, wantErr)
	}

	cloud.SetSessionLifetime(5 * time.Minute)
	out, err := assume("good")
	check.NoError(t, err)
	k := out.Credentials
	session := fakecloud.Credentials{AccessKeyID: *k.AccessKeyId, SecretAccessKey: *k.SecretAccessKey, SessionToken: *k.SessionToken}
	config := sdkConfig(cloud, session)
	expectSigner(t, cloud, config.Credentials, role.SessionARN("ci"))
	cloud.SetClockOffset(5 * time.Minute)
	_, err = sts.NewFromConfig(config).GetCallerIdentity(t.Context(), nil)
	expect(t, "after the session", err, "ExpiredToken")
}

func TestSSORefreshTokensWorkOnce(t *testing.T) {
	cloud, home := start(t), t.TempDir()
	config := sdkConfig(cloud, fakecloud.Credentials{})
	login := cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "corp", Region: config.Region, Lifetime: -time.Minute})
	provider := func(role string) aws.CredentialsProvider {
		return ssocreds.New(sso.NewFromConfig(config), login.AccountID, role, login.StartURL, func(o *ssocreds.Options) {
			o.SSOTokenProvider = ssocreds.NewSSOTokenProvider(ssooidc.NewFromConfig(config), login.CachePath(home))
		})
	}
	_, err := sso.NewFromConfig(config).GetRoleCredentials(t.Context(),
		&sso.GetRoleCredentialsInput{AccessToken: &login.AccessToken, AccountId: &login.AccountID, RoleName: &login.RoleName})
	expect(t, "expired access token", err, "UnauthorizedException")

	check.NoError(t, login.WriteCache(home))
	expectSigner(t, cloud, provider(login.RoleName), login.ARN)
	_, err = provider("Administrator").Retrieve(t.Context())
	expect(t, "another role", err, "ForbiddenException")

	check.NoError(t, login.WriteCache(home))
	_, err = provider(login.RoleName).Retrieve(t.Context())
	expect(t, "used refresh token", err, "InvalidGrantException")
}

func TestLoginRefreshNeedsItsOwnKeyAndWorksOnce(t *testing.T) {
	cloud, home := start(t), t.TempDir()
	login := cloud.AddLogin(devARN, -time.Minute)
	provider := logincreds.New(signin.NewFromConfig(sdkConfig(cloud, fakecloud.Credentials{})), login.CachePath(home))

	otherKey := cloud.AddLogin(devARN, -time.Minute)
	otherKey.RefreshToken = login.RefreshToken
	check.NoError(t, otherKey.WriteCache(home))
	_, err := provider.Retrieve(t.Context())
	expect(t, "proof by another key", err, "session is invalid")

	check.NoError(t, login.WriteCache(home))
	expectSigner(t, cloud, provider, devARN)
	if saved, err := os.ReadFile(login.CachePath(home)); err != nil || bytes.Contains(saved, []byte(login.RefreshToken)) {
		t.Errorf("the refresh token was not replaced: %v", err)
	}

	check.NoError(t, login.WriteCache(home))
	_, err = provider.Retrieve(t.Context())
	expect(t, "used refresh token", err, "session has expired")
}

func TestContainerCredentialsNeedTheToken(t *testing.T) {
	cloud := start(t)
	container := cloud.AddContainer(roleARN)
	provider := endpointcreds.New(container.URL, func(o *endpointcreds.Options) {
		o.HTTPClient, o.AuthorizationToken = cloud.Client(), container.AuthorizationToken
	})
	expectSigner(t, cloud, provider, container.ARN)
	_, err := fetch(t.Context(), cloud, "GET", container.URL, "")
	expect(t, "no token", err, "401")
}

func TestInstanceMetadataNeedsVersion2(t *testing.T) {
	cloud := start(t)
	client := imds.New(imds.Options{Endpoint: cloud.URL, HTTPClient: cloud.Client(), ClientEnableState: imds.ClientEnabled})
	provider := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = client })
	_, err := provider.Retrieve(t.Context())
	expect(t, "no role", err, "404")

	expectSigner(t, cloud, provider, cloud.SetInstance(roleARN, "eu-north-1"))
	if out, err := client.GetRegion(t.Context(), nil); err != nil || out.Region != "eu-north-1" {
		t.Errorf("region: got %+v, %v", out, err)
	}
	_, err = fetch(t.Context(), cloud, "GET", cloud.URL+"/latest/meta-data/iam/security-credentials/admin", "")
	expect(t, "version 1", err, "401")
}

func TestEKSShowsTheCallersClusters(t *testing.T) {
	cloud := start(t)
	add := func(region, account, name string, denied ...string) fakecloud.EKSCluster {
		return cloud.AddEKSCluster(fakecloud.EKSCluster{
			ARN: fmt.Sprintf("arn:aws:eks:%s:%s:cluster/%s", region, account, name), Denied: denied,
		})
	}
	first := add("eu-west-1", "111122223333", "a")
	add("eu-west-1", "111122223333", "b")
	add("eu-west-1", "111122223333", "closed", devARN)
	add("us-east-1", "111122223333", "far")
	add("eu-west-1", "444455556666", "theirs")
	client := eks.NewFromConfig(sdkConfig(cloud, cloud.AddUser(devARN)))

	var names []string
	for pages := eks.NewListClustersPaginator(client, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		check.NoError(t, err)
		names = append(names, page.Clusters...)
	}
	if pages := cloud.Count(fakecloud.EKSListClusters); !slices.Equal(names, []string{"a", "b", "closed"}) || pages != 2 {
		t.Errorf("listed %q in %d pages", names, pages)
	}

	out, err := client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("a")})
	if err != nil || *out.Cluster.Endpoint != first.Endpoint {
		t.Errorf("got %+v, %v", out, err)
	}
	for name, wantErr := range map[string]string{"closed": "AccessDeniedException", "far": "ResourceNotFound", "a b/c": "ResourceNotFound"} {
		_, err := client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &name})
		expect(t, name, err, wantErr)
	}
	unknown := fakecloud.Credentials{AccessKeyID: "AKIAUNKNOWN", SecretAccessKey: "made-up"}
	_, err = eks.NewFromConfig(sdkConfig(cloud, unknown)).ListClusters(t.Context(), nil)
	expect(t, "unknown key", err, "UnrecognizedClientException")
}
