// Package creds gets the credentials that an [awsconfig.Resolved] describes, signs
// EKS tokens with them, and looks clusters up.
//
// Each step that costs a call or a prompt is cached on its own, under a key made
// of the key of the step before it and of its own parameters. No key holds a
// cluster or its region, so one session serves them all. The JSON that is
// stored under the keys is a format that later versions must read.
package creds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Session is a set of credentials and the identity that they belong to.
type Session struct {
	Keys    aws.Credentials
	Key     token.Key // of the inputs that they really came from
	Subject string
}

// fetchOptions says which cached credentials to refuse. The zero value accepts any.
type fetchOptions struct {
	// renew replaces those that can be replaced with no prompt.
	renew bool

	// rejectedID, if set, limits renew to the credentials with this access key ID.
	rejectedID string
}

func (opts fetchOptions) rejects(keys aws.Credentials) bool {
	return opts.renew && (opts.rejectedID == "" || opts.rejectedID == keys.AccessKeyID)
}

// A step yields credentials. Its key comes from local inputs alone.
type step interface {
	key() (token.Key, error)
	get(ctx context.Context, opts fetchOptions) (Session, error)
}

// identityKey returns the key of the last step, or the zero Key if the root is opaque.
func (s *Snapshot) identityKey() (token.Key, error) {
	if s.opaque() {
		return token.Key{}, nil
	}
	return s.withRoles(s.root(s.Config.Store), s.Config.Store).key()
}

// chain returns credentials that have not expired.
func (s *Snapshot) chain(ctx context.Context, opts fetchOptions) (Session, error) {
	if !s.opaque() {
		return s.withRoles(s.root(s.Config.Store), s.Config.Store).get(ctx, opts)
	}
	session, err := s.getOpaque(ctx, opts)
	session.Key = token.Key{}
	return session, err
}

// getOpaque asks the root first, and keys the roles on the credentials that it
// really gives. They go in the shared store only where that saves an MFA prompt.
func (s *Snapshot) getOpaque(ctx context.Context, opts fetchOptions) (Session, error) {
	root := s.root(s.Source.private)
	if len(s.Roles) == 0 {
		return root.get(ctx, opts)
	}
	store, rootOpts := cache.Store(s.Source.private), fetchOptions{renew: opts.renew}
	if slices.ContainsFunc(s.Roles, func(r awsconfig.Role) bool { return r.MFASerial != "" }) {
		store, rootOpts = s.Config.Store, fetchOptions{}
	}
	first, err := root.get(ctx, rootOpts)
	if err != nil {
		return Session{}, err
	}
	return s.withRoles(static{first.Keys, first.Subject}, store).get(ctx, opts)
}

// opaque reports whether the root's identity can change without a change in any
// file or variable, as a helper's or a metadata server's can, and the user has not
// opted in to caching it.
func (s *Snapshot) opaque() bool {
	switch root := s.Root.(type) {
	case awsconfig.Process, awsconfig.Container, awsconfig.Instance:
		return !s.Config.CacheOpaque
	case awsconfig.Provider:
		return root.CacheKey == ""
	case awsconfig.WebIdentity:
		return root.Callback != nil && root.CacheKey == ""
	}
	return false
}

func (s *Snapshot) root(store cache.Store) step {
	switch root := s.Root.(type) {
	case awsconfig.Keys:
		return staticKeys(root)
	case awsconfig.Provider:
		return provider{s, root}
	case awsconfig.ConsoleLogin:
		return consoleLogin{s, root} // its file is its cache
	case awsconfig.WebIdentity:
		return cached{step: webIdentity{s, root}, snapshot: s, store: store}
	case awsconfig.SSO:
		return cached{step: ssoRole{s, root}, snapshot: s, store: store}
	case awsconfig.Process:
		return cached{step: process{s, root}, snapshot: s, store: store, noRenew: s.Config.Helpers == nil}
	case awsconfig.Container:
		return cached{step: container{s, root}, snapshot: s, store: store}
	case awsconfig.Instance:
		return cached{step: instance{s, root}, snapshot: s, store: store}
	}
	panic(fmt.Sprintf("creds: unknown root %T", s.Root))
}

func (s *Snapshot) withRoles(last step, store cache.Store) step {
	for _, role := range s.Roles {
		last = cached{step: assumedRole{s, last, role}, snapshot: s, store: store, noRenew: role.MFASerial != ""}
	}
	return last
}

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
