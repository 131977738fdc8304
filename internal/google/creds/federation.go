package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// fromExternalAccount fetches the subject token here. x/oauth2 would read the
// process's environment, run a program unasked, and quote the token in errors.
func (c *chain) fromExternalAccount(ctx context.Context, f *gcpconfig.Credentials) (_ *oauth2.Token, err error) {
	cfg := externalaccount.Config{
		Audience:                 f.Audience,
		SubjectTokenType:         f.SubjectTokenType,
		ClientID:                 f.ClientID,
		ClientSecret:             f.ClientSecret,
		WorkforcePoolUserProject: f.UserProject,
	}
	subjectToken := c.File.SubjectToken
	switch f.Subject.Kind() {
	case gcpconfig.SubjectURL:
		subjectToken, err = c.subjectFromURL(ctx, f.Subject)
	case gcpconfig.SubjectExecutable:
		subjectToken, err = c.subjectFromExecutable(ctx, f)
	case gcpconfig.SubjectAWS:
		cfg.AwsSecurityCredentialsSupplier, err = c.subjectFromAWS(ctx, f.Subject)
	}
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, cfg, subjectToken)
}

func (c *chain) subjectFromURL(ctx context.Context, s gcpconfig.Subject) (string, error) {
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	extract := func(_ http.Header, body []byte) (string, bool) {
		subjectToken := s.Format.Extract(string(body))
		return subjectToken, subjectToken != "" && len(subjectToken) <= gcpconfig.MaxCredentials
	}
	subjectToken, err := gcpapi.Do(ctx, &c.API, httpx.Request{URL: s.URL, Header: header}, extract)
	if denial := gcpapi.AsDenied(err); denial != nil {
		return "", token.ErrLogin.Errorf("cannot get the subject token: %w", denial).
			WithRemedy("check the url and headers in credential_source; those of a CI job expire with the job")
	}
	return subjectToken, err
}

// exchange has Google's Security Token Service turn a subject token into an
// access token. With no subjectToken, cfg has the supplier.
func (c *chain) exchange(ctx context.Context, cfg externalaccount.Config, subjectToken string) (*oauth2.Token, error) {
	if subjectToken != "" {
		cfg.SubjectTokenSupplier = staticSubject(subjectToken)
	}
	cfg.TokenURL, cfg.Scopes = c.TokenURL(), scopes()
	t, err := c.API.OAuth(ctx, cfg.TokenURL, nil, func(ctx context.Context) (oauth2.TokenSource, error) {
		return externalaccount.NewTokenSource(ctx, cfg)
	})
	switch denial := gcpapi.AsDenied(err); {
	case errors.Is(err, gcpapi.ErrNotSent):
		return nil, token.ErrConfig.Errorf("%s is not usable", c.Description).
			WithRemedy("check that only a workforce pool has workforce_pool_user_project, and any AWS region")
	case denial == nil:
		return t, err
	case denial.Code == "invalid_grant":
		err = token.ErrLogin.Errorf("Google refused the subject token of %s: %w", c.Description, denial).
			WithRemedy("check the name %s, and that it trusts the token's issuer and audience; or get a fresh subject token", cfg.Audience)
	default:
		err = token.ErrDenied.Errorf("Google refused %s: %w", c.Description, denial).
			WithRemedy("check the settings of %s", cfg.Audience)
	}
	return nil, oidc.WithClaims(err, subjectToken)
}

// A staticSubject is a subject token that has been fetched already.
type staticSubject string

func (s staticSubject) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(s), nil
}

// fromTokenSource cannot cancel its call, so after a timeout it stops waiting.
func (c *chain) fromTokenSource(ctx context.Context, src oauth2.TokenSource) (t *oauth2.Token, _ error) {
	err := c.callback(c.Description).Call(ctx, func(ctx context.Context) (err error) {
		t, err = wait.Call(ctx, src.Token)
		if err == nil && (t == nil || !gcpapi.IsWord(t.AccessToken)) {
			return errors.New("it returned no token")
		}
		return withoutReply(c.Description, err)
	})
	return t, err
}

// withoutReply drops the response body with which Google's libraries end their errors.
func withoutReply(name string, err error) error {
	if _, hasKind := errors.AsType[*token.Error](err); err == nil || hasKind {
		return err
	}
	if failure, ok := errors.AsType[*oauth2.RetrieveError](err); ok && failure.Response != nil {
		denial := gcpapi.ParseAPIError("the server behind "+name, failure.Response.StatusCode, failure.Body)
		if err = denial.Classify(); gcpapi.AsDenied(err) == nil {
			return err
		}
		return token.ErrLogin.Errorf("%w", denial).WithRemedy("supply new credentials")
	}
	if body := strings.IndexAny(err.Error(), "{<\n"); body >= 0 {
		return remedy.WithText(err, strings.TrimRight(err.Error()[:body], ": "))
	}
	return err
}

func (c *chain) callback(name string) source.Callback {
	return source.Callback{Name: name, Timeout: c.API.Timeout, Logger: c.API.Logger}
}

func (c *chain) fromFederation(ctx context.Context, f gcpconfig.Exchange) (*oauth2.Token, error) {
	const name = "the source of the OIDC token"
	subjectToken, err := c.callback(name).Token(ctx, func(ctx context.Context) (string, error) {
		if f.Job != nil {
			return f.Job.Token(ctx, c.API.HTTP)
		}
		subjectToken, err := f.Token(ctx)
		return subjectToken, withoutReply(name, err)
	})
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, externalaccount.Config{Audience: f.Audience, SubjectTokenType: "urn:ietf:params:oauth:token-type:jwt"}, subjectToken)
}

// An awsSubject holds what x/oauth2 signs an AWS subject token with.
type awsSubject struct {
	Region string
	Keys   externalaccount.AwsSecurityCredentials
}

func (a *awsSubject) AwsRegion(context.Context, externalaccount.SupplierOptions) (string, error) {
	return a.Region, nil
}

func (a *awsSubject) AwsSecurityCredentials(context.Context, externalaccount.SupplierOptions) (*externalaccount.AwsSecurityCredentials, error) {
	return &a.Keys, nil
}

// subjectFromAWS reads the variables, and asks instance metadata for the rest.
func (c *chain) subjectFromAWS(ctx context.Context, s gcpconfig.Subject) (*awsSubject, error) {
	a := &awsSubject{Region: c.Env.Get("AWS_REGION", "AWS_DEFAULT_REGION"), Keys: externalaccount.AwsSecurityCredentials{
		AccessKeyID:     c.Env.Get("AWS_ACCESS_KEY_ID"),
		SecretAccessKey: c.Env.Get("AWS_SECRET_ACCESS_KEY"),
		SessionToken:    c.Env.Get("AWS_SESSION_TOKEN"),
	}}
	hasKeys := a.Keys.AccessKeyID != ""
	switch empty := c.Env.FirstEmpty("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"); {
	case empty != "":
		return nil, token.ErrConfig.Errorf("%s is set but empty, and the credentials federate from AWS", empty).
			WithRemedy("give it a value; to use the instance's role, unset both keys")
	case hasKeys != (a.Keys.SecretAccessKey != ""):
		return nil, token.ErrConfig.Errorf("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set").
			WithRemedy("set both, or neither")
	case hasKeys && a.Region != "":
		return a, nil
	case !hasKeys && s.URL == "", a.Region == "" && s.RegionURL == "":
		return nil, token.ErrLogin.Errorf("the credentials federate from AWS, but there are no AWS keys or no region").
			WithRemedy("set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION")
	}
	err := a.complete(ctx, c.API.Local(), s)
	if denial := gcpapi.AsDenied(err); denial != nil {
		return nil, token.ErrLogin.Errorf("the AWS instance gave no credentials: %w", denial).
			WithRemedy("attach a role to the instance, or create the credentials again with --enable-imdsv2")
	}
	return a, err
}

// complete asks instance metadata for what the variables lack.
func (a *awsSubject) complete(ctx context.Context, imds *gcpapi.Client, s gcpconfig.Subject) error {
	header := http.Header{}
	if s.SessionTokenURL != "" {
		ttl := http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"300"}}
		session, err := gcpapi.Do(ctx, imds, httpx.Request{Method: http.MethodPut, URL: s.SessionTokenURL, Header: ttl}, gcpapi.Word)
		if err != nil {
			return err
		}
		header.Set("X-Aws-Ec2-Metadata-Token", session)
	}
	if a.Region == "" {
		zone, err := gcpapi.Do(ctx, imds, httpx.Request{URL: s.RegionURL, Header: header}, gcpapi.Word)
		if err != nil {
			return err
		}
		a.Region = zone[:len(zone)-1] // us-east-1a is in us-east-1
	}
	if a.Keys.AccessKeyID != "" {
		return nil
	}
	role, err := gcpapi.Do(ctx, imds, httpx.Request{URL: s.URL, Header: header}, gcpapi.Word)
	if err != nil {
		return err
	}
	roleURL := strings.TrimSuffix(s.URL, "/") + "/" + url.PathEscape(role)
	hasKeys := func(k externalaccount.AwsSecurityCredentials) bool {
		return k.AccessKeyID != "" && k.SecretAccessKey != ""
	}
	a.Keys, err = gcpapi.Do(ctx, imds, httpx.Request{URL: roleURL, Header: header}, gcpapi.JSON(hasKeys))
	return err
}

const (
	allowVariable        = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
	defaultTimeoutMillis = 30_000
)

// subjectFromExecutable returns the token that the program of f last saved, if
// that is still valid, and otherwise runs the program.
func (c *chain) subjectFromExecutable(ctx context.Context, f *gcpconfig.Credentials) (string, error) {
	program := f.Subject.Executable
	argv, _, err := shellword.Split(program.Command)
	if err != nil { // package gcpconfig has refused a blank one
		return "", token.ErrConfig.Errorf("%s: cannot read the command: %w", c.File.Name, err).WithRemedy("check its quotes")
	}
	if c.Env.Get(allowVariable) != "1" {
		return "", token.ErrConfig.Errorf("the credentials get their token by running %s, which has not been allowed", argv[0]).
			WithRemedy("if you trust that program, set %s=1", allowVariable)
	}
	if program.OutputFile != "" {
		text, _ := safefile.ReadText(program.OutputFile, gcpconfig.MaxCredentials)
		if saved, err := parseResponse([]byte(text), time.Now(), true); err == nil {
			return saved, nil
		}
	}
	if c.Config.Helpers == nil {
		return "", token.ErrConfig.Errorf("the credentials get their token by running %s, but %w", argv[0], errNoHelpers).
			WithRemedy("set Config.Helpers")
	}

	// The protocol's non-interactive mode has no input, and a limit of its own.
	limit := time.Duration(cmp.Or(program.TimeoutMillis, defaultTimeoutMillis)) * time.Millisecond
	h := token.Helpers{Stderr: c.Config.Helpers.Stderr, Timeout: min(limit, cmp.Or(c.Config.Helpers.Timeout, limit))}
	defer wait.Announce(ctx, c.API.Logger, argv[0])()
	output, err := child.Output(ctx, h, programEnv(c.Env, f), argv)
	if err != nil {
		return "", err
	}
	subjectToken, err := parseResponse(output, time.Now(), program.OutputFile != "")
	if err != nil {
		return "", token.ErrLogin.Errorf("%s gave no subject token: %w", argv[0], err).
			WithRemedy("run it by hand to see what it needs")
	}
	return subjectToken, nil
}

func programEnv(env environ.Env, f *gcpconfig.Credentials) environ.Env {
	const prefix = "GOOGLE_EXTERNAL_ACCOUNT_"
	env = env.With(prefix+"AUDIENCE="+f.Audience, prefix+"TOKEN_TYPE="+f.SubjectTokenType, prefix+"INTERACTIVE=0")
	if target := f.Target(); target != "" {
		env = env.With(prefix + "IMPERSONATED_EMAIL=" + target)
	}
	if path := f.Subject.Executable.OutputFile; path != "" {
		env = env.With(prefix + "OUTPUT_FILE=" + path)
	}
	return env
}

func parseResponse(output []byte, now time.Time, needExpiry bool) (string, error) {
	var response struct {
		Version   int    `json:"version"`
		Success   bool   `json:"success"`
		TokenType string `json:"token_type"`
		Expiry    int64  `json:"expiration_time"`
		IDToken   string `json:"id_token"`
		SAML      string `json:"saml_response"`
	}
	switch {
	case json.Unmarshal(output, &response) != nil:
		return "", errors.New("its output is not the JSON that Google specifies")
	case response.Version != 1:
		return "", errors.New("its output is not of version 1")
	case !response.Success:
		return "", errors.New("it reports a failure")
	case response.Expiry == 0 && needExpiry:
		return "", errors.New("its output has no expiration_time, which output_file needs")
	case response.Expiry != 0 && response.Expiry <= now.Unix():
		return "", errors.New("its token has expired")
	}
	var subjectToken string
	switch response.TokenType {
	case "urn:ietf:params:oauth:token-type:jwt", "urn:ietf:params:oauth:token-type:id_token":
		subjectToken = response.IDToken
	case "urn:ietf:params:oauth:token-type:saml2":
		subjectToken = response.SAML
	}
	if subjectToken == "" {
		return "", errors.New("its output has no token of a known token_type")
	}
	return subjectToken, nil
}
