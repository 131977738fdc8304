package gcpconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const adcVariable = "GOOGLE_APPLICATION_CREDENTIALS"

// Resolve decides what a [Config.Checked] configuration selects. It runs on every
// cache hit, so it reads as few files as it can, through memo. If a login is missing,
// it returns its result along with the error, for [Resolved.UserLogin].
func Resolve(cfg Config, memo *safefile.Memo) (*Resolved, error) {
	s := &Resolved{Config: cfg, Env: environ.OrProcess(cfg.Env), Impersonate: cfg.Impersonate, memo: memo}
	if err := s.checkOrigin(s.findRoot()); errors.Is(err, token.ErrLogin) {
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

// findRoot reads gcloud's files only if its login may be used, and otherwise just its variables.
func (s *Resolved) findRoot() error {
	s.Gcloud = NewGcloud(s.Env)
	switch err := s.Gcloud.read(); {
	case err != nil:
		return err
	case s.Config.Injected():
		return s.useInjected()
	case s.Config.OIDC != "":
		return s.useOIDC()
	case s.Config.Login == LoginTerraform:
		return s.findTerraform()
	case s.Config.Login == LoginADC:
		s.Login = LoginADC
		return s.findADC("")
	}
	return s.findGcloud()
}

// checkOrigin refuses other credentials than those that a context was added with.
func (s *Resolved) checkOrigin(err error) error {
	switch want := s.Env.Get(environ.Require); {
	case want == "" || s.Login == "" || err != nil && !errors.Is(err, token.ErrLogin):
	case s.Origin() == want:
	case err != nil && slices.Contains([]string{"file", "metadata-server"}, want): // it says how to log in
	default:
		return token.ErrLogin.Errorf("the context needs the Google credentials that it was added with (%s), and they are not in use here", want).
			WithRemedy("provide them, or give it others with: kube-cloud-auth kubeconfig set CONTEXT --account EMAIL")
	}
	return err
}

// findADC looks for Application Default Credentials.
func (s *Resolved) findADC(reasonPrefix string) error {
	if path := s.Env.Get(adcVariable); path != "" {
		s.Reason = reasonPrefix + adcVariable + " names it"
		return s.readSetting(adcVariable, path, MaxCredentials, s.useJSON)
	}
	if err := s.useLoginFile(s.Gcloud.adcFile()); !errors.Is(err, fs.ErrNotExist) {
		s.Reason = reasonPrefix + "it is the default file for Application Default Credentials"
		return err
	}
	s.Reason = reasonPrefix + "there is no file of Application Default Credentials"
	return s.useMachine()
}

func (s *Resolved) useMachine() error {
	server := s.Metadata()
	s.Machine, s.Description = &server, "the metadata server at "+server.Host
	s.rootKey = []string{"metadata server", server.Host}
	if server.Host == "" {
		return s.NoCredentialsError("this does not appear to be a Google Cloud machine")
	}
	return s.checkPassedOver()
}

// checkPassedOver fails if a variable names an identity that the login does not read,
// and the machine's would be used in its place. Asking for ADC is asking for just that.
// It also fails for an empty variable that it reads, unless a context requires the machine's.
func (s *Resolved) checkPassedOver() error {
	read := map[LoginKind][]string{LoginADC: {adcVariable}, LoginTerraform: append(TerraformNames(), adcVariable)}
	if name := s.Env.FirstEmpty(read[s.Login]...); name != "" && s.Env.Get(environ.Require) == "" {
		return token.ErrConfig.Errorf("%s is set but empty, which leaves only the machine's own service account", name).
			WithRemedy("give it a value; to use that account, unset it")
	}
	if s.Config.Login.isForApplications() {
		return nil
	}
	const named = "%s, and this login does not read %s, which leaves only the machine's own service account"
	set := TerraformVariables(s.Env)
	if s.Env.Get(terraformImpersonateVariable) != "" && len(s.Impersonate) == 0 {
		set = append(set, terraformImpersonateVariable)
	}
	switch {
	case len(set) > 0:
		return token.ErrConfig.Errorf(named, s.Reason, set[0]).WithRemedy("to use that variable, give Config.Login terraform; to ignore it, give Config.Login adc")
	case s.Env.Get(adcVariable) != "":
		return token.ErrConfig.Errorf(named, s.Reason, adcVariable).WithRemedy("to use that variable, give Config.Login adc; otherwise unset it")
	}
	return nil
}

func (s *Resolved) readFile(path string, limit int64, use func(name, text string) error) error {
	text, err := s.memo.ReadText(path, limit)
	if err != nil {
		return err
	}
	return use(path, text)
}

// useLoginFile uses a file that gcloud may be writing at this moment.
func (s *Resolved) useLoginFile(path string) error {
	if err := s.readFile(path, MaxCredentials, s.useJSON); !isBroken(err) {
		return err
	}
	safefile.AwaitJSON(path, MaxCredentials)
	s.memo.Forget()
	return s.readFile(path, MaxCredentials, s.useJSON)
}

func (s *Resolved) useJSON(name, text string) error {
	file, err := parseCredentials(name, text)
	if err == nil {
		s.File, s.Description = *file, file.describe()+" in "+name
		s.rootKey = []string{"credentials", text}
	}
	return err
}

// readSetting is readFile for the path that a setting holds, and names the
// setting in any error.
func (s *Resolved) readSetting(setting, path string, limit int64, use func(name, text string) error) error {
	err := s.readFile(s.Env.ExpandHome(path), limit, use)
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
	if s.File.SubjectKind() != SubjectFile {
		return nil
	}
	subject := s.File.Base().Subject
	return s.readFile(s.Env.ExpandHome(subject.File), MaxCredentials, func(path, text string) error {
		s.File.SubjectToken = subject.Format.Extract(text)
		if s.File.SubjectToken == "" {
			return token.ErrConfig.Errorf("%s holds no subject token in the format that the credentials name", path).
				WithRemedy("check what writes that file, and the format in credential_source")
		}
		return nil
	})
}

const accessTokenVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"

// findGcloud tries gcloud's sources in gcloud's order. If none is set, LoginAuto
// goes on to Application Default Credentials.
func (s *Resolved) findGcloud() error {
	g := s.Gcloud
	if err := g.Load(s.memo); err != nil {
		return err
	}
	s.Login = LoginGcloud
	if chain := g.Get(impersonateProperty); chain != "" && len(s.Impersonate) == 0 {
		s.Impersonate = trimEach(strings.Split(chain, ","))
	}
	switch {
	case s.Env.Get(accessTokenVariable) != "":
		s.Reason = "that variable comes before every other login"
		return s.useAccessToken(accessTokenVariable, s.Env.Get(accessTokenVariable))
	case g.Get(tokenFileProperty) != "":
		path, from := s.chosenBy(tokenFileProperty)
		return s.readSetting(from, path, gcpapi.MaxToken, s.useAccessToken)
	case g.Get(credentialFileProperty) != "":
		path, from := s.chosenBy(credentialFileProperty)
		return s.readSetting(from, path, MaxCredentials, s.useJSON)
	case s.Config.Account != "":
		s.Reason = "that account was asked for"
		return s.useAccount(s.Config.Account)
	case g.Get(accountProperty) != "":
		account, _ := s.chosenBy(accountProperty)
		return s.useAccount(account)
	case g.missing:
		return g.missingError()
	case s.Config.Login == LoginAuto:
		s.Login = LoginADC
		return s.findADC("gcloud has no active account and ")
	default:
		s.Reason = "gcloud has no active account"
		return s.useMachine()
	}
}

// chosenBy looks a property up, and makes it the reason.
func (s *Resolved) chosenBy(property string) (value, from string) {
	value, from = s.Gcloud.lookup(property)
	s.Reason = property + " is set by " + from
	return value, from
}

func (s *Resolved) useAccessToken(from, text string) error {
	text = strings.TrimSpace(text)
	if !gcpapi.IsWord(text) || len(text) > gcpapi.MaxToken {
		return token.ErrConfig.Errorf("%s does not hold an access token, which is one word of at most 32 KiB", from).
			WithRemedy("put there only what this prints: gcloud auth print-access-token")
	}
	s.AccessToken, s.Description = text, "the access token in "+from
	s.rootKey = []string{"access token", text}
	return nil
}

func (s *Resolved) useAccount(account string) error {
	err := s.useLoginFile(s.Gcloud.LoginFile(account))
	s.Account, s.Description = account, "gcloud's login for "+account
	if err == nil {
		return nil
	}
	s.Machine = new(s.Metadata())
	s.rootKey = []string{"account name", s.Machine.Host, s.Gcloud.Dir}
	switch {
	case s.Gcloud.HasDatabase():
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return token.ErrConfig.Errorf("%w", err).WithRemedy("%s", s.LoginRemedy())
	case s.Machine.Host == "":
		return s.LoginErrorf("gcloud has no login for %s", account)
	}
	return nil
}

func (s *Resolved) whyGcloudIsNeeded() string {
	base, isGcloud := s.File.Base(), s.Login == LoginGcloud
	isWorkforce := base.Type == TypeExternal && strings.Contains(base.Audience, "/workforcePools/")
	switch {
	case s.isPlainAccessToken():
		return ""
	case s.Universe() != defaultUniverse:
		return "belongs to the universe " + s.Universe()
	case base.SubjectKind() == SubjectCertificate, isGcloud && s.Gcloud.is("context_aware/use_client_certificate", true):
		return "needs a client certificate"
	case isGcloud && base.SubjectKind() == SubjectExecutable && base.Subject.Executable.InteractiveTimeoutMillis != 0:
		return "runs an interactive program"
	case isGcloud && isWorkforce && base.UserProject == "" && base.ClientID == "":
		return "names no project to bill, so it needs gcloud's own OAuth client"
	}
	return ""
}

const (
	terraformTokenVariable       = "GOOGLE_OAUTH_ACCESS_TOKEN"
	terraformImpersonateVariable = "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"
)

// TerraformNames returns the credential variables of Terraform's Google provider, in its order.
func TerraformNames() []string {
	return []string{terraformTokenVariable, "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON"}
}

// TerraformVariables returns those of [TerraformNames] that env sets.
func TerraformVariables(env environ.Env) []string {
	return slices.DeleteFunc(TerraformNames(), func(name string) bool { return env.Get(name) == "" })
}

// findTerraform follows that provider, in which each variable holds either the
// credentials or the path of a file with them.
func (s *Resolved) findTerraform() error {
	s.Login = LoginTerraform
	if target := strings.TrimSpace(s.Env.Get(terraformImpersonateVariable)); target != "" && len(s.Impersonate) == 0 {
		if !isServiceAccount(target) {
			return token.ErrConfig.Errorf("%s does not hold the name of a service account", terraformImpersonateVariable).
				WithRemedy("set it to one email address, such as deploy@PROJECT.iam.gserviceaccount.com")
		}
		s.Impersonate = []string{target}
	}
	set := TerraformVariables(s.Env)
	if len(set) == 0 {
		s.Gcloud.Dir = gcloudDir(s.Env.With("CLOUDSDK_CONFIG=")) // Google's Go libraries ignore that variable
		return s.findADC("no variable of Terraform's Google provider is set and ")
	}
	name, value := set[0], s.Env.Get(set[0])
	s.Reason = "Terraform's Google provider would use " + name
	if name == terraformTokenVariable {
		isPath := filepath.IsAbs(value) || value[0] == '.' || value[0] == '~'
		if _, err := os.Stat(value); err != nil && !isPath {
			return s.useAccessToken(name, value)
		}
		return s.readSetting(name, value, gcpapi.MaxToken, s.useAccessToken)
	}
	if text := strings.TrimLeft(value, "\uFEFF \t\r\n"); strings.HasPrefix(text, "{") {
		return s.useJSON(name, text)
	}
	return s.readSetting(name, value, MaxCredentials, s.useJSON)
}

func (s *Resolved) useInjected() error {
	s.Reason = "the caller supplied it"
	given := s.Config.given()
	if key := s.Config.Identity.cacheKey; key != "" {
		s.rootKey = []string{"caller", cmp.Or(given.Exchange, &Exchange{}).Audience, key}
	}
	switch {
	case given.Source != nil:
		s.TokenSource, s.Description = given.Source, "the injected token source"
		return nil
	case given.Exchange != nil:
		s.Exchange, s.Description = given.Exchange, "the federation through "+given.Exchange.Audience
		return nil
	}
	if err := s.useJSON("the injected JSON", safefile.DecodeText(given.JSON)); err != nil || given.Trusted {
		return err
	}
	g := s.Gcloud
	if err := s.File.checkUntrusted(g.Get(tokenHostProperty), g.Get(overrideOf+"iamcredentials"), g.Get(overrideOf+"sts")); err != nil {
		return token.ErrConfig.Errorf("the injected JSON is refused: %w", err).
			WithRemedy("use a key or gke.FromFederation; or, if no tenant can write this JSON, gke.FromTrustedJSON")
	}
	return nil
}

func (s *Resolved) useOIDC() error {
	audience := providerAudience(s.Config.WorkloadIdentityProvider)
	// Unless a provider lists audiences of its own, it accepts its URL.
	job, err := oidc.Load(s.Config.OIDC, cmp.Or(s.Config.OIDCAudience, "https:"+audience), s.Env)
	if err != nil {
		return err
	}
	s.Exchange, s.Description = &Exchange{Audience: audience, Job: job}, "the federation from "+job.String()
	s.rootKey = []string{"job", audience, job.Key().String()}
	s.Reason = "that OIDC source was asked for"
	return nil
}
