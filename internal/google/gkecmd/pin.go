package gkecmd

import (
	"os"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// pin returns the flags and variables that choose the present identity in any shell,
// as far as that needs no secret.
func (s snapshot) pin(c config) (_ config, pinned environ.Env) {
	env := s.opts.Env
	// The project only says where the cluster is.
	c.Project, c.Config.Login, c.Account, c.Impersonate = "", s.Login, s.Account, s.Impersonate
	switch terraform := gcpconfig.TerraformVariables(env); {
	case c.OIDC != "":
		// The flags say it all.
	case s.Login == gcpconfig.LoginTerraform && len(terraform) > 0:
		if _, err := os.Stat(env.Abs(env.Get(terraform[0]))); err == nil {
			pinned = pinPath(env, terraform[0])
		} else {
			s.opts.Logger.Warn(terraform[0] + " holds a secret, so it cannot be pinned: kubectl will follow its own environment")
		}
	case s.Login == gcpconfig.LoginTerraform, s.Login == gcpconfig.LoginADC && env.Get(adcFileVariable) != "":
		pinned = pinPath(env, adcFileVariable)
	case s.Login == gcpconfig.LoginADC:
		pinned = pinPath(env, gcloudDirVariable)
	default:
		pinned = Cloud{}.Variables().Pin(env.With(adcFileVariable + "="))
		if s.Account == "" && slices.Equal(pinned, pinPath(env, gcloudDirVariable)) {
			s.opts.Logger.Warn("the identity is not a gcloud account, so it cannot be pinned: kubectl will follow gcloud's current settings")
		}
	}
	return c, pinned
}

func pinPath(env environ.Env, name string) environ.Env {
	return cloud.Variables{{Name: name, Traits: cloud.Path}}.Pin(env)
}
