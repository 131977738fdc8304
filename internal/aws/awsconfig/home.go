package awsconfig

import (
	"errors"
	"os/user"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// errHomeUnset makes [Resolve] start again with the account's home directory.
var errHomeUnset = errors.New("no home directory is set")

// checkUnsetHome fails if HOME is not set, as in a service or a boot script, and
// AWS's tools would find the profile's credentials in the account's home.
func (r *resolver) checkUnsetHome(name string) error {
	if r.env.Home() == "" && r.accountHome() != "" && r.accountHasIdentity(name) {
		return errHomeUnset
	}
	return nil
}

func (r *resolver) accountHasIdentity(name string) bool {
	files, err := readFiles(r.memo, r.accountEnv(), r.cfg.GoSDKChain)
	if err != nil {
		return false // AWS's tools cannot read it either
	}
	p, err := files.profile(name)
	return err != nil || selectsIdentity(p.config.values) || selectsIdentity(p.credentials.values)
}

func (r *resolver) accountEnv() environ.Env {
	home := r.accountHome()
	return r.env.With("HOME="+home, "USERPROFILE="+home)
}

func accountHome() string {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	return account.HomeDir
}
