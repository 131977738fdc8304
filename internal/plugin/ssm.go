package plugin

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/clouds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An ssmProvider is a [cloud.Provider] whose identities can use Systems Manager.
// It is declared here, since package cloud must link no cloud's code.
type ssmProvider interface {
	StartSSM(context.Context, cloud.Request, token.Source, ssm.Target) (ssm.Session, error)
}

// CheckBastion refuses a kind of bastion that the invocation's cloud lacks.
func CheckBastion(inv execentry.Invocation) error {
	if _, ok := clouds.For(inv.Cloud).(ssmProvider); !ok && tunnel.IsSSM(inv.Common.Tunnel.Bastion) {
		return token.ErrConfig.Errorf("an ssm:// bastion is only for EKS").WithRemedy("name an SSH server, as [USER@]HOST[:PORT]")
	}
	return nil
}

// SSMStarter starts sessions as the identity of src, which is req's source.
func SSMStarter(req cloud.Request, src token.Source) tunnel.SSMStarter {
	return func(ctx context.Context, target ssm.Target) (ssm.Session, error) {
		if err := CheckBastion(req.Invocation); err != nil {
			return ssm.Session{}, err
		}
		return clouds.For(req.Invocation.Cloud).(ssmProvider).StartSSM(ctx, req, src, target)
	}
}
