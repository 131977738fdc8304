package ekscmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// login is the login to IAM Identity Center of one sso-session or legacy profile.
type login struct {
	API        *awsapi.Client
	SSO        awsconfig.SSO // its account and role are not used
	addSession bool          // the config file does not have it yet
}

func newLogin(resolved awsconfig.Resolved) login {
	root, _ := resolved.Root.(awsconfig.SSO)
	api := awsapi.New(resolved)
	// --timeout is for the whole login, so it can only shorten a call.
	api.Timeout = min(cmp.Or(api.Timeout, httpx.DefaultTimeout), httpx.DefaultTimeout)
	return login{API: api, SSO: root}
}

// Login returns the SSO login at the root of the identity, below any roles.
func (c config) Login(opts cloud.Options) (cloud.Login, error) { return c.login(opts) }

func (c config) login(opts cloud.Options) (login, error) {
	if c.OIDC != "" {
		return login{}, token.ErrConfig.Errorf("the identity is a CI job's OIDC token, which has no login").WithRemedy("choose another context")
	}
	resolved, err := awsconfig.ResolveSSOLogin(c.With(opts), opts.Files)
	return newLogin(resolved), err
}

// sessionLogin returns the login of an sso-session in the config file.
func sessionLogin(name string, opts cloud.Options) (login, error) {
	return config{Config: awsconfig.Config{SSOSession: name}}.login(opts)
}

// portalLogin returns a login that the config file need not have.
func portalLogin(portal awsconfig.SSO, opts cloud.Options) (login, error) {
	resolved, err := awsconfig.ResolveSSOSession(config{Config: awsconfig.Config{Region: portal.Region}}.With(opts), portal)
	return newLogin(resolved), err
}

// bindLogin selects, with none of its flags, the login of the current profile, or
// else of the only sso-session.
func bindLogin(fs *pflag.FlagSet, create bool) func(cloud.Options) (cloud.Login, error) {
	var c config
	var startURL, region string
	fs.StringVar(&c.Profile, "profile", "", "the SSO login of this AWS `profile`")
	fs.StringVar(&c.SSOSession, "sso-session", "", "the login of the sso-session with this `name`")
	if create {
		fs.StringVar(&startURL, "start-url", "", "your AWS access portal's `URL`; adds an sso-session to ~/.aws/config")
		fs.StringVar(&region, "sso-region", "", "the `region` of your IAM Identity Center, with --start-url")
	}
	return func(opts cloud.Options) (cloud.Login, error) {
		switch {
		case c.Profile != "" && c.SSOSession+startURL+region != "":
			return nil, token.ErrConfig.Errorf("both a profile and an sso-session are given").WithRemedy("give one of them")
		case (startURL == "") != (region == ""):
			return nil, token.ErrConfig.Errorf("--start-url and --sso-region need each other").
				WithRemedy("give both; the access portal shows them under Access keys")
		case startURL == "":
			l, err := c.login(opts)
			if names, _ := awsconfig.SSOSessionNames(opts.Files, opts.Env); err != nil && c.Profile+c.SSOSession == "" && len(names) == 1 {
				return sessionLogin(names[0], opts)
			}
			return l, err
		}
		portal, exists, err := awsconfig.NewSSOSession(opts.Env, c.SSOSession, startURL, region)
		if err != nil {
			return nil, err
		}
		l, err := portalLogin(portal, opts)
		l.addSession = !exists
		return l, err
	}
}

// logins includes saved logins that the config file no longer names.
func logins(opts cloud.Options) (all []cloud.Login, _ error) {
	names, _ := awsconfig.SSOSessionNames(opts.Files, opts.Env)
	for _, name := range names {
		if l, err := sessionLogin(name, opts); err == nil {
			all = append(all, l)
		}
	}
	for _, path := range awsconfig.CacheFiles(opts.Env, "sso") {
		if root, ok := creds.SavedSSOLogin(path); ok {
			l, err := portalLogin(root, opts)
			if err != nil {
				return all, err
			}
			all = append(all, l)
		}
	}
	if len(awsconfig.CacheFiles(opts.Env, "login")) > 0 {
		return all, token.ErrConfig.Errorf("console logins remain, since only the AWS CLI can end them").WithRemedy("run: aws logout --all")
	}
	return all, nil
}

func (l login) String() string   { return l.SSO.LoginName() }
func (l login) ID() string       { return l.SSO.TokenFile }
func (l login) LockFile() string { return strings.TrimSuffix(l.SSO.TokenFile, ".json") + ".lock" }
func (l login) CanStart() bool   { return true }

// The AWS CLI renews a login that has less than this left, which is sooner than we do.
const renewalWindow = 15 * time.Minute

// IsNew goes by the OAuth client, which a renewal keeps. The AWS CLI's logins keep it
// too, so they count only if no renewal was due.
func (l login) IsNew(text, old string) bool {
	var saved, before creds.SSOLogin
	_ = json.Unmarshal([]byte(old), &before)
	expiry, _ := awsconfig.ParseTime(before.ExpiresAt)
	due := before.RefreshToken != "" && time.Until(expiry) < renewalWindow
	return json.Unmarshal([]byte(text), &saved) == nil && l.SSO.IsPortal(saved.StartURL) && (saved.ClientID != before.ClientID || !due)
}

// End goes on after a failure, so that as little as possible is left.
func (l login) End(ctx context.Context) (found bool, err error) {
	found, err = creds.EndSSOLogin(ctx, l.API, l.SSO)
	return found, cmp.Or(creds.RemoveCLICredentials(l.API.Env, l.SSO), err)
}

// Start changes the config file only after the login, so that a mistyped URL or
// region is not kept.
func (l login) Start(ctx context.Context, opts cloud.LoginOptions) error {
	env, configured := l.API.Env, l.SSO.Region
	a := attempt{login: l, opts: opts}
	a.findPortal(ctx)
	if err := a.signIn(ctx); err != nil && !errors.Is(context.Cause(ctx), cloud.ErrLoggedIn) {
		return err
	}
	if a.SSO.Region != configured {
		fmt.Fprintf(opts.Messages, "The start URL leads to a portal in %s, which replaces %s as the sso_region.\n", a.SSO.Region, configured)
		if !l.addSession {
			return awsconfig.SetSSORegion(env, a.SSO)
		}
	}
	if !l.addSession {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.API.Timeout) // our own login cancels it too
	defer cancel()
	if err := awsconfig.AddSSOSession(ctx, env, a.SSO); err != nil || opts.NoAdvice {
		return err
	}
	fmt.Fprintf(opts.Messages, "Added %s to %s. To add its clusters, run:\n\n", l, oneline.Of(awsconfig.ConfigPath(env)))
	fmt.Fprintf(opts.Messages, "  kube-cloud-auth kubeconfig add eks --all --sso-session %s --region all\n\n", l.SSO.Session)
	fmt.Fprintf(opts.Messages, "To name the contexts by account and not by ARN, add %s\n", shellword.Join("--alias", "{{.AccountName}}-{{.Name}}"))
	return nil
}
