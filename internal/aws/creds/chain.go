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
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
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
