// Package doctor walks the chain from a kubeconfig to a Kubernetes user, and
// names the first link that fails.
//
// It does in this process what an exec entry asks for, so it never runs a command
// that a kubeconfig names. All that it reports has passed through a redactor.
package doctor

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli/exitcode"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin/faillog"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const defaultTimeout = 30 * time.Second

// Options say what to examine.
type Options struct {
	// Kubeconfig and Context choose a context, as kubectl's flags do.
	Kubeconfig, Context string

	// Flags are the user's own, and stand in for a context's exec entry. The
	// cluster is then that of Kubeconfig and Context if either is set.
	Flags *execentry.Invocation

	// CAFile signs the certificate of the server that Flags name.
	CAFile string

	// Namespace is where rights are checked, if not in the context's.
	Namespace string

	// Timeout replaces the exec entry's.
	Timeout time.Duration

	// Host is this process. Its Logger and Request are not used.
	Host plugin.Host

	// OnStep, if set, hears of each step as it ends.
	OnStep func(Step)
}

// An exam is one run. Each step adds what the later ones need.
type exam struct {
	Options
	secrets *redactor
	log     *logbook

	inv     execentry.Invocation
	env     environ.Env // as the plugin would have it
	trust   trust
	target  target
	session *plugin.Session
	cloud   cloud

	principal token.Principal
	mixUp     *mixUp
	api       *apiServer
	user      *User
}

// Run stops at the first step that fails, and also returns that step's error.
// The error is not redacted: it is for its kind, not for showing.
func Run(ctx context.Context, opts Options) (Report, error) {
	e := &exam{Options: opts, env: opts.Host.Env, secrets: newRedactor(opts.Host.Env), log: &logbook{}}
	var report Report
	var err error
	for _, link := range []struct {
		name  string
		check func(context.Context, *Step) error
	}{
		{"kubeconfig", e.checkKubeconfig},
		{"source", e.checkSource},
		{"principal", e.checkPrincipal},
		{"clock", e.checkClock},
		{"cache", e.checkCache},
		{"tunnel", e.checkTunnel},
		{"tls", e.checkTLS},
		{"user", e.checkUser},
	} {
		step, start := Step{Name: link.name, Status: StatusOK}, time.Now()
		err = link.check(ctx, &step)
		e.finish(&step, time.Since(start), err)
		if report.Steps = append(report.Steps, step); err != nil {
			break
		}
	}
	report.ExitCode = exitcode.Of(err)
	report.Principal = e.secrets.clean(e.principal.Name)
	if e.user != nil {
		report.User = &User{e.secrets.clean(e.user.Name), e.secrets.cleanAll(e.user.Groups)}
	}
	report.RecentFailures = e.recentFailures()
	return report, err
}

func (e *exam) finish(s *Step, took time.Duration, err error) {
	e.log.moveTo(s)
	if err != nil {
		s.Status, s.Summary, s.Remedy = StatusFailed, err.Error(), token.Remedy(err)
	}
	s.Milliseconds = float64(took.Microseconds()) / 1000
	s.Summary, s.Notes, s.Remedy = e.secrets.clean(s.Summary), e.secrets.cleanAll(s.Notes), e.secrets.clean(s.Remedy)
	if e.OnStep != nil {
		e.OnStep(*s)
	}
}

// open starts the session that the plugin would have for e.inv.
func (e *exam) open(host plugin.Host) {
	e.inv.Common.Timeout = cmp.Or(e.Timeout, e.inv.Common.Timeout)
	e.secrets.hide(e.inv.EKS.ExternalID, redacted)
	e.log.verbose = e.inv.Common.Verbose
	host.Env, host.Logger = e.env, slog.New(e.log)
	e.session = plugin.Open(e.inv, host)
}

func (e *exam) timeout() time.Duration { return cmp.Or(e.inv.Common.Timeout, defaultTimeout) }

// recentFailures works after any step, since Terraform's users may have no kubeconfig.
func (e *exam) recentFailures() []faillog.Failure {
	failures := []faillog.Failure{}
	dir, err := plugin.CacheDir(cmp.Or(e.inv.Common.CacheDir, e.env.Get("KUBE_CLOUD_AUTH_CACHE_DIR")), e.env)
	if err != nil {
		return failures
	}
	for _, f := range faillog.Recent(dir) {
		f.Target, f.Cause, f.Remedy = e.secrets.clean(f.Target), e.secrets.clean(f.Cause), e.secrets.clean(f.Remedy)
		failures = append(failures, f)
	}
	return failures
}
