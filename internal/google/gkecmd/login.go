package gkecmd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// gcloud saves a login before it has finished, as when it goes on to add a quota project.
const finishTime = 5 * time.Second

// login runs gcloud, since Google offers no OAuth client that we may use.
type login struct {
	gcpconfig.UserLogin
	identity *gcpconfig.Resolved
	flags    *config // that selected it, or nil
	opts     cloud.Options
}

func bindLogin(fs *pflag.FlagSet, _ bool) func(cloud.Options) (cloud.Login, error) {
	var c config
	fs.StringVar(&c.Account, "account", "", "the gcloud login of this `email` address")
	fs.Var(execentry.OneOf(&c.Config.Login, "gcloud", "adc"), "source", "a Google login: gcloud for its active account, or adc for Application Default Credentials")
	return func(opts cloud.Options) (cloud.Login, error) { return c.Login(opts) } //nolint:gocritic // c.Login would copy c before the flags are parsed
}

// logins leaves out keys and federation.
func logins(opts cloud.Options) (all []cloud.Login, _ error) {
	opts.Env = opts.Env.With("GOOGLE_APPLICATION_CREDENTIALS=") // it would hide gcloud's file
	if l, err := (config{Config: gcpconfig.Config{Login: gcpconfig.LoginADC}}).Login(opts); err == nil {
		all = append(all, l)
	}
	gcloud := gcpconfig.NewGcloud(opts.Env)
	for _, account := range gcloud.Accounts() {
		identity := &gcpconfig.Resolved{Env: opts.Env, Gcloud: gcloud, Account: account}
		if user, ok := identity.UserLogin(); ok {
			all = append(all, login{UserLogin: user, identity: identity, opts: opts})
		}
	}
	return all, nil
}

// Login returns the login of a gcloud account, or of Application Default Credentials.
func (c config) Login(opts cloud.Options) (cloud.Login, error) {
	s, err := c.snapshot(opts)
	identity := s.Resolved
	if identity == nil {
		return nil, err
	}
	user, ok := identity.UserLogin()
	if !ok {
		return nil, cmp.Or(err, error(token.ErrConfig.Errorf("the identity is %s, which is not a browser login", identity.Description).
			WithRemedy("to renew it, %s", identity.LoginRemedy())))
	}
	return login{user, identity, &c, opts}, nil
}

func (l login) String() string {
	switch {
	case l.ADC:
		return "Google, for Application Default Credentials"
	case l.Account != "":
		return "Google as " + l.Account
	}
	return "Google"
}

func (l login) LockFile() string {
	return filepath.Join(l.identity.Gcloud.Dir, "kube-cloud-auth-login.lock")
}

func (l login) ID() string             { return l.identity.LoginFile(l.UserLogin) }
func (l login) IsNew(_, _ string) bool { return true } // a renewal does not change the file

func (l login) Start(ctx context.Context, opts cloud.LoginOptions) error {
	argv := l.Command("login")
	if l.Account != "" {
		// Another active account would change who other contexts sign in as.
		argv = append(argv, "--force", "--no-activate")
	}
	if opts.NoBrowser || opts.UseDeviceCode != nil && *opts.UseDeviceCode {
		argv = append(argv, "--no-launch-browser")
	}
	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), cloud.ErrLoggedIn) {
			time.Sleep(finishTime) // it may be this gcloud that saved it
		}
		kill()
	})()
	if err := l.run(running, argv, opts.Messages); !errors.Is(context.Cause(ctx), cloud.ErrLoggedIn) {
		return err
	}
	return nil
}

// End fails if the identity goes on to other credentials once gcloud has no account.
func (l login) End(ctx context.Context) (found bool, err error) {
	if _, err := os.Stat(l.ID()); err != nil && (l.Account == "" || !l.identity.Gcloud.HasDatabase()) {
		return false, nil
	}
	if err := l.run(ctx, append(l.Command("revoke"), "--quiet"), l.opts.Helpers.Stderr); err != nil || l.flags == nil {
		return true, err
	}
	l.opts.Files.Forget()
	if next, err := l.flags.snapshot(l.opts); err == nil && !l.ADC && next.Login == gcpconfig.LoginADC && next.File.Name != "" {
		return true, token.ErrConfig.Errorf("logged out of %s, but the context now signs in with %s", l, next.Description).
			WithRemedy("to end Application Default Credentials too, run: kube-cloud-auth logout --source adc")
	}
	return true, nil
}

func (l login) CanStart() bool {
	_, err := child.LookPath(l.identity.Env, "gcloud")
	return err == nil
}

func (l login) run(ctx context.Context, argv []string, messages io.Writer) error {
	if !l.CanStart() {
		return token.ErrConfig.Errorf("logging in to or out of Google needs gcloud, which is not on PATH").
			WithRemedy("install the Google Cloud CLI from https://cloud.google.com/sdk/docs/install, and run this again")
	}
	helpers := token.Helpers{Stdin: l.opts.Helpers.Stdin, Stderr: messages, Timeout: cmp.Or(l.opts.Timeout, cloud.LoginTimeout)}
	// gcloud would otherwise build its impersonation setting into the ADC file.
	env := l.identity.Env.With("CLOUDSDK_CONFIG="+l.identity.Gcloud.Dir, "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	_, err := child.Output(ctx, helpers, env, argv)
	if errors.Is(err, token.ErrLogin) {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("see its message above, or run: %s", shellword.Join(argv...))
	}
	return err
}
