// Package eksexec reads a kubeconfig's exec entry for EKS, so that a program can
// mint the same tokens in process and its users need change nothing.
//
// It does not check that client-go would use the entry: a token, a password or a
// client certificate beside it wins. Package connect does, and links both clouds.
// An entry must be trusted even if its command is never started, since it selects
// this host's identities and files.
package eksexec

import (
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekscmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

// Config returns the configuration that gives the identity of an entry for
// "kube-cloud-auth eks", "aws eks get-token" or "aws-iam-authenticator token".
// Its Env is this process's environment with the entry's variables on top.
//
// The result starts no process, prompts for nothing and writes no file. Set its
// Helpers, MFA and SaveLogins to allow what the entry's command would have done.
//
// The error matches [errors.ErrUnsupported] for a nil entry, and for one that
// only its own command can serve: another cloud's, a wrapper such as aws-vault,
// one with a bastion, or one with a flag that cannot be honoured. Leave such an
// entry to client-go.
func Config(exec *clientcmdapi.ExecConfig) (eks.Config, error) {
	cfg, err := cloud.ReadExec[awsconfig.Config](ekscmd.Cloud, exec)
	return eks.Config(cfg), err
}
