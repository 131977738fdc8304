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

// A consoleLogin is a session that `aws login` has saved.
type consoleLogin struct {
	AccessToken struct {
		storedKeys
		AccountID string `json:"accountId"`
		ExpiresAt string `json:"expiresAt"`
	} `json:"accessToken"`
	RefreshToken string `json:"refreshToken"`
	ClientID     string `json:"clientId"`
	DPoPKey      string `json:"dpopKey"`
	Region       string `json:"signInRegion,omitempty"` // older logins have none
}

func (l consoleLogin) expiry() (at time.Time) {
	if t := l.AccessToken; t.AccessKeyID != "" && t.SecretAccessKey != "" && t.SessionToken != "" && l.DPoPKey != "" {
		at, _ = awsconfig.ParseTime(t.ExpiresAt)
	}
	return at
}

func (l consoleLogin) keys() aws.Credentials { return l.AccessToken.until(l.expiry()) }

func consoleFile(root awsconfig.ConsoleLogin) *loginFile[consoleLogin] {
	return &loginFile[consoleLogin]{
		path:   root.TokenFile,
		name:   fmt.Sprintf("the console login for profile %q", root.Profile),
		remedy: "run: aws login --profile " + shellword.Join(root.Profile),
	}
}

// fromConsoleLogin also returns the private key of the login that it has used.
func (s *Snapshot) fromConsoleLogin(ctx context.Context, root awsconfig.ConsoleLogin, opts fetchOptions) (_ aws.Credentials, proof string, _ error) {
	due := func(l consoleLogin) bool {
		stale := opts.rejects(l.keys()) || time.Until(l.expiry()) < loginMargin
		return stale && l.RefreshToken != "" && l.ClientID != "" && parseProofKey(l.DPoPKey) != nil
	}
	refresh := func(ctx context.Context, l consoleLogin) (consoleLogin, error) { return l.refresh(ctx, s.API, root) }
	file := consoleFile(root)
	err := file.loadValid(ctx, s.API, s.Config.SaveLogins, due, refresh)
	return file.login.keys(), file.login.DPoPKey, err
}

func (l consoleLogin) refresh(ctx context.Context, api *awsapi.Client, root awsconfig.ConsoleLogin) (consoleLogin, error) {
	remedy := consoleFile(root).remedy
	call := awsapi.Call{
		Action:    "renew the console login",
		Region:    cmp.Or(l.Region, root.Region), // only the one that made a login can renew it
		Denied:    remedy,
		Login:     remedy,
		Secrets:   []string{l.RefreshToken},
		SingleUse: true,
	}
	renewed, err := awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (consoleLogin, error) {
		cfg.HTTPClient = dpopClient{cfg.HTTPClient, parseProofKey(l.DPoPKey)}
		sent := httpx.BeforeSending()
		out, err := signin.NewFromConfig(cfg).CreateOAuth2Token(ctx, &signin.CreateOAuth2TokenInput{
			TokenInput: &types.CreateOAuth2TokenRequestBody{
				GrantType:    new("refresh_token"),
				ClientId:     &l.ClientID,
				RefreshToken: &l.RefreshToken,
			},
		})
		if err != nil {
			return consoleLogin{}, err
		}
		return l.renewedBy(out.TokenOutput, sent)
	})
	if lacksPermission(err) {
		err = token.ErrDenied.Errorf("%w (%s)", err, types.OAuth2ErrorCodeInsufficientPermissions).
			WithRemedy("allow signin:CreateOAuth2Token for %s, as the policy SignInLocalDevelopmentAccess does", root.Session)
	}
	return renewed, err
}

func lacksPermission(err error) bool {
	denied, ok := errors.AsType[*types.AccessDeniedException](err)
	return ok && denied.Error_ == types.OAuth2ErrorCodeInsufficientPermissions
}

func (l consoleLogin) renewedBy(reply *types.CreateOAuth2TokenResponseBody, sent httpx.SendTime) (consoleLogin, error) {
	if reply == nil || reply.AccessToken == nil || aws.ToInt32(reply.ExpiresIn) <= 0 {
		return consoleLogin{}, awsapi.ErrBadReply
	}
	issued, expiry := reply.AccessToken, sent.ExpiresIn(int64(*reply.ExpiresIn))
	keys, err := temporaryKeys(issued.AccessKeyId, issued.SecretAccessKey, issued.SessionToken, expiry)
	l.AccessToken.storedKeys = toStored(keys)
	l.AccessToken.ExpiresAt = formatTime(expiry)
	l.RefreshToken = cmp.Or(aws.ToString(reply.RefreshToken), l.RefreshToken)
	return l, err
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
	point, _ := key.PublicKey.Bytes() // a tag, x and y; a parsed key is valid
	header := fmt.Appendf(nil, `{"typ":"dpop+jwt","alg":"ES256","jwk":{"kty":"EC","x":%q,"y":%q,"crv":"P-256"}}`,
		encode(point[1:1+p256Size]), encode(point[1+p256Size:]))
	id, _ := smithyrand.NewUUID(rand.Reader).GetUUID() // that reader never fails
	claims := fmt.Appendf(nil, `{"htm":%q,"htu":%q,"iat":%d,"jti":%q}`, method, url, time.Now().Unix(), id)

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
