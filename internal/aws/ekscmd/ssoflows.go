package ekscmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An attempt is one login to IAM Identity Center, by either of OAuth's flows.
type attempt struct {
	login
	opts     cloud.LoginOptions
	startURL string         // the portal's own
	endpoint *url.URL       // that registered the OAuth client
	file     creds.SSOLogin // with no tokens yet
}

// findPortal follows the redirect from a company's own address to its portal, as the
// AWS CLI does. A portal's host may name its region, which is how a company moves to
// another. Any other URL is left for AWS to judge.
func (a *attempt) findPortal(ctx context.Context) {
	a.startURL = a.SSO.StartURL
	ctx, cancel := context.WithTimeout(ctx, a.API.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.startURL, nil)
	if err != nil || req.URL.Scheme != "https" || isPortal(req.URL) {
		return
	}
	target, err := a.redirectOf(req)
	if err != nil || !isPortal(target) {
		a.API.Logger.WarnContext(ctx, "the start URL does not lead to an AWS access portal", "url", a.startURL, "error", err)
		return
	}
	a.startURL = "https://" + target.Host + strings.TrimRight(target.EscapedPath(), "/")
	regional := regexp.MustCompile(`^[^.]+\.(?:portal\.([a-z0-9-]+)\.(?:app|api)|([a-z0-9-]+)\.portal)\.`)
	if m := regional.FindStringSubmatch(strings.ToLower(target.Hostname())); m != nil && awsconfig.IsRegion(m[1]+m[2]) {
		a.SSO.Region = m[1] + m[2]
	}
}

func (a *attempt) redirectOf(req *http.Request) (*url.URL, error) {
	client, err := httpx.NewClient(a.API.Env, a.API.Network.CABundle)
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

// signIn waits for the user until ctx ends, and saves the login only on success. As in the
// AWS CLI, a legacy profile uses the device flow, and with no scopes gets no refresh token.
func (a *attempt) signIn(ctx context.Context) error {
	if a.SSO.Session == "" {
		return a.deviceFlow(ctx)
	}
	if len(a.SSO.Scopes) == 0 {
		a.SSO.Scopes = []string{awsconfig.DefaultSSOScope}
	}
	// Over SSH, the user's browser cannot reach this machine's loopback.
	overSSH := a.API.Env.Get("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY") != ""
	if *cmp.Or(a.opts.UseDeviceCode, &overSSH) {
		return a.deviceFlow(ctx)
	}
	return a.authorizationCodeFlow(ctx)
}

// show sends the user to a web page.
func (a *attempt) show(page, advice string) {
	fmt.Fprintf(a.opts.Messages, "To log in to %s, approve the request on this page:\n\n", oneline.Of(a.String()))
	fmt.Fprintf(a.opts.Messages, "  %s\n\n%s\n", oneline.Of(page), oneline.Of(advice))
	if !a.opts.NoBrowser && child.OpenBrowser(a.API.Env, page) != nil {
		fmt.Fprintln(a.opts.Messages, "No browser could be started, so open the page yourself.")
	}
}

// register makes an OAuth client. The page that asks for the user's consent shows its name.
func (a *attempt) register(ctx context.Context, in ssooidc.RegisterClientInput) (err error) {
	in.ClientName, in.ClientType, in.Scopes = new("kube-cloud-auth"), new("public"), a.SSO.Scopes
	a.file, err = awsapi.Do(ctx, a.API, a.startCall(), func(ctx context.Context, cfg aws.Config) (creds.SSOLogin, error) {
		out, err := ssooidc.NewFromConfig(cfg).RegisterClient(ctx, &in)
		if err != nil {
			return creds.SSOLogin{}, err
		}
		resp, ok := middleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
		if !ok || aws.ToString(out.ClientId) == "" || aws.ToString(out.ClientSecret) == "" {
			return creds.SSOLogin{}, awsapi.ErrBadReply
		}
		a.endpoint = resp.Request.URL
		return creds.SSOLogin{
			StartURL:              a.SSO.StartURL,
			Region:                a.SSO.Region,
			ClientID:              *out.ClientId,
			ClientSecret:          *out.ClientSecret,
			RegistrationExpiresAt: time.Unix(out.ClientSecretExpiresAt, 0).UTC().Format(time.RFC3339),
		}, nil
	})
	return err
}

func (a *attempt) startCall(secrets ...string) awsapi.Call {
	const remedy = "check the start URL, and that the SSO region is the one of your IAM Identity Center"
	action := "start a login to " + a.SSO.StartURL + " in " + a.SSO.Region
	return awsapi.Call{Action: action, Region: a.SSO.Region, Denied: remedy, Login: remedy, Secrets: secrets}
}

// finish exchanges the user's approval for tokens, and saves them.
func (a *attempt) finish(ctx context.Context, grant ssooidc.CreateTokenInput) error {
	const denied = "ask your administrator whether you may use this portal"
	call := awsapi.Call{Action: "complete the login", Region: a.SSO.Region, Denied: denied, Login: "log in again"}
	file, err := a.file.Redeem(ctx, a.API, call, grant)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(file) // strings cannot fail
	return creds.SaveLogin(ctx, a.API, a.SSO.TokenFile, data)
}

func errRefused() error {
	return token.ErrLogin.Errorf("the login was refused in the browser").WithRemedy("log in again, and allow the request")
}

const (
	callbackHost = "127.0.0.1"
	callbackPath = "/oauth/callback"
)

// authorizationCodeFlow is OAuth's flow for native apps, with PKCE (RFC 8252).
func (a *attempt) authorizationCodeFlow(ctx context.Context) error {
	listener, err := net.Listen("tcp", callbackHost+":0")
	if err != nil {
		return token.ErrConfig.Errorf("cannot listen for the browser's reply: %w", err).WithRemedy("log in with --use-device-code")
	}
	defer listener.Close()

	err = a.register(ctx, ssooidc.RegisterClientInput{
		GrantTypes:   []string{"authorization_code", "refresh_token"},
		RedirectUris: []string{"http://" + callbackHost + callbackPath}, // with no port, so any will do
		IssuerUrl:    &a.startURL,
	})
	if err != nil {
		return err
	}
	config := oauth2.Config{
		ClientID:    a.file.ClientID,
		Endpoint:    oauth2.Endpoint{AuthURL: a.endpoint.Scheme + "://" + a.endpoint.Host + "/authorize"},
		RedirectURL: "http://" + listener.Addr().String() + callbackPath,
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	scopes := oauth2.SetAuthURLParam("scopes", strings.Join(a.SSO.Scopes, " ")) // AWS's name for "scope"
	a.show(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), scopes),
		"If your browser is on another machine, set KUBE_CLOUD_AUTH_USE_DEVICE_CODE=true and try again.")

	code, err := awaitCode(ctx, listener, state)
	if err != nil {
		return err
	}
	return a.finish(ctx, ssooidc.CreateTokenInput{
		GrantType: new("authorization_code"), Code: &code, CodeVerifier: &verifier, RedirectUri: &config.RedirectURL,
	})
}

// awaitCode serves the browser's redirect. It ignores requests that carry neither
// a code nor an error, such as one for an icon.
func awaitCode(ctx context.Context, listener net.Listener, state string) (string, error) {
	replies := make(chan url.Values, 1)
	server := connectproxy.NewServer(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.Method != http.MethodGet || r.URL.Path != callbackPath || cmp.Or(query.Get("code"), query.Get("error")) == "" {
			http.NotFound(w, r)
			return
		}
		status, page := http.StatusOK, "kube-cloud-auth has your approval. You can close this tab.\n"
		if checkReply(query, state) != nil {
			status, page = http.StatusBadRequest, "The login failed. kube-cloud-auth has printed the reason.\n"
		}
		// The whole page is sent at once, since the server is about to close.
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, page)
		_ = http.NewResponseController(w).Flush()
		select {
		case replies <- query:
		default:
		}
	}))
	defer server.Close()
	go func() { _ = server.Serve(listener) }()

	select {
	case query := <-replies:
		return query.Get("code"), checkReply(query, state)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func checkReply(query url.Values, state string) error {
	switch failure := query.Get("error"); {
	case subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(state)) != 1:
		return token.ErrLogin.Errorf("the browser's reply has the wrong state, so it does not belong to this login").
			WithRemedy("close any older login pages, and log in again")
	case failure == "access_denied":
		return errRefused()
	case failure != "":
		return token.ErrLogin.Errorf("the login failed in the browser with the error %.300q", strings.TrimSuffix(failure+": "+query.Get("error_description"), ": ")).
			WithRemedy("log in again, or try --use-device-code")
	}
	return nil
}

// Both the default interval between polls and the step for slowing down, by RFC 8628.
const pollInterval = 5 * time.Second

// deviceFlow has the user confirm a code, in a browser on any machine.
func (a *attempt) deviceFlow(ctx context.Context) error {
	if err := a.register(ctx, ssooidc.RegisterClientInput{}); err != nil {
		return err
	}
	device, err := awsapi.Do(ctx, a.API, a.startCall(a.file.ClientSecret), a.authorizeDevice)
	if err != nil {
		return err
	}
	a.show(*device.VerificationUriComplete, "Check that it shows the code "+*device.UserCode+".")

	interval := cmp.Or(time.Duration(max(device.Interval, 0))*time.Second, pollInterval)
	for expiry := time.Now().Add(time.Duration(device.ExpiresIn) * time.Second); time.Now().Before(expiry); {
		if !wait.Sleep(ctx, interval) {
			return ctx.Err()
		}
		err := a.finish(ctx, ssooidc.CreateTokenInput{
			GrantType: new("urn:ietf:params:oauth:grant-type:device_code"), DeviceCode: device.DeviceCode,
		})
		switch awsapi.Code(err) {
		case "AuthorizationPendingException":
		case "SlowDownException":
			interval += pollInterval
		case "ExpiredTokenException":
			expiry = time.Time{}
		case "AccessDeniedException":
			return errRefused()
		default:
			return err
		}
	}
	return token.ErrLogin.Errorf("the code %s expired before it was confirmed", *device.UserCode).
		WithRemedy("log in again, and confirm the new code in the browser")
}

func (a *attempt) authorizeDevice(ctx context.Context, cfg aws.Config) (*ssooidc.StartDeviceAuthorizationOutput, error) {
	out, err := ssooidc.NewFromConfig(cfg).StartDeviceAuthorization(ctx, &ssooidc.StartDeviceAuthorizationInput{
		ClientId: &a.file.ClientID, ClientSecret: &a.file.ClientSecret, StartUrl: &a.startURL,
	})
	if err != nil {
		return nil, err
	}
	// The system would open a file or another scheme's program as readily as a page.
	page := aws.ToString(out.VerificationUriComplete)
	isPage := strings.HasPrefix(page, "https://") || strings.HasPrefix(page, a.endpoint.Scheme+"://")
	if !isPage || out.DeviceCode == nil || out.UserCode == nil || out.ExpiresIn <= 0 {
		return nil, awsapi.ErrBadReply
	}
	return out, nil
}
