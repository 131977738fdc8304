package creds

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Owner signs in, and returns the ARN of the user or role, without a session's name.
func (s *Snapshot) Owner(ctx context.Context) (string, error) {
	_, session, err := s.signIn(ctx, fetchOptions{})
	if err != nil {
		return "", err
	}
	owner, err := s.owner(ctx, session)
	return owner.Value, err
}

// owner caches STS's answer under the keys themselves, so even an opaque source needs
// one call only when its keys change.
func (s *Snapshot) owner(ctx context.Context, session Session) (token.Token, error) {
	return cache.New(keyOwner{s.API, session}, cache.Options{Store: s.Config.Store, Logger: s.API.Logger}).Token(ctx)
}

// A keyOwner is a [token.Source] whose value is the owner of some keys.
type keyOwner struct {
	api     *awsapi.Client
	session Session
}

func (o keyOwner) Key() (token.Key, error) {
	keys, err := static{keys: o.session.Keys}.key()
	return token.NewKey("aws/owner", keys.String()), err
}

func (o keyOwner) Token(ctx context.Context) (token.Token, error) {
	const keptFor = 12 * time.Hour // as long as a role's session can last
	caller, err := o.api.CallerIdentity(ctx, o.session.Keys)
	if err != nil {
		return token.Token{}, err
	}
	name := caller.ARN
	if strings.Contains(name, ":assumed-role/") {
		name = path.Dir(name)
	}
	key, err := o.Key()
	return token.Token{Value: name, Expiry: time.Now().Add(keptFor), Key: key, Subject: "the owner of " + o.session.Subject}, err
}
