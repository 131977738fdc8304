package gke

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/metadata"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/subject"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const adcVariable = "GOOGLE_APPLICATION_CREDENTIALS"

// resolve takes a snapshot of the identity that cfg selects. It runs on every
// cache hit, so it reads only local files, and few of them.
func resolve(cfg *Config) (*identity, error) {
	id := &identity{env: environ.OrProcess(cfg.Env), impersonate: cfg.Impersonate}
	load, find := gcloud.Load, id.findGcloudOrADC
	switch {
	case cfg.injections() > 0:
		load, find = gcloud.FromEnv, id.findInjected
	case cfg.Login == LoginADC:
		load, find = gcloud.FromEnv, func(*Config) error { return id.findADC("") }
	}
	var err error
	if id.gcloud, err = load(id.env); err != nil {
		return nil, err
	}
	if err := find(cfg); err != nil {
		return nil, err
	}
	if err := id.checkNative(); err != nil {
		return nil, err
	}
	if id.subjectKind() == credfile.FromFile {
		from := id.base().Subject
		if id.subjectToken, err = subject.FromFile(id.env.ExpandHome(from.File), from.Format); err != nil {
			return nil, err
		}
	}
	return id, nil
}

// findADC looks for Application Default Credentials. The reason starts with why.
func (id *identity) findADC(why string) error {
	id.login = LoginADC
	if path := id.env.Get(adcVariable); path != "" {
		id.reason = why + adcVariable + " names it"
		return id.readNamed(adcVariable, path, id.readFile)
	}
	if path := id.gcloud.ADCFile(); path != "" {
		id.reason = why + "it is the default file for Application Default Credentials"
		if err := id.readFile(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	id.reason = why + "there is no file of Application Default Credentials"
	return id.useMetadata(metadata.Find(id.env))
}

func (id *identity) useMetadata(server metadata.Server) error {
	id.method, id.metadata, id.source = byMetadata, server, "the metadata server at "+server.Host
	if server.Host == "" {
		return id.noCredentials("nothing shows this to be a Google Cloud machine")
	}
	return nil
}

func (id *identity) readFile(path string) error {
	text, err := textfile.Read(path, credfile.MaxSize)
	if err != nil {
		return err
	}
	return id.parseFile(path, text)
}

func (id *identity) parseFile(name, text string) (err error) {
	if id.file, err = credfile.Parse(name, text); err != nil {
		return err
	}
	id.method, id.fileName, id.fileText = byFile, name, text
	id.source = describe(id.file) + " in " + name
	return nil
}

func describe(f *credfile.File) string {
	switch f.Type {
	case credfile.ServiceAccount:
		return "the service account key"
	case credfile.External:
		return "the federation from " + string(f.Subject.Kind())
	case credfile.ExternalUser:
		return "the workforce login"
	case credfile.Impersonated:
		return describe(f.Base()) + ", with impersonation,"
	default:
		return "the user login"
	}
}

// readNamed reads the file that a setting names, and blames that setting for a
// failure.
func (id *identity) readNamed(setting, path string, read func(path string) error) error {
	err := read(id.env.ExpandHome(path))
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
	isStart := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	return strings.ContainsAny(path, "{\n") || slices.ContainsFunc([]string{"eyJ", "ewo", "ew0K", "ya29."}, isStart)
}

// checkNative hands to gcloud those of its logins that only it can use, and
// refuses such credentials from elsewhere.
func (id *identity) checkNative() error {
	base := id.base()
	isGcloud := id.login == LoginGcloud
	switch {
	case id.method == byAccessToken && len(id.impersonate) == 0:
		return nil
	case id.foreignUniverse() != "":
		id.needsGcloud = "belongs to the universe " + id.foreignUniverse()
	case id.subjectKind() == credfile.FromCertificate, isGcloud && id.gcloud.ClientCertificate.Is(true):
		id.needsGcloud = "needs a client certificate"
	case isGcloud && id.subjectKind() == credfile.FromExecutable && base.Subject.Executable.InteractiveTimeoutMillis != 0:
		id.needsGcloud = "runs an interactive program"
	case isGcloud && base.LacksWorkforceClient():
		id.needsGcloud = "names no project to bill, so it needs gcloud's own OAuth client"
	default:
		return nil
	}
	if !isGcloud {
		return token.ErrConfig.Errorf("%s %s, which is supported only through gcloud", id.source, id.needsGcloud).
			WithRemedy("run: gcloud auth login --cred-file=FILE")
	}
	id.method = byGcloud
	return nil
}
