package creds

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// static is credentials that need no call.
type static struct {
	keys    aws.Credentials
	subject string
}

func staticKeys(k awsconfig.Keys) static {
	return static{newKeys(k.ID, k.Secret, k.SessionToken, k.Expiry), k.String()}
}

func (f static) key() (token.Key, error) {
	return token.NewKey("aws/keys", f.keys.AccessKeyID, f.keys.SecretAccessKey, f.keys.SessionToken), nil
}

func (f static) get(context.Context, fetchOptions) (Session, error) {
	key, _ := f.key()
	return checkExpiry(Session{Keys: f.keys, Key: key, Subject: f.subject}, "get new keys")
}

// checkExpiry refuses a session that has expired.
func checkExpiry(s Session, remedy string) (Session, error) {
	if expiry := s.Expiry(); !expiry.IsZero() && !time.Now().Before(expiry) {
		return Session{}, token.ErrLogin.Errorf("the credentials from %s expired %s ago", s.Subject, awsapi.Roughly(time.Since(expiry))).
			WithRemedy("%s, or check this machine's clock", remedy)
	}
	return s, nil
}

// provider is the caller's own source, which does its own caching.
type provider struct {
	*Snapshot
	root awsconfig.Provider
}

func (p provider) key() (token.Key, error) { return token.NewKey("aws/provider", p.root.CacheKey), nil }

func (p provider) get(ctx context.Context, opts fetchOptions) (Session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.API.Timeout)
	defer cancel()
	defer wait.Announce(ctx, p.API.Logger, p.root.String())()
	asked := time.Now()
	keys, err := p.root.Provider.Retrieve(ctx)
	// The SDK's cache would serve a revoked session until it expires. Its method
	// InvalidateCredentials is no help: for most providers it does nothing, and
	// for the rest it takes keys that come back unchanged for expired.
	keyCache, isCache := p.root.Provider.(*aws.CredentialsCache)
	if isCache && err == nil && opts.rejects(keys) {
		keyCache.Invalidate()
		keys, err = keyCache.Retrieve(ctx)
	}
	if err == nil && !keys.HasKeys() {
		err = errors.New("it returned no keys")
	}
	if err != nil {
		return Session{}, callbackError(ctx, p.root.String(), err)
	}
	key, _ := p.key()
	session := Session{Keys: keys, Key: key, Subject: p.root.String()}
	// These two serve expired credentials on purpose, to get through an outage.
	if isCache || keys.Source == ec2rolecreds.ProviderName {
		session = p.extendIfExpired(ctx, session, asked)
	}
	return checkExpiry(session, "make the provider refresh them")
}

// callbackError classifies a failure of the caller's code, unless it already has a kind.
func callbackError(ctx context.Context, name string, err error) error {
	switch _, hasKind := errors.AsType[*token.Error](err); {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case hasKind:
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return token.ErrUnreachable.Errorf("%s gave no answer in time: %w", name, remedy.WithText(err, err.Error())).WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, remedy.WithText(err, err.Error())).WithRemedy("correct that, and try again")
}
