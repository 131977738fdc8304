package ekscmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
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
	"github.com/spf13/pflag"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// login is the login to IAM Identity Center of one sso-session or legacy profile.
type login struct {
	API        *awsapi.Client
	SSO        awsconfig.SSO // its account and role are not used
	addSession bool          // the config file does not have it yet
}

func newLogin(resolved awsconfig.Resolved) login {
	root, _ := resolved.Root.(awsconfig.SSO)
	api := awsapi.New(resolved)
	// --timeout is for the whole login, so it can only shorten a call.
	api.Timeout = min(cmp.Or(api.Timeout, httpx.DefaultTimeout), httpx.DefaultTimeout)
	return login{API: api, SSO: root}
}

// Login returns the SSO login at the root of the identity, below any roles.
func (c config) Login(opts cloud.Options) (cloud.Login, error) { return c.login(opts) }

func (c config) login(opts cloud.Options) (login, error) {
	if c.OIDC != "" {
		return login{}, token.ErrConfig.Errorf("the identity is a CI job's OIDC token, which has no login").WithRemedy("choose another context")
	}
	resolved, err := awsconfig.ResolveSSOLogin(c.With(opts), opts.Files)
	return newLogin(resolved), err
}

// sessionLogin returns the login of an sso-session in the config file.
func sessionLogin(name string, opts cloud.Options) (login, error) {
	return config{Config: awsconfig.Config{SSOSession: name}}.login(opts)
}

// portalLogin returns a login that the config file need not have.
func portalLogin(portal awsconfig.SSO, opts cloud.Options) (login, error) {
	resolved, err := awsconfig.ResolveSSOSession(config{Config: awsconfig.Config{Region: portal.Region}}.With(opts), portal)
	return newLogin(resolved), err
}

// bindLogin selects, with none of its flags, the login of the current profile, or
// else of the only sso-session.
func bindLogin(fs *pflag.FlagSet, create bool) func(cloud.Options) (cloud.Login, error) {
	var c config
	var startURL, region string
	fs.StringVar(&c.Profile, "profile", "", "the SSO login of this AWS `profile`")
	fs.StringVar(&c.SSOSession, "sso-session", "", "the login of the sso-session with this `name`")
	if create {
		fs.StringVar(&startURL, "start-url", "", "your AWS access portal's `URL`; adds an sso-session to ~/.aws/config")
		fs.StringVar(&region, "sso-region", "", "the `region` of your IAM Identity Center, with --start-url")
	}
	return func(opts cloud.Options) (cloud.Login, error) {
		switch {
		case c.Profile != "" && c.SSOSession+startURL+region != "":
			return nil, token.ErrConfig.Errorf("both a profile and an sso-session are given").WithRemedy("give one of them")
		case (startURL == "") != (region == ""):
			return nil, token.ErrConfig.Errorf("--start-url and --sso-region need each other").
				WithRemedy("give both; the access portal shows them under Access keys")
		case startURL == "":
			l, err := c.login(opts)
			if names, _ := awsconfig.SSOSessionNames(opts.Files, opts.Env); err != nil && c.Profile+c.SSOSession == "" && len(names) == 1 {
				return sessionLogin(names[0], opts)
			}
			return l, err
		}
		portal, exists, err := awsconfig.NewSSOSession(opts.Env, c.SSOSession, startURL, region)
		if err != nil {
			return nil, err
		}
		l, err := portalLogin(portal, opts)
		l.addSession = !exists
		return l, err
	}
}

// logins includes saved logins that the config file no longer names.
func logins(opts cloud.Options) (all []cloud.Login, _ error) {
	names, _ := awsconfig.SSOSessionNames(opts.Files, opts.Env)
	for _, name := range names {
		if l, err := sessionLogin(name, opts); err == nil {
			all = append(all, l)
		}
	}
	for _, path := range awsconfig.CacheFiles(opts.Env, "sso") {
		if root, ok := creds.SavedSSOLogin(path); ok {
			l, err := portalLogin(root, opts)
			if err != nil {
				return all, err
			}
			all = append(all, l)
		}
	}
	if len(awsconfig.CacheFiles(opts.Env, "login")) > 0 {
		return all, token.ErrConfig.Errorf("console logins remain, since only the AWS CLI can end them").WithRemedy("run: aws logout --all")
	}
	return all, nil
}

func (l login) String() string   { return l.SSO.LoginName() }
func (l login) ID() string       { return l.SSO.TokenFile }
func (l login) LockFile() string { return strings.TrimSuffix(l.SSO.TokenFile, ".json") + ".lock" }
func (l login) CanStart() bool   { return true }

// The AWS CLI renews a login that has less than this left, which is sooner than we do.
const renewalWindow = 15 * time.Minute

// IsNew goes by the OAuth client, which a renewal keeps. The AWS CLI's logins keep it
// too, so they count only if no renewal was due.
func (l login) IsNew(text, old string) bool {
	var saved, before creds.SSOLogin
	_ = json.Unmarshal([]byte(old), &before)
	expiry, _ := awsconfig.ParseTime(before.ExpiresAt)
	due := before.RefreshToken != "" && time.Until(expiry) < renewalWindow
	return json.Unmarshal([]byte(text), &saved) == nil && l.SSO.IsPortal(saved.StartURL) && (saved.ClientID != before.ClientID || !due)
}

// End goes on after a failure, so that as little as possible is left.
func (l login) End(ctx context.Context) (found bool, err error) {
	found, err = creds.EndSSOLogin(ctx, l.API, l.SSO)
	return found, cmp.Or(creds.RemoveCLICredentials(l.API.Env, l.SSO), err)
}

// Start changes the config file only after the login, so that a mistyped URL or
// region is not kept.
func (l login) Start(ctx context.Context, opts cloud.LoginOptions) error {
	env, configured := l.API.Env, l.SSO.Region
	a := attempt{login: l, opts: opts}
	a.findPortal(ctx)
	if err := a.signIn(ctx); err != nil && !errors.Is(context.Cause(ctx), cloud.ErrLoggedIn) {
		return err
	}
	if a.SSO.Region != configured {
		fmt.Fprintf(opts.Messages, "The start URL leads to a portal in %s, which replaces %s as the sso_region.\n", a.SSO.Region, configured)
		if !l.addSession {
			return awsconfig.SetSSORegion(env, a.SSO)
		}
	}
	if !l.addSession {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.API.Timeout) // our own login cancels it too
	defer cancel()
	if err := awsconfig.AddSSOSession(ctx, env, a.SSO); err != nil || opts.NoAdvice {
		return err
	}
	fmt.Fprintf(opts.Messages, "Added %s to %s. To add its clusters, run:\n\n", l, oneline.Of(awsconfig.ConfigPath(env)))
	fmt.Fprintf(opts.Messages, "  kube-cloud-auth kubeconfig add eks --all --sso-session %s --region all\n\n", l.SSO.Session)
	fmt.Fprintf(opts.Messages, "To name the contexts by account and not by ARN, add %s\n", shellword.Join("--alias", "{{.AccountName}}-{{.Name}}"))
	return nil
}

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
	if start, err := url.Parse(a.startURL); err != nil || start.Scheme != "https" || isPortal(start) {
		return
	}
	target, err := a.redirectOf(ctx, a.startURL)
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

func (a *attempt) redirectOf(ctx context.Context, page string) (*url.URL, error) {
	ctx, cancel := context.WithTimeout(ctx, a.API.Timeout)
	defer cancel()
	defer wait.Announce(ctx, a.API.Logger, httpx.Host(page))()
	client, err := httpx.NewClient(a.API.Env, a.API.Network.CABundle)
	if err != nil {
		return nil, err
	}
	resp, err := httpx.Send(ctx, client.Do, httpx.Request{URL: page})
	if err != nil {
		return nil, err
	}
	return url.Parse(resp.Header.Get("Location"))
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
