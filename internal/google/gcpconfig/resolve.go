package gcpconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const adcVariable = "GOOGLE_APPLICATION_CREDENTIALS"

// Resolve decides what a [Config.Checked] configuration selects. It runs on every
// cache hit, so it reads as few files as it can, through memo. If a login is missing,
// it returns its result along with the error, for [Resolved.UserLogin].
func Resolve(cfg Config, memo *safefile.Memo) (*Resolved, error) {
	s := &Resolved{Config: cfg, Env: withEndpoints(cfg.Endpoints, environ.OrProcess(cfg.Env)), Impersonate: cfg.Impersonate, memo: memo}
	load, find := gcloudFromEnv, s.findGcloud
	switch {
	case cfg.Injections() > 0:
		find = s.useInjected
	case cfg.OIDC != "":
		find = s.useOIDC
	case cfg.Login == LoginTerraform:
		find = s.findTerraform
	case cfg.Login == LoginADC:
		s.Login, find = LoginADC, func() error { return s.findADC("") }
	default:
		load = func(env environ.Env) (*Gcloud, error) { return LoadGcloud(memo, env) }
	}
	var err error
	if s.Gcloud, err = load(s.Env); err != nil {
		return nil, err
	}
	if err := find(); errors.Is(err, token.ErrLogin) {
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

func (s *Resolved) useInjected() error {
	s.Reason = "the caller supplied it"
	switch cfg := s.Config; {
	case cfg.TokenSource != nil:
		s.Root, s.Description = TokenSource{cfg.TokenSource}, "the injected token source"
	case cfg.Federation != nil:
		s.Root, s.Description = Exchange{Audience: cfg.Federation.Audience, Token: cfg.Federation.Token}, "the federation through "+cfg.Federation.Audience
	default:
		return s.useInjectedJSON()
	}
	return nil
}

func (s *Resolved) useInjectedJSON() error {
	const name = "CredentialsJSON"
	text, err := safefile.DecodeText(s.Config.CredentialsJSON)
	if err != nil {
		return token.ErrConfig.Errorf("%s: %w", name, err).WithRemedy("encode it as UTF-8")
	}
	if err := s.useJSON(name, text); err != nil || s.Config.TrustCredentialsJSON {
		return err
	}
	if err := s.File().CheckUntrusted(s.Gcloud.TokenURL.Value, s.Gcloud.IAMURL.Value, s.Gcloud.STSURL.Value); err != nil {
		return token.ErrConfig.Errorf("%s is refused: %w", name, err).
			WithRemedy("use a key or Exchange; or, if no tenant can write this JSON, set TrustCredentialsJSON")
	}
	return nil
}

// findADC looks for Application Default Credentials.
func (s *Resolved) findADC(reasonPrefix string) error {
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

func (s *Resolved) useMachine() error {
	server := s.Metadata()
	s.Root, s.Description = Machine{server}, "the metadata server at "+server.Host
	if server.Host == "" {
		return s.NoCredentialsError("this does not appear to be a Google Cloud machine")
	}
	return nil
}

func (s *Resolved) useFile(path string) error {
	text, err := s.memo.ReadText(path, MaxCredentials)
	if err != nil {
		return err
	}
	return s.useJSON(path, text)
}

func (s *Resolved) useJSON(name, text string) error {
	file, err := ParseCredentials(name, text)
	if err == nil {
		s.Root, s.Description = File{Credentials: file, Name: name, Text: text}, file.Describe()+" in "+name
	}
	return err
}

// readSetting calls read with the path that a setting holds, and names the
// setting in any error.
func (s *Resolved) readSetting(setting, path string, read func(path string) error) error {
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
func (s *Resolved) readSubjectToken() error {
	file := s.File()
	if file.SubjectKind() != SubjectFile {
		return nil
	}
	subject := file.Base().Subject
	path := s.Env.ExpandHome(subject.File)
	text, err := s.memo.ReadText(path, MaxCredentials)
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
