package creds

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/signin/types"
	smithyrand "github.com/aws/smithy-go/rand"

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

// The size of a coordinate, and of half a signature, on P-256.
const p256Size = 32

// parseProofKey returns nil for anything but the kind of key that `aws login` makes.
func parseProofKey(text string) *ecdsa.PrivateKey {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil || key.Curve != elliptic.P256() {
		return nil
	}
	return key
}

// dpopClient adds to each request the proof (DPoP, RFC 9449) that we hold the
// login's key. The SDK makes one only inside logincreds, which needs a file that
// it can rewrite in place.
type dpopClient struct {
	next aws.HTTPClient
	key  *ecdsa.PrivateKey
}

func (c dpopClient) Do(req *http.Request) (*http.Response, error) {
	proof, err := signProof(c.key, req.Method, req.URL.String())
	if err != nil {
		return nil, err
	}
	req.Header.Set("DPoP", proof)
	return c.next.Do(req)
}

func signProof(key *ecdsa.PrivateKey, method, url string) (string, error) {
	encode := base64.RawURLEncoding.EncodeToString
	point, err := key.PublicKey.Bytes() // a tag, x and y
	if err != nil {
		return "", err
	}
	header := fmt.Appendf(nil, `{"typ":"dpop+jwt","alg":"ES256","jwk":{"kty":"EC","x":%q,"y":%q,"crv":"P-256"}}`,
		encode(point[1:1+p256Size]), encode(point[1+p256Size:]))
	id, err := smithyrand.NewUUID(rand.Reader).GetUUID()
	if err != nil {
		return "", err
	}
	claims, err := json.Marshal(struct {
		Method   string `json:"htm"`
		URL      string `json:"htu"`
		IssuedAt int64  `json:"iat"`
		ID       string `json:"jti"`
	}{method, url, time.Now().Unix(), id})
	if err != nil {
		return "", err
	}

	signed := encode(header) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return "", err
	}
	signature := make([]byte, 2*p256Size)
	r.FillBytes(signature[:p256Size])
	s.FillBytes(signature[p256Size:])
	return signed + "." + encode(signature), nil
}
