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

	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	switch {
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
		session, err := fetchWord(ctx, imds, gcpapi.Request{Method: http.MethodPut, URL: s.SessionTokenURL, Header: ttl})
		if err != nil {
			return err
		}
		header.Set("X-Aws-Ec2-Metadata-Token", session)
	}
	if a.Region == "" {
		zone, err := fetchWord(ctx, imds, gcpapi.Request{URL: s.RegionURL, Header: header})
		if err != nil {
			return err
		}
		a.Region = zone[:len(zone)-1] // us-east-1a is in us-east-1
	}
	if a.Keys.AccessKeyID != "" {
		return nil
	}
	role, err := fetchWord(ctx, imds, gcpapi.Request{URL: s.URL, Header: header})
	if err != nil {
		return err
	}
	roleURL := strings.TrimSuffix(s.URL, "/") + "/" + url.PathEscape(role)
	a.Keys, err = gcpapi.JSON[externalaccount.AwsSecurityCredentials](ctx, imds, gcpapi.Request{URL: roleURL, Header: header})
	if err == nil && (a.Keys.AccessKeyID == "" || a.Keys.SecretAccessKey == "") {
		return gcpapi.BadResponse(httpx.Host(s.URL))
	}
	return err
}

func fetchWord(ctx context.Context, client *gcpapi.Client, r gcpapi.Request) (string, error) {
	response, err := client.Do(ctx, r)
	if err != nil {
		return "", err
	}
	word := strings.TrimSpace(string(response.Body))
	if !gcpapi.IsWord(word) {
		return "", gcpapi.BadResponse(httpx.Host(r.URL))
	}
	return word, nil
}

const (
	allowVariable        = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
	defaultTimeoutMillis = 30_000
)

// subjectFromExecutable returns the token that the program of f last saved, if
// that is still valid, and otherwise runs the program.
func (c *chain) subjectFromExecutable(ctx context.Context, f *gcpconfig.Credentials) (string, error) {
	program := f.Subject.Executable
	parts, err := shellword.Split(program.Command)
	var argv []string
	for _, word := range parts {
		argv = append(argv, word.Text)
	}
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
