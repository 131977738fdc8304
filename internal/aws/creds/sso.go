package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type ssoRole struct {
	*Snapshot
	root awsconfig.SSO
}

// ssoGrant is the part of the login's file that a renewal replaces.
type ssoGrant struct {
	AccessToken  string `json:"accessToken"`
	ExpiresAt    string `json:"expiresAt"`
	RefreshToken string `json:"refreshToken"`
}

type ssoLogin struct {
	ssoGrant
	StartURL              string `json:"startUrl"`
	Region                string `json:"region"`
	ClientID              string `json:"clientId"`
	ClientSecret          string `json:"clientSecret"`
	RegistrationExpiresAt string `json:"registrationExpiresAt"`

	text   string
	expiry time.Time
}

func parseSSOLogin(text string) (login ssoLogin, ok bool) {
	if json.Unmarshal([]byte(text), &login) != nil {
		return ssoLogin{}, false
	}
	login.text = text
	login.expiry, ok = awsconfig.ParseTime(login.ExpiresAt)
	return login, ok && login.AccessToken != ""
}

func (l ssoLogin) fileText() string   { return l.text }
func (l ssoLogin) expires() time.Time { return l.expiry }

func (l ssoLogin) renewable() bool {
	end, known := awsconfig.ParseTime(l.RegistrationExpiresAt)
	return l.RefreshToken != "" && l.ClientID != "" && l.ClientSecret != "" && (!known || time.Now().Before(end))
}

func (s ssoRole) file() loginFile {
	name := fmt.Sprintf("the SSO login for profile %q", s.root.Profile)
	if s.root.Profile == "" {
		name = "the login of " + s.root.LoginName()
	}
	return loginFile{path: s.root.TokenFile, name: name, remedy: s.root.LoginRemedy()}
}

// subject ends a session's subject with the SSO login that it comes from, if any.
func (s *Snapshot) subject(session string) string {
	if root, ok := s.Root.(awsconfig.SSO); ok {
		return session + " from " + root.LoginName()
	}
	return session
}

// needsLogin marks an error that a new login would fix.
func (s ssoRole) needsLogin(err error) error {
	if errors.Is(err, errCannotSave) {
		return err
	}
	return remedy.NeedsLogin(err, s.root.TokenFile)
}

func (s ssoRole) key() (token.Key, error) {
	text, err := s.file().read()
	if err != nil {
		return token.Key{}, s.needsLogin(err)
	}
	return s.keyFor(text), nil
}

// keyFor takes the file's text: another user's login is saved under the same name.
func (s ssoRole) keyFor(text string) token.Key {
	return token.NewKey("aws/sso", text, s.API.Network.Endpoints["sso"], s.root.StartURL, s.root.Region, s.root.AccountID, s.root.RoleName)
}

func (s ssoRole) get(ctx context.Context, _ fetchOptions) (Session, error) {
	login, err := s.validLogin(ctx)
	if err != nil {
		return Session{}, err
	}
	call := awsapi.Call{
		Action:  "get " + s.root.String(),
		Denied:  "check the account's ID and the role's name, and that the role is assigned to you",
		Login:   s.file().remedy,
		Secrets: []string{login.AccessToken},
	}
	keys, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		sent := httpx.BeforeSending()
		out, err := s.API.SSO(cfg, s.root.Region).GetRoleCredentials(ctx, &sso.GetRoleCredentialsInput{
			AccessToken: &login.AccessToken,
			AccountId:   &s.root.AccountID,
			RoleName:    &s.root.RoleName,
		})
		if err != nil {
			return aws.Credentials{}, err
		}
		c := out.RoleCredentials
		if c == nil || c.Expiration == 0 {
			return aws.Credentials{}, awsapi.ErrBadReply
		}
		expiry := sent.ExpiresAt(time.UnixMilli(c.Expiration), awsapi.Date(out.ResultMetadata))
		return checkTemporary(newKeys(aws.ToString(c.AccessKeyId), aws.ToString(c.SecretAccessKey), aws.ToString(c.SessionToken), expiry))
	})
	return Session{Keys: keys, Key: s.keyFor(login.text), Subject: s.subject(s.root.String())}, s.needsLogin(err)
}

// validLogin returns a login that has not expired, and renews it if that is near.
func (s ssoRole) validLogin(ctx context.Context) (ssoLogin, error) {
	due := func(l ssoLogin) bool {
		return time.Until(l.expiry) < loginMargin && s.root.Renewable && l.renewable() && s.isFromPortal(l)
	}
	login, err := currentLogin(ctx, s.API, s.file(), s.Config.SaveLogins, parseSSOLogin, due, s.refresh)
	if err == nil && !s.isFromPortal(login) {
		return ssoLogin{}, s.needsLogin(s.file().errorf("is for %s, but the start URL is now %s", login.StartURL, s.root.StartURL))
	}
	return login, s.needsLogin(err)
}

// isFromPortal is needed because a session's file has the same name whatever its start URL.
func (s ssoRole) isFromPortal(l ssoLogin) bool {
	return l.StartURL == "" || s.root.IsPortal(l.StartURL)
}

// SSOAccessToken returns the access token of root's login, which it renews and
// saves if that is due. The account and the role in root are not used.
func SSOAccessToken(ctx context.Context, api *awsapi.Client, root awsconfig.SSO) (string, error) {
	s := &Snapshot{API: api}
	s.Config.SaveLogins = true
	login, err := ssoRole{s, root}.validLogin(ctx)
	return login.AccessToken, err
}

func (s ssoRole) refresh(ctx context.Context, old ssoLogin) (ssoGrant, error) {
	call := awsapi.Call{
		Action:    "renew the SSO login",
		Denied:    s.file().remedy,
		Login:     s.file().remedy,
		Secrets:   []string{old.RefreshToken, old.ClientSecret},
		SingleUse: true,
	}
	return awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (ssoGrant, error) {
		sent := httpx.BeforeSending()
		out, err := s.API.SSOOIDC(cfg, s.root.Region).CreateToken(ctx, &ssooidc.CreateTokenInput{
			GrantType:    new("refresh_token"),
			ClientId:     &old.ClientID,
			ClientSecret: &old.ClientSecret,
			RefreshToken: &old.RefreshToken,
		})
		if err != nil {
			return ssoGrant{}, err
		}
		if aws.ToString(out.AccessToken) == "" || out.ExpiresIn <= 0 {
			return ssoGrant{}, awsapi.ErrBadReply
		}
		return ssoGrant{
			AccessToken:  *out.AccessToken,
			ExpiresAt:    formatTime(sent.ExpiresIn(int64(out.ExpiresIn))),
			RefreshToken: cmp.Or(aws.ToString(out.RefreshToken), old.RefreshToken),
		}, nil
	})
}
