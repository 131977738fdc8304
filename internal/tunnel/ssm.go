package tunnel

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const ssmScheme = "ssm://"

// IsSSM reports whether a bastion is reached through AWS Systems Manager.
func IsSSM(bastion string) bool { return strings.HasPrefix(bastion, ssmScheme) }

// An SSMStarter starts a session as the identity that signs in to the cluster.
type SSMStarter interface {
	StartSSM(context.Context, ssm.Target) (ssm.Session, error)
}

// parseSSMSettings ignores the SSH options, which may come from variables that
// are meant for other clusters.
func parseSSMSettings(opts Options) (settings, error) {
	opts.SSMDocument = cmp.Or(opts.SSMDocument, ssm.DefaultDocument)
	if !isWord(strings.TrimPrefix(opts.Bastion, ssmScheme), "-_:") {
		return settings{}, token.ErrConfig.Errorf("the bastion is not of the form ssm://INSTANCE-ID").
			WithRemedy("give only the instance's ID, as in ssm://i-0123456789abcdef0; the region is the entry's")
	}
	return settings{Options: opts}, nil
}

// ssmTransport is the [Transport] through AWS Systems Manager. Clients of any
// identity share it, since each has its own TLS connection and token.
type ssmTransport struct {
	Session ssm.Session // only its Target until Prepare
	Plugin  string
}

func resolveSSM(s settings) *ssmTransport {
	target := ssm.Target{Instance: strings.TrimPrefix(s.Bastion, ssmScheme), Document: s.SSMDocument, Address: s.target}
	return &ssmTransport{Session: ssm.Session{Target: target}}
}

func (t *ssmTransport) Describe() []setting {
	return []setting{{"bastion", ssmScheme + t.Session.Instance}, {"SSM document", t.Session.Document}}
}

func (t *ssmTransport) Prepare(ctx context.Context, req Config) (env []string, err error) {
	if t.Plugin, err = ssm.FindPlugin(ctx, req.Env); err != nil {
		return nil, err
	}
	req.Logger.DebugContext(ctx, "starting a Systems Manager session", "instance", t.Session.Instance, "plugin", t.Plugin)
	t.Session, err = req.SSM.StartSSM(ctx, t.Session.Target)
	return ssm.InheritedEnv(req.Env), err
}

func (t *ssmTransport) Abort(req Config) { t.Session.Terminate(req.Env) }

func (t *ssmTransport) Open() (Dialer, error) {
	return ssm.Forward(t.Session, t.Plugin, ssm.InheritedEnv(os.Environ()))
}
