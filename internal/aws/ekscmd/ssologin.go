package ekscmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// clientName is shown on the page that asks for the user's consent.
const clientName = "kube-cloud-auth"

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

// signIn waits for the user until ctx ends, and saves the login only on success. As in
// the AWS CLI, a legacy profile always uses the device flow.
func (l login) signIn(ctx context.Context, startURL string, opts cloud.LoginOptions) error {
	// Over SSH, the user's browser cannot reach this machine's loopback.
	overSSH := l.API.Env.Get("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY") != ""
	flow := l.authorizationCodeFlow
	if *cmp.Or(opts.UseDeviceCode, &overSSH) || l.SSO.Session == "" {
		flow = l.deviceFlow
	}
	file, err := flow(ctx, startURL, func(page, userCode string) {
		fmt.Fprintf(opts.Messages, "To log in to %s, approve the request on this page:\n\n  %s\n\n", oneline.Of(l.String()), oneline.Of(page))
		if userCode != "" {
			fmt.Fprintf(opts.Messages, "Check that it shows the code %s.\n", oneline.Of(userCode))
		} else {
			fmt.Fprintln(opts.Messages, "If your browser is on another machine, set KUBE_CLOUD_AUTH_USE_DEVICE_CODE=true and try again.")
		}
		if !opts.NoBrowser && child.OpenBrowser(l.API.Env, page) != nil {
			fmt.Fprintln(opts.Messages, "No browser could be started, so open the page yourself.")
		}
	})
	if err != nil {
		return err
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return creds.SaveLogin(ctx, l.API, l.SSO.TokenFile, data)
}

// scopes returns none for a legacy profile, which so gets no refresh token.
func (l login) scopes() []string {
	if l.SSO.Session == "" || len(l.SSO.Scopes) > 0 {
		return l.SSO.Scopes
	}
	return []string{awsconfig.DefaultSSOScope}
}

// An oauthClient is a registered OAuth client.
type oauthClient struct {
	id, secret string
	expiry     time.Time
	endpoint   *url.URL // that registered it
}

func (l login) register(ctx context.Context, in ssooidc.RegisterClientInput) (oauthClient, error) {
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

func (l login) startCall(secrets ...string) awsapi.Call {
	const remedy = "check the start URL, and that the SSO region is the one of your IAM Identity Center"
	return awsapi.Call{Action: "start a login to " + l.SSO.StartURL + " in " + l.SSO.Region, Denied: remedy, Login: remedy, Secrets: secrets}
}

func (l login) createToken(ctx context.Context, c oauthClient, in ssooidc.CreateTokenInput) (tokenFile, error) {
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
// portal, as the AWS CLI does. A portal's host may name its region, which is how a company
// moves to another. Any other URL is left for AWS to judge.
func (l login) resolveStartURL(ctx context.Context) (startURL, region string) {
	ctx, cancel := context.WithTimeout(ctx, l.API.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.SSO.StartURL, nil)
	if err != nil || req.URL.Scheme != "https" || isPortal(req.URL) {
		return l.SSO.StartURL, l.SSO.Region
	}
	target, err := l.redirectOf(req)
	if err != nil || !isPortal(target) {
		l.API.Logger.WarnContext(ctx, "the start URL does not lead to an AWS access portal", "url", l.SSO.StartURL, "error", err)
		return l.SSO.StartURL, l.SSO.Region
	}
	region = l.SSO.Region
	regional := regexp.MustCompile(`^[^.]+\.(?:portal\.([a-z0-9-]+)\.(?:app|api)|([a-z0-9-]+)\.portal)\.`)
	if m := regional.FindStringSubmatch(strings.ToLower(target.Hostname())); m != nil && awsconfig.IsRegion(m[1]+m[2]) {
		region = m[1] + m[2]
	}
	return "https://" + target.Host + strings.TrimRight(target.EscapedPath(), "/"), region
}

func (l login) redirectOf(req *http.Request) (*url.URL, error) {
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
