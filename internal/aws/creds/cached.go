package creds

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// subjectPrefix tells credentials from tokens in a listing of the cache.
const subjectPrefix = "AWS credentials for "

// cached is a step whose result is reused for most of its life.
type cached struct {
	step
	snapshot *Snapshot
	store    cache.Store
	noRenew  bool // renewing would prompt, or is not possible
}

func (c cached) get(ctx context.Context, opts fetchOptions) (Session, error) {
	s := &stepSource{step: c.step}
	source := cache.New(s, cache.Options{Store: c.store, Logger: c.snapshot.API.Logger.With("tier", "credentials")})
	renew := opts.renew && !c.noRenew
	if renew && opts.rejectedID == "" {
		return decode(source.Refresh(ctx))
	}
	stored, err := source.Token(ctx)
	if err != nil {
		return Session{}, err
	}
	session, err := decode(stored, nil)
	switch {
	case err != nil: // the entry is not credentials, so replace it
		return decode(source.Refresh(ctx))
	case renew && !s.ran && session.Keys.AccessKeyID == opts.rejectedID:
		return decode(source.Renew(ctx, stored))
	}
	return session, nil
}

// A stepSource adapts a step to [token.Source], so that it can be cached.
type stepSource struct {
	step step
	ran  bool
}

func (s *stepSource) Key() (token.Key, error) { return s.step.key() }

func (s *stepSource) Token(ctx context.Context) (token.Token, error) {
	s.ran = true
	return encode(s.step.get(ctx, fetchOptions{}))
}

func (s *stepSource) Renew(ctx context.Context, _ token.Token) (token.Token, error) {
	return encode(s.step.get(ctx, fetchOptions{renew: true}))
}

type storedKeys struct {
	AccessKeyID     string `json:"accessKeyId"`
	SecretAccessKey string `json:"secretAccessKey"`
	SessionToken    string `json:"sessionToken,omitempty"`
}

func encode(s Session, err error) (token.Token, error) {
	if err != nil {
		return token.Token{}, err
	}
	value, err := json.Marshal(storedKeys{s.Keys.AccessKeyID, s.Keys.SecretAccessKey, s.Keys.SessionToken})
	return token.Token{Value: string(value), Expiry: s.Expiry(), Key: s.Key, Subject: subjectPrefix + s.Subject}, err
}

func decode(t token.Token, err error) (Session, error) {
	if err != nil {
		return Session{}, err
	}
	var stored storedKeys
	if json.Unmarshal([]byte(t.Value), &stored) != nil || stored.AccessKeyID == "" || stored.SecretAccessKey == "" {
		return Session{}, token.ErrConfig.Errorf("the cache holds an entry that is not AWS credentials").WithRemedy("clear the cache")
	}
	return Session{Keys: newKeys(stored.AccessKeyID, stored.SecretAccessKey, stored.SessionToken, t.Expiry), Key: t.Key, Subject: strings.TrimPrefix(t.Subject, subjectPrefix)}, nil
}

// newKeys takes the zero time for keys that do not expire.
func newKeys(id, secret, sessionToken string, expiry time.Time) aws.Credentials {
	return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: sessionToken, CanExpire: !expiry.IsZero(), Expires: expiry}
}

// Expiry returns the zero time for credentials that have no known expiry.
func (s Session) Expiry() time.Time {
	if !s.Keys.CanExpire {
		return time.Time{}
	}
	return s.Keys.Expires
}
