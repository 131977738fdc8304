package gkecmd

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// login runs gcloud, since Google offers no OAuth client that we may use.
type login struct {
	gcpconfig.UserLogin
	identity *gcpconfig.Resolved
	helpers  token.Helpers
}

// BindLogin implements [cloud.Cloud]. Only a context selects a Google login.
func (Cloud) BindLogin(*pflag.FlagSet, bool) func(cloud.Options) (cloud.Login, error) { return nil }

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
	return login{user, identity, *opts.Helpers}, nil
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

func (l login) ID() string { return l.identity.LoginFile(l.UserLogin) }

func (l login) Start(ctx context.Context, opts cloud.LoginOptions) error {
	argv := l.Command("login")
	if l.Account != "" {
		// Another active account would change who other contexts sign in as.
		argv = append(argv, "--force", "--no-activate")
	}
	if opts.NoBrowser || opts.UseDeviceCode {
		argv = append(argv, "--no-launch-browser")
	}
	l.helpers.Stderr = opts.Messages
	err := l.run(ctx, argv)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (l login) End(ctx context.Context) (found bool, err error) {
	if l.identity.File().Name == "" && (l.Account == "" || !l.identity.Gcloud.HasDatabase()) {
		return false, nil
	}
	return true, l.run(ctx, append(l.Command("revoke"), "--quiet"))
}

func (l login) CanStart() bool {
	_, err := child.LookPath(l.identity.Env, "gcloud")
	return err == nil
}

func (l login) run(ctx context.Context, argv []string) error {
	if !l.CanStart() {
		return token.ErrConfig.Errorf("a Google login needs gcloud, which is not on PATH").
			WithRemedy("install the Google Cloud CLI from https://cloud.google.com/sdk/docs/install, and run this again")
	}
	l.helpers.Timeout = cmp.Or(l.helpers.Timeout, cloud.LoginTimeout)
	// gcloud would otherwise build its impersonation setting into the ADC file.
	env := l.identity.Env.With("CLOUDSDK_CONFIG="+l.identity.Gcloud.Dir, "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	_, err := child.Output(ctx, l.helpers, env, argv)
	if errors.Is(err, token.ErrLogin) {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("see its message above, or run: %s", shellword.Join(argv...))
	}
	return err
}
