package gcpconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const adcVariable = "GOOGLE_APPLICATION_CREDENTIALS"

// A Login says where to look for credentials. Package gke documents the values.
type Login string

// The logins.
const (
	LoginAuto      Login = "auto"
	LoginGcloud    Login = "gcloud"
	LoginADC       Login = "adc"
	LoginTerraform Login = "terraform"
)

// Options are the caller's choices, already validated.
type Options struct {
	Login       Login
	Account     string
	Project     string
	Impersonate []string
	CacheKey    string
	CacheOpaque bool

	// OIDC replaces the user's logins with federation through Provider.
	OIDC, OIDCAudience, Provider string

	// Injected or JSON replaces the user's logins. Unless TrustJSON is set, JSON
	// may not name local files, programs, or servers other than Google's.
	Injected  Root
	JSON      []byte
	TrustJSON bool
}

// Resolve takes a snapshot of the identity that opts and env select. It runs on
// every cache hit, so it reads as few files as it can. If a login is missing, it
// returns the setup along with the error, for [Setup.UserLogin].
func Resolve(opts Options, env environ.Env) (*Setup, error) {
	s := &Setup{Env: env, Impersonate: opts.Impersonate, Project: opts.Project, CacheKey: opts.CacheKey, CacheOpaque: opts.CacheOpaque}
	load, find := gcloud.Load, s.findGcloud
	switch {
	case opts.Injected != nil, opts.JSON != nil:
		load, find = gcloud.FromEnv, s.useInjected
	case opts.OIDC != "":
		load, find = gcloud.FromEnv, s.useOIDC
	case opts.Login == LoginTerraform:
		load, find = gcloud.FromEnv, s.findTerraform
	case opts.Login == LoginADC:
		s.Login = LoginADC
		load, find = gcloud.FromEnv, func(Options) error { return s.findADC("") }
	}
	var err error
	if s.Gcloud, err = load(env); err != nil {
		return nil, err
	}
	if err := find(opts); errors.Is(err, token.ErrLogin) {
		return s, err
	} else if err != nil {
		return nil, err
	}
	if s.NeedsGcloud = s.whyGcloudIsNeeded(); s.NeedsGcloud != "" && s.Login != LoginGcloud {
		return nil, token.ErrConfig.Errorf("%s %s, which is supported only through gcloud", s.Description, s.NeedsGcloud).
			WithRemedy("run: gcloud auth login --cred-file=FILE")
	}
	if err := s.readSubjectToken(); err != nil {
		if s.Account == "" {
			return nil, err
		}
		// gcloud keeps its access token for an hour, and a job may delete the file sooner.
		s.NeedsGcloud = cmp.Or(s.NeedsGcloud, "has no subject token ("+err.Error()+")")
	}
	return s, nil
}

func (s *Setup) useInjected(opts Options) error {
	s.Root, s.Reason = opts.Injected, "the caller supplied it"
	switch root := s.Root.(type) {
	case TokenSource:
		s.Description = "the injected token source"
	case Federation:
		s.Description = "the federation through " + root.Audience
	default:
		return s.useInjectedJSON(opts)
	}
	return nil
}

func (s *Setup) useInjectedJSON(opts Options) error {
	const name = "CredentialsJSON"
	text, err := safefile.DecodeText(opts.JSON)
	if err != nil {
		return token.ErrConfig.Errorf("%s: %w", name, err).WithRemedy("encode it as UTF-8")
	}
	if err := s.useJSON(name, text); err != nil || opts.TrustJSON {
		return err
	}
	if err := s.File().CheckUntrusted(s.Gcloud.TokenURL.Value, s.Gcloud.IAMURL.Value, s.Gcloud.STSURL.Value); err != nil {
		return token.ErrConfig.Errorf("%s is refused: %w", name, err).
			WithRemedy("use a key or Federation; or, if no tenant can write this JSON, set TrustCredentialsJSON")
	}
	return nil
}

// findADC looks for Application Default Credentials.
func (s *Setup) findADC(reasonPrefix string) error {
	if path := s.Env.Get(adcVariable); path != "" {
		s.Reason = reasonPrefix + adcVariable + " names it"
		return s.readSetting(adcVariable, path, s.useFile)
	}
	if path := s.Gcloud.ADCFile(); path != "" {
		s.Reason = reasonPrefix + "it is the default file for Application Default Credentials"
		if err := s.useFile(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	s.Reason = reasonPrefix + "there is no file of Application Default Credentials"
	return s.useMachine()
}

func (s *Setup) useMachine() error {
	server := s.Metadata()
	s.Root, s.Description = Machine{server}, "the metadata server at "+server.Host
	if server.Host == "" {
		return s.NoCredentialsError("this does not appear to be a Google Cloud machine")
	}
	return nil
}

func (s *Setup) useFile(path string) error {
	text, err := safefile.ReadText(path, credfile.MaxSize)
	if err != nil {
		return err
	}
	return s.useJSON(path, text)
}

func (s *Setup) useJSON(name, text string) error {
	file, err := credfile.Parse(name, text)
	if err == nil {
		s.Root, s.Description = File{File: file, Name: name, Text: text}, file.Describe()+" in "+name
	}
	return err
}

// readSetting calls read with the path that a setting holds, and names the
// setting in any error.
func (s *Setup) readSetting(setting, path string, read func(path string) error) error {
	err := read(s.Env.ExpandHome(path))
	failure, ok := errors.AsType[*token.Error](err)
	switch {
	case !ok:
		return err
	case looksSecret(path):
		return token.ErrConfig.Errorf("%s seems to hold credentials, but takes the path of a file", setting).
			WithRemedy("save them in a file, and give its path")
	case errors.Is(err, fs.ErrNotExist):
		failure = failure.WithRemedy("correct that setting, or remove it")
	}
	return token.ErrConfig.Errorf("%w (named by %s)", failure.Err, setting).WithRemedy("%s", failure.Remedy)
}

// looksSecret recognises JSON, JSON in base64, and an access token.
func looksSecret(path string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	isLongBase64 := len(path) > 255 && !strings.Contains(path, ".") // as after a byte order mark
	return isLongBase64 || strings.ContainsAny(path, "{\n") || slices.ContainsFunc([]string{"eyJ", "ewo", "ew0K", "ya29."}, hasPrefix)
}

// readSubjectToken reads the token of federation from a file. That token selects
// the identity, so it belongs in the snapshot.
func (s *Setup) readSubjectToken() error {
	file := s.File()
	if file.SubjectKind() != credfile.FromFile {
		return nil
	}
	subject := file.Base().Subject
	path := s.Env.ExpandHome(subject.File)
	text, err := safefile.ReadText(path, credfile.MaxSize)
	if err != nil {
		return err
	}
	if file.SubjectToken = subject.Format.Extract(text); file.SubjectToken == "" {
		return token.ErrConfig.Errorf("%s holds no subject token in the format that the credentials name", path).
			WithRemedy("check what writes that file, and the format in credential_source")
	}
	s.Root = file
	return nil
}
