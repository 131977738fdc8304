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
	chain *Chain
	store cache.Store
	keep  bool // a renewal leaves it alone
}

func (c cached) get(ctx context.Context, d Demand) (Session, error) {
	h := &hop{step: c.step}
	source := cache.New(h, cache.Options{Store: c.store, Logger: c.chain.API.Logger.With("tier", "credentials")})
	renew := d.Renew && !c.keep
	if renew && d.RejectedID == "" {
		return decode(source.Refresh(ctx))
	}
	stored, err := source.Token(ctx)
	if err != nil {
		return Session{}, err
	}
	session, err := decode(stored, nil)
	switch {
	case err != nil: // whatever the store held, it must not stand in the way
		return decode(source.Refresh(ctx))
	case renew && !h.ran && session.Keys.AccessKeyID == d.RejectedID:
		return decode(source.Renew(ctx, stored))
	}
	return session, nil
}

// A hop presents a step as a source of tokens, which is what a cache holds.
type hop struct {
	step step
	ran  bool
}

func (h *hop) Key() (token.Key, error) { return h.step.key() }

func (h *hop) Token(ctx context.Context) (token.Token, error) {
	h.ran = true
	return encode(h.step.get(ctx, Demand{}))
}

func (h *hop) Renew(ctx context.Context, _ token.Token) (token.Token, error) {
	return encode(h.step.get(ctx, Demand{Renew: true}))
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

// Expiry returns the zero time for credentials that have no known end.
func (s Session) Expiry() time.Time {
	if !s.Keys.CanExpire {
		return time.Time{}
	}
	return s.Keys.Expires
}
