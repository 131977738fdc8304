package creds

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// fixed is credentials that are at hand.
type fixed struct {
	keys    aws.Credentials
	subject string
}

func fixedKeys(k awsconfig.Keys) fixed {
	return fixed{newKeys(k.ID, k.Secret, k.SessionToken, k.Expiry), k.String()}
}

func (f fixed) key() (token.Key, error) {
	return token.NewKey("aws/keys", f.keys.AccessKeyID, f.keys.SecretAccessKey, f.keys.SessionToken), nil
}

func (f fixed) get(context.Context, Demand) (Session, error) {
	key, _ := f.key()
	return alive(Session{Keys: f.keys, Key: key, Subject: f.subject}, "get new keys")
}

// alive refuses a session that has expired.
func alive(s Session, remedy string) (Session, error) {
	if expiry := s.Expiry(); !expiry.IsZero() && !time.Now().Before(expiry) {
		return Session{}, token.ErrLogin.Errorf("the credentials from %s expired %s ago", s.Subject, awsapi.Roughly(time.Since(expiry))).
			WithRemedy("%s, or check this machine's clock", remedy)
	}
	return s, nil
}

// provider is the caller's own source, which does its own caching.
type provider struct {
	*Chain
	root awsconfig.Provider
}

func (p provider) key() (token.Key, error) { return token.NewKey("aws/provider", p.root.CacheKey), nil }

func (p provider) get(ctx context.Context, d Demand) (Session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.API.Timeout)
	defer cancel()
	keys, err := p.root.Provider.Retrieve(ctx)
	// The SDK's cache would serve a revoked session until its end. Its method
	// InvalidateCredentials is no help: for most providers it does nothing, and
	// for the rest it takes keys that come back unchanged for expired.
	if held, ok := p.root.Provider.(*aws.CredentialsCache); ok && err == nil && d.rejects(keys) {
		held.Invalidate()
		keys, err = held.Retrieve(ctx)
	}
	if err == nil && !keys.HasKeys() {
		err = errors.New("it returned no keys")
	}
	if err != nil {
		return Session{}, callbackError(ctx, p.root.String(), err)
	}
	key, _ := p.key()
	return alive(Session{Keys: keys, Key: key, Subject: p.root.String()}, "make the provider refresh them")
}

// callbackError classifies a failure of the caller's code, unless that has.
func callbackError(ctx context.Context, name string, err error) error {
	if _, ok := errors.AsType[*token.Error](err); ok {
		return err
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return token.ErrUnreachable.Errorf("%s gave no answer in time: %w", name, oneLine{err}).WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, oneLine{err}).WithRemedy("correct that, and try again")
}

type oneLine struct{ error }

func (e oneLine) Error() string { return oneline.Of(e.error.Error()) }
func (e oneLine) Unwrap() error { return e.error }
