package gke

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// login runs gcloud, since Google offers no OAuth client that we may use.
type login struct {
	gcpconfig.UserLogin
	setup   *gcpconfig.Setup
	helpers token.Helpers
}

// Login returns the login of a gcloud account, or of Application Default Credentials.
func (Provider) Login(req cloud.Request) (cloud.Login, error) {
	setup, err := resolve(Config(req))
	if setup == nil {
		return nil, err
	}
	user, ok := setup.UserLogin()
	if !ok {
		return nil, cmp.Or(err, error(token.ErrConfig.Errorf("the identity is %s, which is not a browser login", setup.Description).
			WithRemedy("to renew it, %s", setup.LoginRemedy())))
	}
	return login{user, setup, *req.Helpers}, nil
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
	return filepath.Join(l.setup.Gcloud.Dir, "kube-cloud-auth-login.lock")
}

// Fixes is false if no login has been chosen yet: that is for the user to do.
func (l login) Fixes(err error) bool {
	chosen := l.Account != "" || l.setup.File().Name != ""
	return chosen && errors.Is(err, token.ErrLogin) && token.Remedy(err) == l.Remedy() && l.hasGcloud()
}

// Issued includes every service account, as an entry does not say who impersonated it.
func (l login) Issued(subject string) bool {
	return subject == cmp.Or(l.setup.RootName(), l.setup.Description) || strings.HasSuffix(subject, ".gserviceaccount.com")
}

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
	if l.setup.File().Name == "" && (l.Account == "" || !l.setup.Gcloud.HasDatabase()) {
		return false, nil
	}
	return true, l.run(ctx, append(l.Command("revoke"), "--quiet"))
}

func (l login) hasGcloud() bool {
	_, err := child.LookPath(l.setup.Env, "gcloud")
	return err == nil
}

func (l login) run(ctx context.Context, argv []string) error {
	if !l.hasGcloud() {
		return token.ErrConfig.Errorf("a Google login needs gcloud, which is not on PATH").
			WithRemedy("install the Google Cloud CLI from https://cloud.google.com/sdk/docs/install, and run this again")
	}
	l.helpers.Timeout = cmp.Or(l.helpers.Timeout, cloud.LoginTimeout)
	// gcloud would otherwise build its impersonation setting into the ADC file.
	env := l.setup.Env.With("CLOUDSDK_CONFIG="+l.setup.Gcloud.Dir, "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	_, err := child.Output(ctx, l.helpers, env, argv)
	if errors.Is(err, token.ErrLogin) {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("see its message above, or run: %s", shellword.Join(argv...))
	}
	return err
}
