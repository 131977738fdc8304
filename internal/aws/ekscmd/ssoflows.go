package ekscmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	callbackHost = "127.0.0.1"
	callbackPath = "/oauth/callback"
)

// authorizationCodeFlow is OAuth's flow for native apps, with PKCE (RFC 8252).
func (l login) authorizationCodeFlow(ctx context.Context, startURL string, prompt showPage) (tokenFile, error) {
	listener, err := net.Listen("tcp", callbackHost+":0")
	if err != nil {
		return tokenFile{}, token.ErrConfig.Errorf("cannot listen for the browser's reply: %w", err).WithRemedy("log in with --use-device-code")
	}
	defer listener.Close()

	c, err := l.register(ctx, ssooidc.RegisterClientInput{
		GrantTypes:   []string{"authorization_code", "refresh_token"},
		RedirectUris: []string{"http://" + callbackHost + callbackPath}, // with no port, so any will do
		IssuerUrl:    &startURL,
	})
	if err != nil {
		return tokenFile{}, err
	}
	config := oauth2.Config{
		ClientID:    c.id,
		Endpoint:    oauth2.Endpoint{AuthURL: c.endpoint.Scheme + "://" + c.endpoint.Host + "/authorize"},
		RedirectURL: "http://" + listener.Addr().String() + callbackPath,
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	scopes := oauth2.SetAuthURLParam("scopes", strings.Join(l.scopes(), " ")) // AWS's name for "scope"
	prompt(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), scopes), "")

	code, err := awaitCode(ctx, listener, state)
	if err != nil {
		return tokenFile{}, err
	}
	return l.createToken(ctx, c, ssooidc.CreateTokenInput{
		GrantType: new("authorization_code"), Code: &code, CodeVerifier: &verifier, RedirectUri: &config.RedirectURL,
	})
}

// awaitCode serves the browser's redirect. It ignores requests that carry neither
// a code nor an error, such as one for an icon.
func awaitCode(ctx context.Context, listener net.Listener, state string) (string, error) {
	replies := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.Method != http.MethodGet || r.URL.Path != callbackPath || cmp.Or(query.Get("code"), query.Get("error")) == "" {
			http.NotFound(w, r)
			return
		}
		if checkReply(query, state) != nil {
			writePage(w, http.StatusBadRequest, "The login failed. kube-cloud-auth has printed the reason.\n")
		} else {
			writePage(w, http.StatusOK, "kube-cloud-auth has your approval. You can close this tab.\n")
		}
		select {
		case replies <- query:
		default:
		}
	})}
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

// writePage sends the whole page at once, since the server is about to close.
func writePage(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// Both the default interval between polls and the step for slowing down, by RFC 8628.
const pollInterval = 5 * time.Second

// deviceFlow has the user confirm a code, in a browser on any machine.
func (l login) deviceFlow(ctx context.Context, startURL string, prompt showPage) (tokenFile, error) {
	c, err := l.register(ctx, ssooidc.RegisterClientInput{})
	if err != nil {
		return tokenFile{}, err
	}
	device, err := l.authorizeDevice(ctx, c, startURL)
	if err != nil {
		return tokenFile{}, err
	}
	prompt(*device.VerificationUriComplete, *device.UserCode)

	interval := cmp.Or(time.Duration(max(device.Interval, 0))*time.Second, pollInterval)
	for expiry := time.Now().Add(time.Duration(device.ExpiresIn) * time.Second); time.Now().Before(expiry); {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return tokenFile{}, ctx.Err()
		}
		file, err := l.createToken(ctx, c, ssooidc.CreateTokenInput{
			GrantType: new("urn:ietf:params:oauth:grant-type:device_code"), DeviceCode: device.DeviceCode,
		})
		switch awsapi.Code(err) {
		case "AuthorizationPendingException":
		case "SlowDownException":
			interval += pollInterval
		case "ExpiredTokenException":
			expiry = time.Time{}
		case "AccessDeniedException":
			return tokenFile{}, errRefused()
		default:
			return file, err
		}
	}
	return tokenFile{}, token.ErrLogin.Errorf("the code %s expired before it was confirmed", *device.UserCode).
		WithRemedy("log in again, and confirm the new code in the browser")
}

type deviceAuthorization = ssooidc.StartDeviceAuthorizationOutput

func (l login) authorizeDevice(ctx context.Context, c oauthClient, startURL string) (*deviceAuthorization, error) {
	return awsapi.Do(ctx, l.API, l.startCall(c.secret), func(ctx context.Context, cfg aws.Config) (*deviceAuthorization, error) {
		out, err := l.API.SSOOIDC(cfg, l.SSO.Region).StartDeviceAuthorization(ctx, &ssooidc.StartDeviceAuthorizationInput{
			ClientId: &c.id, ClientSecret: &c.secret, StartUrl: &startURL,
		})
		if err != nil {
			return nil, err
		}
		// The system would open a file or another scheme's program as readily as a page.
		page := aws.ToString(out.VerificationUriComplete)
		isPage := strings.HasPrefix(page, "https://") || strings.HasPrefix(page, c.endpoint.Scheme+"://")
		if !isPage || out.DeviceCode == nil || out.UserCode == nil || out.ExpiresIn <= 0 {
			return nil, awsapi.ErrBadReply
		}
		return out, nil
	})
}
