package gke

import (
	"os"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// pin returns an invocation that chooses the present identity in any shell, as
// far as that needs no secret.
func pin(req cloud.Request, origin gke.Origin) execentry.Invocation {
	inv, env := req.Invocation, req.Env
	// The project only says where the cluster is.
	inv.GKE.Project, inv.GKE.Source, inv.GKE.Account, inv.GKE.Impersonate = "", string(origin.Login), origin.Account, origin.Impersonate
	switch terraform := gcpconfig.TerraformVariables(env); {
	case inv.GKE.OIDC.Source != "":
		// The flags say it all.
	case origin.Login == gke.LoginTerraform && len(terraform) > 0:
		if _, err := os.Stat(env.Abs(env.Get(terraform[0]))); err == nil {
			inv.Env = pinPath(env, terraform[0])
		} else {
			req.Logger.Warn(terraform[0] + " holds a secret, so it cannot be pinned: kubectl will follow its own environment")
		}
	case origin.Login == gke.LoginTerraform, origin.Login == gke.LoginADC && env.Get(adcFileVariable) != "":
		inv.Env = pinPath(env, adcFileVariable)
	case origin.Login == gke.LoginADC:
		inv.Env = pinPath(env, gcloudDirVariable)
	default:
		inv.Env = Provider{}.Variables().Pin(env.With(adcFileVariable + "="))
		if origin.Account == "" && slices.Equal(inv.Env, pinPath(env, gcloudDirVariable)) {
			req.Logger.Warn("the identity is not a gcloud account, so it cannot be pinned: kubectl will follow gcloud's current settings")
		}
	}
	return inv
}

func pinPath(env environ.Env, name string) environ.Env {
	return cloud.Variables{{Name: name, Traits: cloud.Path}}.Pin(env)
}
