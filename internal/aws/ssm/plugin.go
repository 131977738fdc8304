package ssm

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	pluginName = "session-manager-plugin"
	// As the first argument, this makes the plugin read the variable of that name.
	responseVariable = "AWS_SSM_START_SESSION_RESPONSE"
)

// FindPlugin returns the path of a session-manager-plugin that is new enough.
func FindPlugin(ctx context.Context, env environ.Env) (string, error) {
	path, err := child.LookPath(env, pluginName)
	if err != nil {
		return "", token.ErrTunnel.Errorf("an ssm:// bastion needs AWS's %s, which is not on PATH", pluginName).
			WithRemedy("install the Session Manager plugin; the AWS CLI is not needed")
	}
	output, err := child.Output(ctx, token.Helpers{}, InheritedEnv(env), []string{path, "--version"})
	if err != nil {
		return "", token.ErrTunnel.Errorf("%w", err).
			WithRemedy("install the Session Manager plugin again; it runs with no HOME, so put the program itself on PATH, not a version manager's shim")
	}
	v := make([]int, 4)
	_, _ = fmt.Sscanf(string(output), "%d.%d.%d.%d", &v[0], &v[1], &v[2], &v[3]) // anything else counts as old
	if slices.Compare(v, []int{1, 2, 497, 0}) <= 0 {
		return "", token.ErrTunnel.Errorf("%s is too old: up to version 1.2.497.0 it takes the session's token as an argument, where other users can read it", path).
			WithRemedy("upgrade the Session Manager plugin")
	}
	return path, nil
}

// InheritedEnv returns the only variables that the plugin gets from the user:
// those for the network and temporary files, and PATH for a wrapper script. None
// can select an identity.
func InheritedEnv(env environ.Env) (inherited environ.Env) {
	for _, name := range strings.Fields(`HTTPS_PROXY https_proxy HTTP_PROXY http_proxy NO_PROXY no_proxy
		SSL_CERT_FILE SSL_CERT_DIR TMPDIR TMP TEMP SystemRoot PATH`) {
		if value, ok := env.Lookup(name); ok {
			inherited = append(inherited, name+"="+value)
		}
	}
	return inherited
}

// command has the arguments that the AWS CLI gives the plugin, with no profile.
func (s Session) command(plugin string, inherited environ.Env) *exec.Cmd {
	request, _ := json.Marshal(s.Request) // plain fields cannot fail
	response, _ := json.Marshal(s.Response)
	cmd := child.Command(context.Background(), plugin, responseVariable, s.Region, "StartSession", "", string(request), s.Endpoint)
	cmd.Env = inherited.With(
		responseVariable+"="+string(response),
		"AWS_ACCESS_KEY_ID="+s.Keys.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY="+s.Keys.SecretAccessKey,
		"AWS_SESSION_TOKEN="+s.Keys.SessionToken,
		"AWS_CA_BUNDLE="+s.CABundle,
		"AWS_CONFIG_FILE="+os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	)
	endWithParent(cmd)
	return cmd
}
