package execentry

import (
	"os"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// EntryEnv returns the environment in which client-go would run exec from base.
func EntryEnv(base environ.Env, exec *clientcmdapi.ExecConfig) environ.Env {
	env := base.With()
	for _, variable := range exec.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// ParseInProcess is [Parse] for an entry that a source for cloud is to replace
// in this process. It also returns the entry's environment.
func ParseInProcess(exec *clientcmdapi.ExecConfig, cloud Cloud) (Invocation, environ.Env, error) {
	if exec == nil {
		return Invocation{}, nil, unsupported("the user has no exec entry").WithRemedy("use the config as it is")
	}
	env := EntryEnv(os.Environ(), exec)
	inv, err := Parse(exec.Command, exec.Args, env)
	switch {
	case inv.Cloud != "" && inv.Cloud != cloud:
		err = unsupported("the exec entry is for %s, not %s", inv.Cloud, cloud).WithRemedy("use package %sexec", inv.Cloud)
	case err == nil && inv.Common.Tunnel.Bastion != "":
		err = unsupported("the exec entry also starts a tunnel, which a token source cannot do").
			WithRemedy("keep the exec entry, or dial with package bastion")
	}
	return inv, env, err
}

// StaticCredential names what makes client-go ignore a user's exec entry, or returns "".
func StaticCredential(user *clientcmdapi.AuthInfo) string {
	switch {
	case user.Token != "":
		return "token"
	case user.TokenFile != "":
		return "tokenFile"
	case user.Username != "":
		return "username and password"
	case user.ClientCertificate != "" || len(user.ClientCertificateData) > 0:
		return "client certificate"
	}
	return ""
}
