// Package creds gets the credentials that an [awsconfig.Setup] describes.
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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Chain gets the root credentials, then assumes each role. It serves one call.
type Chain struct {
	Root  awsconfig.Root
	Roles []awsconfig.Role
	API   *awsapi.Client

	Shared  cache.Store // for what other sources and processes may reuse
	Private cache.Store // for the rest

	MFA         func(ctx context.Context, serial string) (string, error)
	Helpers     *token.Helpers
	SaveLogins  bool
	CacheOpaque bool
}

// A Session is a set of credentials and the identity that they belong to.
type Session struct {
	Keys    aws.Credentials
	Key     token.Key // of the inputs that they really came from
	Subject string
}

// FetchOptions says which cached credentials to refuse. The zero value accepts any.
type FetchOptions struct {
	// Renew replaces those that can be replaced with no prompt.
	Renew bool

	// RejectedID, if set, limits Renew to the credentials with this access key ID.
	RejectedID string
}

func (opts FetchOptions) rejects(keys aws.Credentials) bool {
	return opts.Renew && (opts.RejectedID == "" || opts.RejectedID == keys.AccessKeyID)
}

// A step yields credentials. Its key comes from local inputs alone.
type step interface {
	key() (token.Key, error)
	get(ctx context.Context, opts FetchOptions) (Session, error)
}

// Key returns the key of the last step, or the zero Key if the root is opaque.
func (c *Chain) Key() (token.Key, error) {
	if c.opaque() {
		return token.Key{}, nil
	}
	return c.withRoles(c.root(c.Shared), c.Shared).key()
}

// Get returns credentials that have not expired.
func (c *Chain) Get(ctx context.Context, opts FetchOptions) (Session, error) {
	if !c.opaque() {
		return c.withRoles(c.root(c.Shared), c.Shared).get(ctx, opts)
	}
	session, err := c.getOpaque(ctx, opts)
	session.Key = token.Key{}
	return session, err
}

// getOpaque asks the root first, and keys the roles on the credentials that it
// really gives. They go in the shared store only where that saves an MFA prompt.
func (c *Chain) getOpaque(ctx context.Context, opts FetchOptions) (Session, error) {
	root := c.root(c.Private)
	if len(c.Roles) == 0 {
		return root.get(ctx, opts)
	}
	store, rootOpts := c.Private, FetchOptions{Renew: opts.Renew}
	if slices.ContainsFunc(c.Roles, func(r awsconfig.Role) bool { return r.MFASerial != "" }) {
		store, rootOpts = c.Shared, FetchOptions{}
	}
	first, err := root.get(ctx, rootOpts)
	if err != nil {
		return Session{}, err
	}
	return c.withRoles(static{first.Keys, first.Subject}, store).get(ctx, opts)
}

// opaque reports whether the root's identity can change without a change in any
// file or variable, as a helper's or a metadata server's can, and the user has not
// opted in to caching it.
func (c *Chain) opaque() bool {
	switch root := c.Root.(type) {
	case awsconfig.Process, awsconfig.Container, awsconfig.Instance:
		return !c.CacheOpaque
	case awsconfig.Provider:
		return root.CacheKey == ""
	case awsconfig.WebIdentity:
		return root.Callback != nil && root.CacheKey == ""
	}
	return false
}

func (c *Chain) root(store cache.Store) step {
	switch root := c.Root.(type) {
	case awsconfig.Keys:
		return staticKeys(root)
	case awsconfig.Provider:
		return provider{c, root}
	case awsconfig.Login:
		return consoleLogin{c, root} // its file is its cache
	case awsconfig.WebIdentity:
		return cached{step: webIdentity{c, root}, chain: c, store: store}
	case awsconfig.SSO:
		return cached{step: ssoRole{c, root}, chain: c, store: store}
	case awsconfig.Process:
		return cached{step: process{c, root}, chain: c, store: store, noRenew: c.Helpers == nil}
	case awsconfig.Container:
		return cached{step: container{c, root}, chain: c, store: store}
	case awsconfig.Instance:
		return cached{step: instance{c, root}, chain: c, store: store}
	}
	panic(fmt.Sprintf("creds: unknown root %T", c.Root))
}

func (c *Chain) withRoles(last step, store cache.Store) step {
	for _, role := range c.Roles {
		last = cached{step: assumedRole{c, last, role}, chain: c, store: store, noRenew: role.MFASerial != ""}
	}
	return last
}
