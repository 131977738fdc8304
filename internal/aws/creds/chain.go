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
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Session is a set of credentials and the identity that they belong to.
type Session struct {
	Keys    aws.Credentials
	Key     token.Key // of the inputs that they really came from
	Subject string
	API     *awsapi.Client // to use them with; set by signing in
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

// chain returns credentials that have not expired.
func (s *Snapshot) chain(ctx context.Context, opts fetchOptions) (Session, error) {
	if !s.opaque() {
		return s.withRoles(s.root(s.Config.Store), s.Config.Store).get(ctx, opts)
	}
	root := s.root(s.Source.private)
	if len(s.Roles) == 0 {
		return root.get(ctx, opts)
	}

	// Ask the root first, and key the roles on the credentials that it really gives.
	// They go in the shared store only where that saves an MFA prompt.
	store, rootOpts := cache.Store(s.Source.private), fetchOptions{renew: opts.renew}
	if s.NeedsPrompt() {
		store, rootOpts = s.Config.Store, fetchOptions{}
	}
	first, err := root.get(ctx, rootOpts)
	if err != nil {
		return Session{}, err
	}
	first.Key = keyOf(first.Keys)
	return s.withRoles(first, store).get(ctx, opts)
}

// Credentials that are at hand are a step too.
func (s Session) key() (token.Key, error)                            { return s.Key, nil }
func (s Session) get(context.Context, fetchOptions) (Session, error) { return s, nil }

// NeedsPrompt reports whether a role needs an MFA code.
func (s *Snapshot) NeedsPrompt() bool {
	return slices.ContainsFunc(s.Roles, func(r awsconfig.Role) bool { return r.MFASerial != "" })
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
	switch s.Root.(type) {
	case awsconfig.Keys, awsconfig.Provider, awsconfig.ConsoleLogin:
		return rootStep{s} // a provider does its own caching, and a login's file is its cache
	case awsconfig.Process:
		return cached{step: rootStep{s}, snapshot: s, store: store, noRenew: s.Config.Helpers == nil}
	}
	return cached{step: rootStep{s}, snapshot: s, store: store}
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
	fetched := false
	fetch := func(ctx context.Context, rejected *token.Token) (token.Token, error) {
		fetched = true
		session, err := c.step.get(ctx, fetchOptions{renew: rejected != nil})
		return session.encode(), err
	}
	src := cache.New(source.Funcs{KeyFunc: c.key, Mint: fetch}, cache.Options{Store: c.store, Logger: c.snapshot.API.Logger.With("tier", "credentials")})

	renew := opts.renew && !c.noRenew
	get := src.Token
	if renew && opts.rejectedID == "" {
		get = src.Refresh
	}
	stored, err := get(ctx)
	switch keys := decode(stored).Keys; {
	case err != nil:
		return Session{}, err
	case !keys.HasKeys(): // the entry is not credentials, so replace it
		stored, err = src.Refresh(ctx)
	case renew && !fetched && opts.rejects(keys):
		stored, err = src.Renew(ctx, stored)
	}
	return decode(stored), err
}

// storedKeys is the JSON of keys in our cache, in a console login, and from a helper.
type storedKeys struct {
	AccessKeyID     string `json:"accessKeyId"`
	SecretAccessKey string `json:"secretAccessKey"`
	SessionToken    string `json:"sessionToken,omitempty"`
}

func toStored(keys aws.Credentials) storedKeys {
	return storedKeys{keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken}
}

// until takes the zero time for keys that do not expire.
func (k storedKeys) until(expiry time.Time) aws.Credentials {
	keys := aws.Credentials{AccessKeyID: k.AccessKeyID, SecretAccessKey: k.SecretAccessKey, SessionToken: k.SessionToken}
	keys.CanExpire, keys.Expires = !expiry.IsZero(), expiry
	return keys
}

// temporaryKeys refuses a reply that lacks any part of a session's credentials.
func temporaryKeys(id, secret, sessionToken *string, expiry time.Time) (aws.Credentials, error) {
	keys := storedKeys{aws.ToString(id), aws.ToString(secret), aws.ToString(sessionToken)}.until(expiry)
	if !keys.HasKeys() || keys.SessionToken == "" || expiry.IsZero() {
		return aws.Credentials{}, awsapi.ErrBadReply
	}
	return keys, nil
}

func keyOf(keys aws.Credentials) token.Key {
	return token.NewKey("aws/keys", keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
}

func (s Session) encode() token.Token {
	value, _ := json.Marshal(toStored(s.Keys)) // strings cannot fail
	return token.Token{Value: string(value), Expiry: s.Keys.Expires, Key: s.Key, Subject: subjectPrefix + s.Subject}
}

// decode gives no keys for a value that is not from [Session.encode].
func decode(t token.Token) Session {
	var stored storedKeys
	_ = json.Unmarshal([]byte(t.Value), &stored)
	return Session{Keys: stored.until(t.Expiry), Key: t.Key, Subject: strings.TrimPrefix(t.Subject, subjectPrefix)}
}

// A rootStep yields the first credentials of the chain.
type rootStep struct{ *Snapshot }

func (r rootStep) key() (token.Key, error) {
	proof, err := r.readProof()
	return r.keyFor(proof), err
}

// readProof returns the secret that selects the identity, if that is kept in a file.
func (r rootStep) readProof() (string, error) {
	switch root := r.Root.(type) {
	case awsconfig.WebIdentity:
		return readTokenFile(root.TokenFile, "")
	case awsconfig.Container:
		return readTokenFile(root.TokenFile, root.Token)
	case awsconfig.SSO:
		// The whole text, since another user's login is saved under the same name.
		text, err := ssoFile(root).read()
		return text, needsLogin(err, root)
	case awsconfig.ConsoleLogin:
		// The private key is new with each `aws login`. The rest of the file changes
		// every few minutes, and a new key could mean another MFA prompt.
		file := consoleFile(root)
		err := file.load()
		return file.login.DPoPKey, err
	}
	return "", nil
}

func (r rootStep) keyFor(proof string) token.Key {
	switch root := r.Root.(type) {
	case awsconfig.Keys:
		return token.NewKey("aws/keys", root.ID, root.Secret, root.SessionToken)
	case awsconfig.Provider:
		return token.NewKey("aws/provider", root.CacheKey)
	case awsconfig.WebIdentity:
		return r.roleKey("aws/web-identity", token.NewKey("aws/oidc-token", root.CacheKey, proof), root.Role)
	case awsconfig.SSO:
		return token.NewKey("aws/sso", proof, r.Network.Endpoints["sso"], root.StartURL, root.Region, root.AccountID, root.RoleName)
	case awsconfig.ConsoleLogin:
		return token.NewKey("aws/login", root.Session, proof)
	case awsconfig.Process:
		return processKey(root, r.Env)
	case awsconfig.Container:
		return token.NewKey("aws/container", root.URL, proof)
	case awsconfig.Instance:
		return token.NewKey("aws/instance", root.URL)
	}
	panic(fmt.Sprintf("creds: unknown root %T", r.Root))
}

// get keys its result on the proof that it has really used, since a file may change at any time.
func (r rootStep) get(ctx context.Context, opts fetchOptions) (Session, error) {
	proof, err := r.readProof()
	if err != nil {
		return Session{}, err
	}

	var keys aws.Credentials
	switch root := r.Root.(type) {
	case awsconfig.Keys:
		keys = storedKeys{root.ID, root.Secret, root.SessionToken}.until(root.Expiry)
		keys, err = r.checkExpiry(keys, "get new keys")
	case awsconfig.Provider:
		keys, err = r.fromProvider(ctx, root, opts)
	case awsconfig.WebIdentity:
		keys, err = r.fromWebIdentity(ctx, root, proof)
	case awsconfig.SSO:
		keys, proof, err = r.fromSSO(ctx, root)
	case awsconfig.ConsoleLogin:
		keys, proof, err = r.fromConsoleLogin(ctx, root, opts)
	case awsconfig.Process:
		keys, err = r.fromProcess(ctx, root)
	case awsconfig.Container:
		keys, err = r.fromContainer(ctx, root, proof)
	case awsconfig.Instance:
		keys, err = r.fromInstance(ctx, root)
	}
	return Session{Keys: keys, Key: r.keyFor(proof), Subject: r.subject(r.Root.String())}, err
}

// checkExpiry refuses keys from the root that have expired.
func (s *Snapshot) checkExpiry(keys aws.Credentials, remedy string) (aws.Credentials, error) {
	if !keys.Expires.IsZero() && !time.Now().Before(keys.Expires) {
		return aws.Credentials{}, token.ErrLogin.Errorf("the credentials from %s expired %s ago", s.Root, awsapi.Roughly(time.Since(keys.Expires))).
			WithRemedy("%s, or check this machine's clock", remedy)
	}
	return keys, nil
}

func (s *Snapshot) fromProvider(ctx context.Context, root awsconfig.Provider, opts fetchOptions) (keys aws.Credentials, _ error) {
	asked := time.Now()
	keyCache, isCache := root.Provider.(*aws.CredentialsCache)
	callback := source.Callback{Name: root.String(), Timeout: s.API.Timeout, Logger: s.API.Logger}
	err := callback.Call(ctx, func(ctx context.Context) (err error) {
		keys, err = root.Provider.Retrieve(ctx)
		// The SDK's cache would serve a revoked session until it expires. Its method
		// InvalidateCredentials is no help: for most providers it does nothing, and
		// for the rest it takes keys that come back unchanged for expired.
		if isCache && err == nil && opts.rejects(keys) {
			keyCache.Invalidate()
			keys, err = keyCache.Retrieve(ctx)
		}
		if err == nil && !keys.HasKeys() {
			return errors.New("it returned no keys")
		}
		return err
	})
	switch {
	case err != nil:
		return aws.Credentials{}, err
	case !keys.CanExpire:
		keys.Expires = time.Time{}
	case isCache, keys.Source == ec2rolecreds.ProviderName:
		// These two serve expired credentials on purpose, to get through an outage.
		keys = s.extendIfExpired(ctx, keys, asked)
	}
	return s.checkExpiry(keys, "make the provider refresh them")
}

// maxTokenFile is the largest token or login file that is read.
const maxTokenFile = 1 << 20

// readTokenFile returns fallback if no file is named.
func readTokenFile(file awsconfig.TokenFile, fallback string) (string, error) {
	if file.Path == "" {
		return fallback, nil
	}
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
