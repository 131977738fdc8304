package gcpconfig

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Identity is gke.Identity, which documents it. The zero Identity is empty, and
// so an error.
type Identity struct {
	source      oauth2.TokenSource
	federation  Exchange
	json        []byte
	trusted     bool
	environment bool
	cacheKey    string
}

// FromJSON is gke.FromJSON, or gke.FromTrustedJSON.
func FromJSON(data []byte, trusted bool) *Identity {
	return &Identity{json: slices.Clone(data), trusted: trusted}
}

// FromTokenSource is gke.FromTokenSource.
func FromTokenSource(source oauth2.TokenSource) *Identity {
	if v := reflect.ValueOf(source); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		source = nil
	}
	return &Identity{source: source}
}

// FromFederation is gke.FromFederation.
func FromFederation(audience string, oidcToken func(context.Context) (string, error)) *Identity {
	return &Identity{federation: Exchange{Audience: audience, Token: oidcToken}}
}

// FromEnvironment is gke.FromEnvironment.
func FromEnvironment() *Identity { return &Identity{environment: true} }

// WithCacheKey returns a copy of id whose tokens caches may share under key.
func (id *Identity) WithCacheKey(key string) *Identity {
	named := *cmp.Or(id, &Identity{})
	named.cacheKey = key
	return &named
}

// Format prints no secret, whatever the verb.
func (Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Identity") }

// Injected reports whether the caller supplies the identity.
func (c *Config) Injected() bool { return c.Identity != nil && !c.Identity.environment }

func (c *Config) validateIdentity() error {
	switch id := c.Identity; {
	case !c.Injected():
	case c.Login != LoginAuto || c.Account != "":
		return token.ErrConfig.Errorf("an identity was injected, and a login was chosen too").WithRemedy("leave Login and Account empty")
	case id.source == nil && len(id.json) == 0 && (id.federation.Token == nil || !gcpapi.IsWord(id.federation.Audience)):
		return token.ErrConfig.Errorf("the Google identity is empty or incomplete").WithRemedy("check the values that Config.Identity was made from")
	case len(id.json) > MaxCredentials:
		return token.ErrConfig.Errorf("the injected JSON is larger than the limit of %s", safefile.FormatSize(MaxCredentials)).
			WithRemedy("check that it is the input you meant")
	}
	return nil
}

func (s *Resolved) useInjected() error {
	s.Reason = "the caller supplied it"
	switch id := s.Config.Identity; {
	case id.source != nil:
		s.TokenSource, s.Description = id.source, "the injected token source"
	case id.federation.Token != nil:
		s.Exchange, s.Description = &id.federation, "the federation through "+id.federation.Audience
	default:
		return s.useInjectedJSON(id)
	}
	return nil
}

func (s *Resolved) useInjectedJSON(id *Identity) error {
	const name = "the injected JSON"
	text := safefile.DecodeText(id.json)
	if err := s.useJSON(name, text); err != nil || id.trusted {
		return err
	}
	if err := s.File.CheckUntrusted(s.Gcloud.TokenURL.Value, s.Gcloud.IAMURL.Value, s.Gcloud.STSURL.Value); err != nil {
		return token.ErrConfig.Errorf("%s is refused: %w", name, err).
			WithRemedy("use a key or gke.FromFederation; or, if no tenant can write this JSON, gke.FromTrustedJSON")
	}
	return nil
}
