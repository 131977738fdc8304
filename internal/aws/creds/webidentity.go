package creds

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// maxTokenFile is the largest token or login file that is read.
const maxTokenFile = 1 << 20

type webIdentity struct {
	*Snapshot
	root awsconfig.WebIdentity
}

func (w webIdentity) key() (token.Key, error) {
	if w.root.Callback != nil {
		return w.keyFor(""), nil
	}
	jwt, err := readTokenFile(w.root.TokenFile)
	if err != nil {
		return token.Key{}, err
	}
	return w.keyFor(jwt), nil
}

func (w webIdentity) keyFor(jwt string) token.Key {
	proof := token.NewKey("aws/oidc-token", jwt)
	if w.root.Callback != nil {
		proof = token.NewKey("aws/oidc-callback", w.root.CacheKey)
	}
	return w.roleKey("aws/web-identity", proof, w.root.Role)
}

func (w webIdentity) get(ctx context.Context, _ fetchOptions) (Session, error) {
	jwt, err := w.oidcToken(ctx)
	if err != nil {
		return Session{}, err
	}
	role := w.root.Role
	call := awsapi.Call{
		Action:  "assume role " + role.ARN + " by web identity",
		Denied:  "check that the role's trust policy admits the token's issuer, audience and subject",
		Login:   "get a new web identity token",
		Secrets: []string{jwt},
		// STS also says this when it briefly cannot get the issuer's keys.
		Retryable: retry.RetryableErrorCode{Codes: map[string]struct{}{"InvalidIdentityToken": {}}}.IsErrorRetryable,
	}
	keys, err := awsapi.Do(ctx, w.API, call, func(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
		sent := httpx.BeforeSending()
		out, err := w.API.STS(cfg, aws.Credentials{}).AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
			RoleArn:          &role.ARN,
			RoleSessionName:  &role.SessionName,
			DurationSeconds:  new(seconds(role.Duration)),
			WebIdentityToken: &jwt,
			Policy:           awsapi.Optional(role.Policy),
			PolicyArns:       sessionPolicies(role),
		})
		if err != nil {
			return aws.Credentials{}, err
		}
		return keysFromSTS(out.Credentials, sent, out.ResultMetadata)
	})
	return Session{Keys: keys, Key: w.keyFor(jwt), Subject: "role " + role.ARN}, oidc.WithClaims(err, jwt)
}

func (w webIdentity) oidcToken(ctx context.Context) (string, error) {
	if w.root.Callback == nil {
		return readTokenFile(w.root.TokenFile)
	}
	ctx, cancel := context.WithTimeout(ctx, w.API.Timeout)
	defer cancel()
	defer wait.Announce(ctx, w.API.Logger, "the web identity token")()
	jwt, err := w.root.Callback(ctx)
	if jwt = strings.TrimSpace(jwt); err == nil && jwt == "" {
		err = errors.New("it returned an empty token")
	}
	if err != nil {
		return "", callbackError(ctx, "the web identity callback", err)
	}
	return jwt, nil
}

func readTokenFile(file awsconfig.TokenFile) (string, error) {
	text, err := safefile.ReadText(file.Path, maxTokenFile)
	if err != nil {
		if _, statErr := os.Stat(file.Path); statErr != nil {
			err = token.ErrConfig.Errorf("cannot read the file that %s names: %w", file.NamedBy, errors.Unwrap(statErr)).
				WithRemedy("give the path of a file that holds the token, not the token itself")
		}
		return "", err
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", token.ErrLogin.Errorf("the token file %s is empty", file.Path).WithRemedy("check the program that should write it")
	}
	return text, nil
}
