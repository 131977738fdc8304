package fakecloud_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestSSOPortalPagesThrottlesAndLogsOut(t *testing.T) {
	cloud := start(t)
	var accounts []fakecloud.SSOAccount
	for i := range 12 {
		accounts = append(accounts, fakecloud.SSOAccount{ID: fmt.Sprintf("%012d", i), Roles: []string{"Admin", "Reader"}})
	}
	login := cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "corp", Region: "eu-west-1", Accounts: accounts})
	client := sso.NewFromConfig(sdkConfig(cloud, fakecloud.Credentials{}))
	list := &sso.ListAccountsInput{AccessToken: &login.AccessToken}

	listed := 0
	for pages := sso.NewListAccountsPaginator(client, list); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		check.NoError(t, err)
		listed += len(page.AccountList)
	}
	if pages := cloud.Count(fakecloud.SSOListAccounts); listed != 12 || pages != 2 {
		t.Errorf("listed %d accounts in %d pages", listed, pages)
	}
	roles, err := client.ListAccountRoles(t.Context(), &sso.ListAccountRolesInput{AccessToken: &login.AccessToken, AccountId: &accounts[11].ID})
	if err != nil || len(roles.RoleList) != 2 {
		t.Errorf("got %+v, %v", roles, err)
	}
	_, err = client.ListAccounts(t.Context(), &sso.ListAccountsInput{AccessToken: &login.AccessToken, MaxResults: new(int32(101))})
	expect(t, "page too large", err, "InvalidRequestException")
	_, err = client.ListAccounts(t.Context(), list, func(o *sso.Options) { o.Region = "us-east-1" })
	expect(t, "another region", err, "UnauthorizedException")

	cloud.SetSSORateLimit(1)
	for err = nil; err == nil; {
		_, err = client.ListAccounts(t.Context(), list)
	}
	expect(t, "over the limit", err, "TooManyRequestsException")
	cloud.SetSSORateLimit(0)

	_, err = client.Logout(t.Context(), &sso.LogoutInput{AccessToken: &login.AccessToken})
	check.NoError(t, err)
	_, err = client.ListAccounts(t.Context(), list)
	expect(t, "after the logout", err, "UnauthorizedException")
}

func TestSSOCodeNeedsItsVerifierAndRedirectURI(t *testing.T) {
	cloud := start(t)
	portal := cloud.AddSSOPortal(fakecloud.SSOPortal{Region: "eu-west-1"})
	client := ssooidc.NewFromConfig(sdkConfig(cloud, fakecloud.Credentials{}))
	registered, err := client.RegisterClient(t.Context(), &ssooidc.RegisterClientInput{
		ClientName: new("test"), ClientType: new("public"), IssuerUrl: &portal.StartURL, Scopes: []string{"sso:account:access"},
		GrantTypes: []string{"authorization_code"}, RedirectUris: []string{"http://127.0.0.1/oauth/callback"},
	})
	check.NoError(t, err)
	const redirectURI = "http://127.0.0.1:4000/oauth/callback"
	verifier := oauth2.GenerateVerifier()
	page := (&oauth2.Config{ClientID: *registered.ClientId, RedirectURL: redirectURI, Endpoint: oauth2.Endpoint{AuthURL: cloud.URL + "/authorize"}}).
		AuthCodeURL("state", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("scopes", "sso:account:access"))
	browser := cloud.Client()
	browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	for _, tc := range []struct{ name, verifier, redirectURI, wantErr string }{
		{"right", verifier, redirectURI, ""},
		{"another verifier", oauth2.GenerateVerifier(), redirectURI, "InvalidGrantException"},
		{"no port", verifier, "http://127.0.0.1/oauth/callback", "InvalidGrantException"},
	} {
		resp, err := browser.Get(page)
		check.NoError(t, err)
		check.NoError(t, resp.Body.Close())
		callback, err := url.Parse(resp.Header.Get("Location"))
		check.NoError(t, err)
		_, err = client.CreateToken(t.Context(), &ssooidc.CreateTokenInput{
			ClientId: registered.ClientId, ClientSecret: registered.ClientSecret, GrantType: new("authorization_code"),
			Code: new(callback.Query().Get("code")), CodeVerifier: &tc.verifier, RedirectUri: &tc.redirectURI,
		})
		expect(t, tc.name, err, tc.wantErr)
	}
}
