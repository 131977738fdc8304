package creds

import (
	"cmp"
	"context"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/service/signin"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/internal/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/internal/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// consoleLogin is a session that `aws login` has saved.
type consoleLogin struct {
	*Chain
	root awsconfig.Login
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

	text string
	keys aws.Credentials
}

func parseConsoleSession(text string) (s consoleSession, ok bool) {
	if json.Unmarshal([]byte(text), &s) != nil {
		return consoleSession{}, false
	}
	expiry, _ := awsconfig.ParseTime(s.AccessToken.ExpiresAt)
	keys, err := temporary(newKeys(s.AccessToken.AccessKeyID, s.AccessToken.SecretAccessKey, s.AccessToken.SessionToken, expiry))
	s.text, s.keys = text, keys
	return s, err == nil
}

// renewable also checks the key, on which the SDK would otherwise panic.
func (s consoleSession) renewable() bool {
	block, _ := pem.Decode([]byte(s.DPoPKey))
	if block == nil || s.RefreshToken == "" || s.ClientID == "" || s.AccessToken.AccountID == "" {
		return false
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	return err == nil && key.Curve == elliptic.P256()
}

func (l consoleLogin) file() loginFile {
	return loginFile{
		path:   l.root.TokenFile,
		name:   fmt.Sprintf("the console login for profile %q", l.root.Profile),
		remedy: "run: aws login --profile " + shellword.Join(l.root.Profile),
	}
}

func (l consoleLogin) key() (token.Key, error) {
	text, err := l.file().read()
	if err != nil {
		return token.Key{}, err
	}
	return consoleKey(text), nil
}

func consoleKey(text string) token.Key { return token.NewKey("aws/login", text) }

func (l consoleLogin) get(ctx context.Context, d Demand) (Session, error) {
	s, err := l.readSession()
	if err != nil {
		return Session{}, err
	}
	rejected := d.Renew && (d.RejectedID == "" || d.RejectedID == s.keys.AccessKeyID)
	if (rejected || time.Until(s.keys.Expires) < loginMargin) && l.SaveLogins && s.renewable() {
		renewal := l.renew(ctx, s)
		// The file has the last word, since the AWS CLI may have renewed it first.
		if s, err = l.readSession(); err != nil {
			return Session{}, err
		}
		err = renewal
	}
	if !time.Now().Before(s.keys.Expires) {
		return Session{}, l.file().expired(s.keys.Expires, err)
	}
	if err != nil {
		l.API.Logger.WarnContext(ctx, "could not renew the login, so using what is still valid", "expires", s.keys.Expires, "error", err)
	}
	return Session{Keys: s.keys, Key: consoleKey(s.text), Subject: l.root.String()}, nil
}

func (l consoleLogin) readSession() (consoleSession, error) {
	text, err := l.file().read()
	if err != nil {
		return consoleSession{}, err
	}
	s, ok := parseConsoleSession(text)
	if !ok {
		return consoleSession{}, l.file().damaged()
	}
	return s, nil
}

// renew gives the SDK's provider a copy to work on. It renews only what has
// expired, and would rewrite the real file in place, without the fields that it
// does not know.
func (l consoleLogin) renew(ctx context.Context, old consoleSession) error {
	return l.renewLogin(ctx, l.file(), old.text, func(scratch string) (string, error) {
		lapsed := old.consoleGrant
		lapsed.AccessToken.ExpiresAt = formatTime(time.Unix(0, 0))
		text, err := patch(old.text, lapsed)
		if err == nil {
			err = os.WriteFile(scratch, []byte(text), 0o600)
		}
		if err != nil {
			return "", l.file().unwritable(err)
		}
		grant, err := l.refresh(ctx, old, scratch)
		if err != nil {
			return "", err
		}
		return patch(old.text, grant)
	})
}

func (l consoleLogin) refresh(ctx context.Context, old consoleSession, scratch string) (consoleGrant, error) {
	call := awsapi.Call{
		Action:  "renew the console login",
		Denied:  l.file().remedy,
		Login:   l.file().remedy,
		Secrets: []string{old.RefreshToken},
	}
	return awsapi.Do(ctx, l.API, call, func(ctx context.Context, cfg aws.Config) (consoleGrant, error) {
		client := &signinRecorder{client: l.API.Signin(cfg, cmp.Or(l.root.Region, cfg.Region))}
		keys, err := logincreds.New(client, scratch).Retrieve(ctx)
		if err = cmp.Or(client.err, err); err != nil {
			return consoleGrant{}, err
		}
		grant := old.consoleGrant
		grant.AccessToken.AccessKeyID = keys.AccessKeyID
		grant.AccessToken.SecretAccessKey = keys.SecretAccessKey
		grant.AccessToken.SessionToken = keys.SessionToken
		grant.AccessToken.ExpiresAt = formatTime(keys.Expires)
		grant.RefreshToken = client.refreshToken
		return grant, nil
	})
}

// signinRecorder keeps what the SDK's provider does not pass on: the new refresh
// token, and the service's own error.
type signinRecorder struct {
	client       *signin.Client
	refreshToken string
	err          error
}

func (r *signinRecorder) CreateOAuth2Token(ctx context.Context, in *signin.CreateOAuth2TokenInput, opts ...func(*signin.Options)) (*signin.CreateOAuth2TokenOutput, error) {
	out, err := r.client.CreateOAuth2Token(ctx, in, opts...)
	if r.err = err; err == nil && out.TokenOutput != nil {
		r.refreshToken = aws.ToString(out.TokenOutput.RefreshToken)
	}
	return out, err
}
