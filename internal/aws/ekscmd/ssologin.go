package ekscmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// clientName is shown on the page that asks for the user's consent.
const clientName = "kube-cloud-auth"

// An ssoLogin is the login of one sso-session or legacy profile.
type ssoLogin struct {
	API *awsapi.Client
	SSO awsconfig.SSO // its account and role are not used
}

// A showPage sends the user to a web page. In the device flow, the page shows
// userCode, which is otherwise "".
type showPage func(pageURL, userCode string)

// tokenFile is the AWS CLI's format.
type tokenFile struct {
	StartURL              string    `json:"startUrl"`
	Region                string    `json:"region"`
	AccessToken           string    `json:"accessToken"`
	ExpiresAt             time.Time `json:"expiresAt"`
	RefreshToken          string    `json:"refreshToken,omitempty"`
	ClientID              string    `json:"clientId"`
	ClientSecret          string    `json:"clientSecret"`
	RegistrationExpiresAt time.Time `json:"registrationExpiresAt"`
}

// Start signs the user in, and waits for them until ctx ends. The previous login
// is replaced only on success. As in the AWS CLI, a legacy profile always uses
// the device flow.
func (l ssoLogin) Start(ctx context.Context, useDeviceCode bool, prompt showPage) error {
	flow := l.authorizationCodeFlow
	if useDeviceCode || l.SSO.Session == "" {
		flow = l.deviceFlow
	}
	file, err := flow(ctx, l.resolveStartURL(ctx), prompt)
	if err != nil {
		return err
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return creds.SaveLogin(ctx, l.API, l.SSO.TokenFile, data)
}

// End removes the token file and ends the session at AWS. It reports whether
// there was a login. The file is removed even if AWS cannot be reached.
func (l ssoLogin) End(ctx context.Context) (found bool, err error) {
	// Only a valid access token can end the session, so renew an expired one.
	_, renewal := creds.SSOAccessToken(ctx, l.API, l.SSO)
	accessToken, err := creds.RemoveSSOLogin(ctx, l.API, l.SSO.TokenFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return true, token.ErrConfig.Errorf("cannot remove the login: %w", err).WithRemedy("check the permissions of its directory")
	case renewal == nil:
		call := awsapi.Call{Action: "end the session", Secrets: []string{accessToken}}
		_, err = awsapi.Do(ctx, l.API, call, func(ctx context.Context, cfg aws.Config) (*sso.LogoutOutput, error) {
			return l.API.SSO(cfg, l.SSO.Region).Logout(ctx, &sso.LogoutInput{AccessToken: &accessToken})
		})
	}
	if err = cmp.Or(err, renewal); err == nil || token.KindOf(err) == token.ErrLogin { // it had ended already
		return true, nil
	}
	return true, cmp.Or(token.KindOf(err), token.ErrUnreachable).Errorf("the login is removed, but AWS may still accept a copy of it: %w", err).
		WithRemedy("sign out at %s", l.SSO.StartURL)
}

// scopes returns none for a legacy profile, which so gets no refresh token.
func (l ssoLogin) scopes() []string {
	if l.SSO.Session == "" || len(l.SSO.Scopes) > 0 {
		return l.SSO.Scopes
	}
	return []string{awsconfig.DefaultSSOScope}
}

// A oauthClient is a registered OAuth client.
type oauthClient struct {
	id, secret string
	expiry     time.Time
	endpoint   *url.URL // that registered it
}

func (l ssoLogin) register(ctx context.Context, in ssooidc.RegisterClientInput) (oauthClient, error) {
	in.ClientName, in.ClientType, in.Scopes = new(clientName), new("public"), l.scopes()
	return awsapi.Do(ctx, l.API, l.startCall(), func(ctx context.Context, cfg aws.Config) (oauthClient, error) {
		out, err := l.API.SSOOIDC(cfg, l.SSO.Region).RegisterClient(ctx, &in)
		if err != nil {
			return oauthClient{}, err
		}
		resp, ok := middleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
		if !ok || aws.ToString(out.ClientId) == "" || aws.ToString(out.ClientSecret) == "" {
			return oauthClient{}, awsapi.ErrBadReply
		}
		return oauthClient{*out.ClientId, *out.ClientSecret, time.Unix(out.ClientSecretExpiresAt, 0), resp.Request.URL}, nil
	})
}

func (l ssoLogin) startCall(secrets ...string) awsapi.Call {
	const remedy = "check the start URL, and that the SSO region is the one of your IAM Identity Center"
	return awsapi.Call{Action: "start a login to " + l.SSO.StartURL + " in " + l.SSO.Region, Denied: remedy, Login: remedy, Secrets: secrets}
}

func (l ssoLogin) createToken(ctx context.Context, c oauthClient, in ssooidc.CreateTokenInput) (tokenFile, error) {
	in.ClientId, in.ClientSecret = &c.id, &c.secret
	call := awsapi.Call{
		Action:    "complete the login",
		Denied:    "ask your administrator whether you may use this portal",
		Login:     "log in again",
		Secrets:   []string{c.secret, aws.ToString(in.Code), aws.ToString(in.CodeVerifier), aws.ToString(in.DeviceCode)},
		SingleUse: true,
	}
	return awsapi.Do(ctx, l.API, call, func(ctx context.Context, cfg aws.Config) (tokenFile, error) {
		sent := httpx.BeforeSending()
		out, err := l.API.SSOOIDC(cfg, l.SSO.Region).CreateToken(ctx, &in)
		if err != nil {
			return tokenFile{}, err
		}
		if aws.ToString(out.AccessToken) == "" || out.ExpiresIn <= 0 {
			return tokenFile{}, awsapi.ErrBadReply
		}
		return tokenFile{
			StartURL:              l.SSO.StartURL,
			Region:                l.SSO.Region,
			AccessToken:           *out.AccessToken,
			ExpiresAt:             sent.ExpiresIn(int64(out.ExpiresIn)).UTC().Truncate(time.Second),
			RefreshToken:          aws.ToString(out.RefreshToken),
			ClientID:              c.id,
			ClientSecret:          c.secret,
			RegistrationExpiresAt: c.expiry.UTC(),
		}, nil
	})
}

func errRefused() error {
	return token.ErrLogin.Errorf("the login was refused in the browser").WithRemedy("log in again, and allow the request")
}

// resolveStartURL follows the redirect from a company's own address to its
// portal, as the AWS CLI does. Any other URL is left for AWS to judge.
func (l ssoLogin) resolveStartURL(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, l.API.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.SSO.StartURL, nil)
	if err != nil || req.URL.Scheme != "https" || isPortal(req.URL) {
		return l.SSO.StartURL
	}
	target, err := l.redirectOf(req)
	if err != nil || !isPortal(target) {
		l.API.Logger.WarnContext(ctx, "the start URL does not lead to an AWS access portal", "url", l.SSO.StartURL, "error", err)
		return l.SSO.StartURL
	}
	return "https://" + target.Host + strings.TrimRight(target.EscapedPath(), "/")
}

func (l ssoLogin) redirectOf(req *http.Request) (*url.URL, error) {
	client, err := httpx.NewClient(l.API.Env, l.API.Network.CABundle)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return resp.Location()
}

func isPortal(u *url.URL) bool {
	return u.Scheme == "https" && slices.ContainsFunc([]string{
		".awsapps.com", ".awsapps.cn", ".app.aws", ".app.amazonwebservices.com.cn", ".api.amazonwebservices.eu",
		".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu",
	}, func(domain string) bool { return strings.HasSuffix(strings.ToLower(u.Hostname()), domain) })
}
