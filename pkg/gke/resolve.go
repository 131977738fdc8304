package gke

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/metadata"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/subject"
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
		return namedBy(adcVariable, id.readFile(path))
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

func (id *identity) noCredentials(metadataState string) error {
	command := "gcloud auth login"
	if id.login == LoginADC && id.gcloud.Name == "" { // gcloud's login was not looked for
		command = "gcloud auth application-default login"
	}
	return token.ErrLogin.Errorf("no Google credentials: %s, and %s", id.reason, metadataState).
		WithRemedy("run: %s", command)
}

func (id *identity) readFile(path string) error {
	path = id.env.ExpandHome(path)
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

// namedBy adds to an error in reading a file the setting that named the file.
func namedBy(setting string, err error) error {
	pathErr, ok := errors.AsType[*token.Error](err)
	switch {
	case !ok:
		return err
	case strings.Contains(err.Error(), "{"), strings.Contains(err.Error(), "\n"), len(err.Error()) > 1024:
		// The credentials were given in place of their path: do not repeat them.
		return token.ErrConfig.Errorf("%s does not hold the path of a usable file", setting).
			WithRemedy("save the credentials in a file, and give its path")
	}
	return token.ErrConfig.Errorf("%w (named by %s)", pathErr.Err, setting).WithRemedy("%s", pathErr.Remedy)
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
