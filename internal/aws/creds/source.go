package creds

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekstoken"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Source is a configuration, and the credentials that its snapshots share. As a
// [token.Renewer] it takes a new snapshot for each call.
type Source struct {
	token.Renewer
	cfg       awsconfig.Config
	private   *cache.Memory          // the credentials that stay within this Source
	outpostID atomic.Pointer[string] // set once a look-up has found a local cluster on Outposts
}

// New checks cfg, whose Cluster may be empty. It does no I/O.
func New(cfg awsconfig.Config) (*Source, error) {
	// Space for a profile's roles and the given ones, each with its root.
	return newSource(cfg, cache.NewMemory(2*(awsconfig.MaxRoles+1)))
}

func newSource(cfg awsconfig.Config, private *cache.Memory) (*Source, error) {
	cfg, err := cfg.Checked()
	if err != nil {
		return nil, err
	}
	if cfg.Store == nil {
		cfg.Store = private
	}
	s := &Source{cfg: cfg, private: private}
	s.Renewer = source.Fresh(func() (token.Renewer, error) { return s.Snapshot(nil) })
	return s, nil
}

// For returns a source with the same credentials for another cluster or region.
// Either may be empty.
func (s *Source) For(cluster, region string) (*Source, error) {
	cfg := s.cfg
	cfg.Cluster, cfg.Region = cluster, region
	return newSource(cfg, s.private)
}

// Snapshot reads the environment, and the files through memo.
func (s *Source) Snapshot(memo *safefile.Memo) (*Snapshot, error) {
	resolved, err := awsconfig.Resolve(s.cfg, memo)
	if err != nil {
		return nil, err
	}
	return &Snapshot{resolved, awsapi.New(resolved), s}, nil
}

// A Snapshot is one reading of a configuration, the environment and the files. The
// key and the token both come from it, so they cannot disagree. It is safe for
// concurrent use.
type Snapshot struct {
	awsconfig.Resolved
	API    *awsapi.Client
	Source *Source
}

// Key implements [token.Source].
func (s *Snapshot) Key() (token.Key, error) {
	if s.opaque() {
		return token.Key{}, nil
	}
	identity, err := s.withRoles(rootStep{s}, nil).key()
	if err != nil {
		return token.Key{}, err
	}
	return s.tokenKey(identity), nil
}

func (s *Snapshot) tokenKey(identity token.Key) token.Key {
	if s.opaque() {
		return token.Key{}
	}
	n := s.Network
	return token.NewKey("eks/token", identity.String(), s.RequiredPrincipal(), s.Cluster.Name, n.Region, strconv.FormatBool(n.FIPS), strconv.FormatBool(n.DualStack))
}

// Token implements [token.Source].
func (s *Snapshot) Token(ctx context.Context) (token.Token, error) {
	return s.mint(ctx, fetchOptions{})
}

// Renew asks for an MFA code only if rejected is the zero Token or has expired anyway.
func (s *Snapshot) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	renewing := *s
	if rejected.Value != "" && (rejected.Expiry.IsZero() || time.Now().Before(rejected.Expiry)) {
		renewing.Config.MFA = nil
	}
	return renewing.mint(ctx, fetchOptions{renew: true, rejectedID: ekstoken.AccessKeyID(rejected.Value)})
}

func (s *Snapshot) mint(ctx context.Context, opts fetchOptions) (token.Token, error) {
	name := s.Cluster.Name
	if name == "" {
		return token.Token{}, awsconfig.ErrNoCluster()
	}
	if id := s.Source.outpostID.Load(); id != nil {
		s.API.Logger.WarnContext(ctx, "a local cluster on Outposts takes only tokens that are minted for its ID", "cluster", name, "id", *id)
	}
	session, err := s.signIn(ctx, opts)
	if err != nil {
		return token.Token{}, err
	}
	signed := time.Now().Truncate(time.Second) // as the token states it
	value, err := ekstoken.Sign(ctx, session.Keys, name, session.API.Network, signed)
	if err != nil {
		return token.Token{}, err
	}
	expiry := signed.Add(ekstoken.Lifetime)
	if end := session.Keys.Expires; !end.IsZero() && end.Before(expiry) {
		expiry = end
	}
	s.API.Logger.DebugContext(ctx, "signed a token", "cluster", name, "region", session.API.Network.Region, "expires", expiry)
	return token.Token{Value: value, Expiry: expiry, Key: s.tokenKey(session.Key), Subject: "EKS cluster " + name + " with " + session.Subject}, nil
}

// Session signs in.
func (s *Snapshot) Session(ctx context.Context) (Session, error) {
	return s.signIn(ctx, fetchOptions{})
}

// Credentials returns the keys that sign the tokens, and the client to use them with.
func (s *Snapshot) Credentials(ctx context.Context) (*awsapi.Client, aws.Credentials, error) {
	session, err := s.Session(ctx)
	return session.API, session.Keys, err
}

func (s *Snapshot) signIn(ctx context.Context, opts fetchOptions) (Session, error) {
	s.API.Logger.DebugContext(ctx, "chose AWS credentials", "source", s.String(), "because", s.Reason)
	for _, warning := range s.Warnings {
		s.API.Logger.WarnContext(ctx, warning)
	}
	s, err := s.withInstanceRegion(ctx)
	if err != nil {
		return Session{}, err
	}
	session, err := s.chain(ctx, opts)
	session.API = s.API
	if err != nil || s.RequiredPrincipal() == "" {
		return session, err
	}
	owner, err := s.owner(ctx, session)
	if err == nil && owner != s.RequiredPrincipal() {
		err = source.OtherPrincipal(s.RequiredPrincipal(), owner)
	}
	return session, err
}

// Principal asks STS who signs the tokens. ClockSkew is set along with an error
// too, if AWS answered, since a wrong clock is one reason for STS to reject a request.
func (s *Snapshot) Principal(ctx context.Context) (who httpx.Principal, _ error) {
	session, err := s.Session(ctx)
	if err == nil {
		who, err = session.API.CallerIdentity(ctx, session.Keys)
	}
	if err != nil {
		who.ClockSkew = awsapi.SkewOfError(err)
	}
	return who, err
}

// Owner signs in, and returns the ARN of the user or role, without a session's name.
func (s *Snapshot) Owner(ctx context.Context) (string, error) {
	session, err := s.Session(ctx)
	if err != nil {
		return "", err
	}
	return s.owner(ctx, session)
}

// owner caches STS's answer under the keys themselves, so even an opaque source needs
// one call only when its keys change.
func (s *Snapshot) owner(ctx context.Context, session Session) (string, error) {
	const keptFor = 12 * time.Hour // as long as a role's session can last
	key := token.NewKey("aws/owner", keyOf(session.Keys).String())
	ask := func(ctx context.Context, _ *token.Token) (token.Token, error) {
		caller, err := session.API.CallerIdentity(ctx, session.Keys)
		name := caller.Name
		if strings.Contains(name, ":assumed-role/") {
			name = path.Dir(name)
		}
		return token.Token{Value: name, Expiry: time.Now().Add(keptFor), Key: key, Subject: "the owner of " + session.Subject}, err
	}
	src := source.Funcs{KeyFunc: func() (token.Key, error) { return key, nil }, Mint: ask}
	owner, err := cache.New(src, cache.Options{Store: s.Config.Store, Logger: s.API.Logger}).Token(ctx)
	return owner.Value, err
}

// AllNotes returns the likely surprises, such as settings that have no effect.
func (s *Snapshot) AllNotes() []string {
	notes := slices.Concat(s.Warnings, s.Notes)
	if _, onEC2 := s.Root.(awsconfig.Instance); s.RegionGuessed && onEC2 {
		return append(notes, "no region is set, so tokens are signed for the instance's region if its metadata has one")
	} else if s.RegionGuessed {
		return append(notes, "no region is set, so tokens are signed for "+s.Network.Region)
	}
	return notes
}
