package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/signin/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// consoleLogin is a session that `aws login` has saved.
type consoleLogin struct {
	*Snapshot
	root awsconfig.ConsoleLogin
}

// consoleGrant is the part of the login's file that a renewal replaces.
type consoleGrant struct {
	AccessToken struct {
		AccessKeyID     string `json:"accessKeyId"`
		SecretAccessKey string `json:"secretAccessKey"`
		SessionToken    string `json:"sessionToken"`
		AccountID       string `json:"accountId"`
		ExpiresAt       string `json:"expiresAt"`
	} `json:"accessToken"`
	RefreshToken string `json:"refreshToken"`
}

type consoleSession struct {
	consoleGrant
	ClientID string `json:"clientId"`
	DPoPKey  string `json:"dpopKey"`
	Region   string `json:"signInRegion"` // older logins have none

	text string
	keys aws.Credentials
}

func parseConsoleSession(text string) (s consoleSession, ok bool) {
	if json.Unmarshal([]byte(text), &s) != nil {
		return consoleSession{}, false
	}
	expiry, _ := awsconfig.ParseTime(s.AccessToken.ExpiresAt)
	keys, err := checkTemporary(newKeys(s.AccessToken.AccessKeyID, s.AccessToken.SecretAccessKey, s.AccessToken.SessionToken, expiry))
	s.text, s.keys = text, keys
	return s, err == nil && s.DPoPKey != ""
}

func (s consoleSession) fileText() string   { return s.text }
func (s consoleSession) expires() time.Time { return s.keys.Expires }

func (s consoleSession) renewable() bool {
	return s.RefreshToken != "" && s.ClientID != "" && parseProofKey(s.DPoPKey) != nil
}

func (l consoleLogin) file() loginFile {
	return loginFile{
		path:   l.root.TokenFile,
		name:   fmt.Sprintf("the console login for profile %q", l.root.Profile),
		remedy: "run: aws login --profile " + shellword.Join(l.root.Profile),
	}
}

func (l consoleLogin) key() (token.Key, error) {
	s, err := loadLogin(l.file(), parseConsoleSession)
	if err != nil {
		return token.Key{}, err
	}
	return l.keyFor(s), nil
}

// keyFor uses the private key, which is new with each `aws login`. The rest of the
// file changes every few minutes, and a new key could mean another MFA prompt.
func (l consoleLogin) keyFor(s consoleSession) token.Key {
	return token.NewKey("aws/login", l.root.Session, s.DPoPKey)
}

func (l consoleLogin) get(ctx context.Context, opts fetchOptions) (Session, error) {
	due := func(s consoleSession) bool {
		return (opts.rejects(s.keys) || time.Until(s.keys.Expires) < loginMargin) && s.renewable()
	}
	s, err := currentLogin(ctx, l.API, l.file(), l.Config.SaveLogins, parseConsoleSession, due, l.refresh)
	if err != nil {
		return Session{}, err
	}
	return Session{Keys: s.keys, Key: l.keyFor(s), Subject: l.root.String()}, nil
}

func (l consoleLogin) refresh(ctx context.Context, old consoleSession) (consoleGrant, error) {
	call := awsapi.Call{
		Action:    "renew the console login",
		Denied:    l.file().remedy,
		Login:     l.file().remedy,
		Secrets:   []string{old.RefreshToken},
		SingleUse: true,
	}
	grant, err := awsapi.Do(ctx, l.API, call, func(ctx context.Context, cfg aws.Config) (consoleGrant, error) {
		cfg.HTTPClient = dpopClient{cfg.HTTPClient, parseProofKey(old.DPoPKey)}
		sent := httpx.BeforeSending()
		// Only the region that made a login can renew it.
		out, err := l.API.Signin(cfg, cmp.Or(old.Region, l.root.Region, cfg.Region)).CreateOAuth2Token(ctx, &signin.CreateOAuth2TokenInput{
			TokenInput: &types.CreateOAuth2TokenRequestBody{
				GrantType:    new("refresh_token"),
				ClientId:     &old.ClientID,
				RefreshToken: &old.RefreshToken,
			},
		})
		if err != nil {
			return consoleGrant{}, err
		}
		return old.renewedBy(out.TokenOutput, sent)
	})
	if lacksPermission(err) {
		err = token.ErrDenied.Errorf("%w (%s)", err, types.OAuth2ErrorCodeInsufficientPermissions).
			WithRemedy("allow signin:CreateOAuth2Token for %s, as the policy SignInLocalDevelopmentAccess does", l.root.Session)
	}
	return grant, err
}

func lacksPermission(err error) bool {
	denied, ok := errors.AsType[*types.AccessDeniedException](err)
	return ok && denied.Error_ == types.OAuth2ErrorCodeInsufficientPermissions
}

func (g consoleGrant) renewedBy(reply *types.CreateOAuth2TokenResponseBody, sent httpx.SendTime) (consoleGrant, error) {
	if reply == nil || reply.AccessToken == nil || aws.ToInt32(reply.ExpiresIn) <= 0 {
		return consoleGrant{}, awsapi.ErrBadReply
	}
	issued, expiry := reply.AccessToken, sent.ExpiresIn(int64(*reply.ExpiresIn))
	keys, err := checkTemporary(newKeys(aws.ToString(issued.AccessKeyId), aws.ToString(issued.SecretAccessKey), aws.ToString(issued.SessionToken), expiry))
	g.AccessToken.AccessKeyID = keys.AccessKeyID
	g.AccessToken.SecretAccessKey = keys.SecretAccessKey
	g.AccessToken.SessionToken = keys.SessionToken
	g.AccessToken.ExpiresAt = formatTime(expiry)
	g.RefreshToken = cmp.Or(aws.ToString(reply.RefreshToken), g.RefreshToken)
	return g, err
}
