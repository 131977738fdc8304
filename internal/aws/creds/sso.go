package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type ssoRole struct {
	*Chain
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

func (l ssoLogin) renewable() bool {
	end, known := awsconfig.ParseTime(l.RegistrationExpiresAt)
	return l.RefreshToken != "" && l.ClientID != "" && l.ClientSecret != "" && (!known || time.Now().Before(end))
}

func (s ssoRole) file() loginFile {
	return loginFile{
		path:   s.root.TokenFile,
		name:   fmt.Sprintf("the SSO login for profile %q", s.root.Profile),
		remedy: "run: aws sso login --profile " + shellword.Join(s.root.Profile),
	}
}

func (s ssoRole) key() (token.Key, error) {
	text, err := s.file().read()
	if err != nil {
		return token.Key{}, err
	}
	return s.keyFor(text), nil
}

// keyFor takes the file's text: another user's login is saved under the same name.
func (s ssoRole) keyFor(text string) token.Key {
	return token.NewKey("aws/sso", text, s.API.Network.Endpoints.SSO, s.root.Region, s.root.AccountID, s.root.RoleName)
}

func (s ssoRole) get(ctx context.Context, _ FetchOptions) (Session, error) {
	login, err := s.validLogin(ctx)
	if err != nil {
		return Session{}, err
	}
	call := awsapi.Call{
		Action:  "get " + s.root.String(),
		Denied:  "check sso_account_id and sso_role_name, and that the role is assigned to you",
		Login:   s.file().remedy,
		Secrets: []string{login.AccessToken},
	}
	keys, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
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
		return checkTemporary(newKeys(aws.ToString(c.AccessKeyId), aws.ToString(c.SecretAccessKey), aws.ToString(c.SessionToken), time.UnixMilli(c.Expiration)))
	})
	return Session{Keys: keys, Key: s.keyFor(login.text), Subject: s.root.String()}, err
}

func (s ssoRole) readLogin() (ssoLogin, error) {
	return loadLogin(s.file(), parseSSOLogin)
}

// validLogin returns a login that has not expired, and renews it if that is near.
func (s ssoRole) validLogin(ctx context.Context) (ssoLogin, error) {
	login, err := s.readLogin()
	if err != nil {
		return ssoLogin{}, err
	}
	if time.Until(login.expiry) < loginMargin && s.SaveLogins && s.root.Renewable && login.renewable() {
		renewal := s.renew(ctx, login)
		// Read the file again, since the AWS CLI may have renewed it first.
		if login, err = s.readLogin(); err != nil {
			return ssoLogin{}, err
		}
		err = renewal
	}
	if !time.Now().Before(login.expiry) {
		return ssoLogin{}, s.file().expired(login.expiry, err)
	}
	return login, nil
}

func (s ssoRole) renew(ctx context.Context, old ssoLogin) error {
	return renewLogin(ctx, s.Chain, s.file(), old.text, func(ctx context.Context) (ssoGrant, error) { return s.refresh(ctx, old) })
}

func (s ssoRole) refresh(ctx context.Context, old ssoLogin) (ssoGrant, error) {
	call := awsapi.Call{
		Action:  "renew the SSO login",
		Denied:  s.file().remedy,
		Login:   s.file().remedy,
		Secrets: []string{old.RefreshToken, old.ClientSecret},
	}
	return awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (ssoGrant, error) {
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
			ExpiresAt:    formatTime(time.Now().Add(time.Duration(out.ExpiresIn) * time.Second)),
			RefreshToken: cmp.Or(aws.ToString(out.RefreshToken), old.RefreshToken),
		}, nil
	})
}
