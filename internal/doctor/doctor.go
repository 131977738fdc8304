// Package doctor checks each step from a kubeconfig to a Kubernetes user, and
// reports the first that fails.
//
// It does in this process what an exec entry asks for, by the rule of
// [entry.Follow]. All that it reports has passed through a redactor.
package doctor

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
)

// Options say what to check.
type Options struct {
	// Kubeconfig and Context choose a context, as kubectl's flags do.
	Kubeconfig, Context string

	// Flags are the user's own, and replace a context's exec entry. The
	// cluster is then that of Kubeconfig and Context if either is set.
	Flags *cloud.Invocation

	// CAFile signs the certificate of the server that Flags name.
	CAFile string

	// Namespace is where rights are checked, if not in the context's.
	Namespace string

	// Timeout replaces the exec entry's.
	Timeout time.Duration

	// Host is this process. Its Logger and Request are not used.
	Host plugin.Host
}

// A checker is one run. Each step adds what the later ones need.
type checker struct {
	Options
	secrets *redactor

	// What the source and the tunnel log is shown under the step that logged it.
	logMu  sync.Mutex
	logged []oneline.Record

	context  clientcmdapi.Context // that of Options.Context, or zero if only flags are checked
	inv      cloud.Invocation
	env      environ.Env // as the plugin would have it
	target   target
	session  *plugin.Session
	identity cloud.Snapshot

	principal     httpx.Principal
	wrongIdentity *cloud.Finding
	client        *http.Client // nil while the server is unknown
	user          *User
}

// Run prints each step as it ends, and stops at the first that fails.
func Run(ctx context.Context, opts Options, printer Printer) Report {
	c := &checker{Options: opts, env: opts.Host.Env, secrets: newRedactor(opts.Host.Env)}
	// As with a client, the proxy is the shell's: an exec entry's variables are only the plugin's.
	c.target.Proxy = httpx.Proxy(opts.Host.Env)
	c.target.UserAgent = string(execentry.Self) + "-doctor"

	var report Report
	for _, stage := range []struct {
		name  string
		check func(context.Context, *Step) error
	}{
		{"kubeconfig", c.checkKubeconfig},
		{"source", c.checkSource},
		{"principal", c.checkPrincipal},
		{"clock", c.checkClock},
		{"cache", c.checkCache},
		{"tunnel", c.checkTunnel},
		{"tls", c.checkTLS},
		{"user", c.checkUser},
	} {
		step, start := Step{Name: stage.name, Status: StatusOK}, time.Now()
		err := stage.check(ctx, &step)
		c.finish(&step, time.Since(start), err)
		printer.step(step)
		report.Steps = append(report.Steps, step)
		if err != nil {
			report.ExitCode = plugin.ExitCode(err)
			break
		}
	}
	report.Principal = c.secrets.clean(c.principal.Name)
	if c.user != nil {
		report.User = &User{c.secrets.clean(c.user.Name), c.secrets.cleanAll(c.user.Groups)}
	}
	report.RecentFailures = c.recentFailures()
	printer.failures(report.RecentFailures)
	return report
}

func (c *checker) finish(s *Step, took time.Duration, err error) {
	c.logMu.Lock()
	for _, line := range c.logged {
		s.note("%s", line.Text)
		if line.Warning {
			s.Status = StatusWarning
		}
	}
	c.logged = nil
	c.logMu.Unlock()
	if err != nil {
		s.Status, s.Summary, s.Remedy = StatusFailed, err.Error(), remedy.ForCLI(err)
	}
	s.Milliseconds = float64(took.Microseconds()) / 1000
	s.Summary = c.secrets.clean(s.Summary)
	s.Notes = c.secrets.cleanAll(s.Notes)
	s.Remedy = c.secrets.clean(s.Remedy)
}

// open starts the session that the plugin would have for c.inv.
func (c *checker) open() {
	c.inv.Common.Timeout = cmp.Or(c.Timeout, c.inv.Common.Timeout)
	for _, secret := range c.inv.Config.Secrets() {
		c.secrets.hide(secret, redacted)
	}
	host := c.Host
	host.Env = c.env
	host.Logger = oneline.NewLogger(min(c.inv.Common.LogLevel(), slog.LevelWarn), func(line oneline.Record) {
		c.logMu.Lock()
		defer c.logMu.Unlock()
		c.logged = append(c.logged, line)
	})
	c.session = plugin.Open(c.inv, host)
}

func (c *checker) timeout() time.Duration { return cmp.Or(c.inv.Common.Timeout, httpx.DefaultTimeout) }

// recentFailures works after any step, since Terraform's users may have no kubeconfig.
func (c *checker) recentFailures() []plugin.Failure {
	failures := []plugin.Failure{}
	dir, err := plugin.CacheDir(cmp.Or(c.inv.Common.CacheDir, c.env.Get("KUBE_CLOUD_AUTH_CACHE_DIR")), c.env)
	if err != nil {
		return failures
	}
	for _, f := range plugin.RecentFailures(dir) {
		f.Target = c.secrets.clean(f.Target)
		f.Cause = c.secrets.clean(f.Cause)
		f.Remedy = c.secrets.clean(f.Remedy)
		failures = append(failures, f)
	}
	return failures
}
