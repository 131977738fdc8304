// Package gkeexec reads a kubeconfig's exec entry for GKE, so that a program can
// mint the same tokens in process and its users need change nothing.
//
// It does not check that client-go would use the entry: a token, a password or a
// client certificate beside it wins. Package connect does, and links both clouds.
// An entry must be trusted even if its command is never started, since it selects
// this host's identities and files.
package gkeexec

import (
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gkecmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// Config returns the configuration that gives the identity of an entry for
// "kube-cloud-auth gke" or gke-gcloud-auth-plugin. Its Env is this process's
// environment with the entry's variables on top.
//
// The result starts no process. Set its Helpers to let it run gcloud for a login
// that cannot be read from gcloud's files.
//
// The error matches [errors.ErrUnsupported] for a nil entry, and for one that
// only its own command can serve: another cloud's, a wrapper script, one with a
// bastion, or one with a flag that cannot be honoured. Leave such an entry to
// client-go.
func Config(exec *clientcmdapi.ExecConfig) (gke.Config, error) {
	cfg, err := cloud.ReadExec[gcpconfig.Config](gkecmd.Cloud, exec)
	return gke.Config(cfg), err
}
