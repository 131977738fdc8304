package ekscmd

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Both the default interval between polls and the step for slowing down, by RFC 8628.
const pollInterval = 5 * time.Second

// deviceFlow has the user confirm a code, in a browser on any machine.
func (l ssoLogin) deviceFlow(ctx context.Context, startURL string, prompt showPage) (tokenFile, error) {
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

func (l ssoLogin) authorizeDevice(ctx context.Context, c oauthClient, startURL string) (*deviceAuthorization, error) {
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
