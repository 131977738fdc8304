package ekscmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// login is a login to IAM Identity Center.
type login struct {
	ssoLogin
	isNew bool // the config file does not have its sso-session yet
}

func newLogin(resolved awsconfig.Resolved) login {
	root, _ := resolved.Root.(awsconfig.SSO)
	api := awsapi.New(resolved)
	// --timeout is for the whole login, so it can only shorten a call.
	api.Timeout = min(cmp.Or(api.Timeout, httpx.DefaultTimeout), httpx.DefaultTimeout)
	return login{ssoLogin: ssoLogin{SSO: root, API: api}}
}

// Login returns the SSO login at the root of the identity, below any roles.
func (c config) Login(opts cloud.Options) (cloud.Login, error) { return c.login(opts) }

func (c config) login(opts cloud.Options) (login, error) {
	if c.OIDC != "" {
		return login{}, token.ErrConfig.Errorf("the identity is a CI job's OIDC token, which has no login").WithRemedy("choose another context")
	}
	resolved, err := awsconfig.ResolveSSOLogin(c.with(opts), opts.Files)
	return newLogin(resolved), err
}

// BindLogin implements [cloud.Cloud]. With none of its flags, the login is
// that of the current profile, or else of the only sso-session.
func (Cloud) BindLogin(fs *pflag.FlagSet, create bool) func(cloud.Options) (cloud.Login, error) {
	var profile, session, startURL, region string
	fs.StringVar(&profile, "profile", "", "the SSO login of this AWS `profile`")
	fs.StringVar(&session, "sso-session", "", "the login of the sso-session with this `name`")
	if create {
		fs.StringVar(&startURL, "start-url", "", "your AWS access portal's `URL`; adds an sso-session to ~/.aws/config")
		fs.StringVar(&region, "sso-region", "", "the `region` of your IAM Identity Center, with --start-url")
	}
	return func(opts cloud.Options) (cloud.Login, error) {
		switch {
		case profile != "" && cmp.Or(session, startURL, region) != "":
			return nil, token.ErrConfig.Errorf("both a profile and an sso-session are given").WithRemedy("give one of them")
		case (startURL == "") != (region == ""):
			return nil, token.ErrConfig.Errorf("--start-url and --sso-region need each other").
				WithRemedy("give both; the access portal shows them under Access keys")
		case startURL == "":
			c := config{Config: awsconfig.Config{Profile: profile, SSOSession: session}}
			l, err := c.login(opts)
			if names, _ := awsconfig.SSOSessionNames(opts.Files, opts.Env); err != nil && profile+session == "" && len(names) == 1 {
				c.SSOSession = names[0]
				return c.login(opts)
			}
			return l, err
		}
		root, exists, err := awsconfig.NewSSOSession(opts.Env, session, startURL, region)
		resolved, networkErr := awsconfig.ResolveSSOSession(config{Config: awsconfig.Config{Region: region}}.with(opts), root)
		l := newLogin(resolved)
		l.isNew = !exists
		return l, cmp.Or(err, networkErr)
	}
}

func (l login) String() string   { return l.SSO.LoginName() }
func (l login) ID() string       { return l.SSO.TokenFile }
func (l login) CanStart() bool   { return true }
func (l login) LockFile() string { return strings.TrimSuffix(l.SSO.TokenFile, ".json") + ".lock" }

// Start adds a new sso-session only after the login, so that a mistyped URL or
// region is not kept.
func (l login) Start(ctx context.Context, opts cloud.LoginOptions) error {
	env := l.API.Env
	// Over SSH, the user's browser cannot reach this machine's loopback.
	useDeviceCode := opts.UseDeviceCode || env.Get("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY") != ""
	err := l.ssoLogin.Start(ctx, useDeviceCode, func(page, userCode string) {
		fmt.Fprintf(opts.Messages, "To log in to %s, approve the request on this page:\n\n  %s\n\n", oneline.Of(l.String()), oneline.Of(page))
		if userCode != "" {
			fmt.Fprintf(opts.Messages, "Check that it shows the code %s.\n", oneline.Of(userCode))
		} else {
			fmt.Fprintln(opts.Messages, "If your browser is on another machine, log in with --use-device-code.")
		}
		if !opts.NoBrowser && child.OpenBrowser(env, page) != nil {
			fmt.Fprintln(opts.Messages, "No browser could be started, so open the page yourself.")
		}
	})
	if err != nil || !l.isNew {
		return err
	}
	if err := awsconfig.AddSSOSession(ctx, env, l.SSO); err != nil {
		return err
	}
	fmt.Fprintf(opts.Messages, "Added %s to %s. To add its clusters, run:\n\n  kube-cloud-auth kubeconfig add eks --all --sso-session %s --region all\n\n",
		l, oneline.Of(awsconfig.ConfigPath(env)), l.SSO.Session)
	fmt.Fprintf(opts.Messages, "To name the contexts by account and not by ARN, add %s\n", shellword.Join("--alias", "{{.AccountName}}-{{.Name}}"))
	return nil
}
