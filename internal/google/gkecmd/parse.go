package gkecmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const gkePlugin execentry.Program = "gke-gcloud-auth-plugin"

func parse(program execentry.Program, args []string, env environ.Env) (inv cloud.Invocation, err error) {
	inv.Program = program
	if program == gkePlugin {
		args = slices.Concat([]string{"gke"}, args)
	}
	if i := slices.Index(args, "gke"); i < 0 || i > 0 && !strings.HasPrefix(args[0], "-") {
		return inv, execentry.NoTokenCommand(program)
	}
	var c config
	err = c.parse(&inv, args, env)
	inv.Config = c
	return inv, err
}

// parse reads "gke [get-token] ...", with gke-gcloud-auth-plugin's flags too.
func (c *config) parse(inv *cloud.Invocation, args []string, env environ.Env) error {
	fs := execentry.NewFlagSet()
	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	c.bind(fs)
	inv.Common.Bind(fs)
	if inv.Program == gkePlugin {
		execentry.Lenient(fs, "account", "impersonate-service-account")
	}

	useADC := fs.Bool("use_application_default_credentials", false, "")
	version := fs.String("version", "false", "")
	fs.Lookup("version").NoOptDefVal = "true"
	execentry.Reject(fs, "keep gke-gcloud-auth-plugin for Distributed Cloud Edge clusters", "use_edge_cloud", "location", "cluster")

	// Of klog's flags, only those that mean "log to stderr" can be honoured.
	level := fs.Uint("v", 0, "")
	fs.Bool("alsologtostderr", false, "")
	execentry.AcceptOnly(fs, "logtostderr", "true", "messages always go to stderr; remove it")
	fs.Lookup("logtostderr").NoOptDefVal = "true"

	words, err := execentry.ParseFlags(fs, spellLevel(args), env, "gke")
	inv.Common.Verbose = inv.Common.Verbose || *level > 0
	switch source := &c.Config.Login; {
	case err != nil:
		return err
	case *version != "false":
		return execentry.Unsupported("%w", execentry.ErrVersion)
	case *useADC && *source != "" && *source != gcpconfig.LoginADC:
		return token.ErrConfig.Errorf("--use_application_default_credentials contradicts --source %s", *source).WithRemedy("give one of them")
	case *useADC && inv.Program == gkePlugin && (c.Account != "" || len(c.Impersonate) > 0):
		return execentry.Unsupported("with application default credentials %s ignores the account and impersonation flags, and %s would not", gkePlugin, execentry.Self).
			WithRemedy("remove one or the other")
	case *useADC:
		*source = gcpconfig.LoginADC
	case inv.Program == gkePlugin && *source == "" && c.OIDC == "":
		*source = gcpconfig.LoginGcloud // that plugin never falls back to ADC
	}
	return execentry.ExpectWords(words, "gke")
}

// spellLevel turns klog's "-v 4" and "-v=4" into its "--v", since our -v takes no level.
func spellLevel(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		level, isLevel := strings.CutPrefix(arg, "-v=")
		if arg == "-v" && i+1 < len(args) {
			level, isLevel = args[i+1], true
		}
		if isLevel && execentry.IsNumber(level) {
			args[i] = "-" + arg
		}
	}
	return args
}

// ParseAuthProvider reads the one that client-go dropped in 1.26. It ran the command
// in cmd-path, or without one used application default credentials.
func ParseAuthProvider(provider *clientcmdapi.AuthProviderConfig) (_ cloud.Config, command string, _ error) {
	if provider.Name != "gcp" {
		return nil, "", fmt.Errorf("the auth-provider %q is not one that %s replaces", provider.Name, execentry.Self)
	}
	var c config
	settings := provider.Config
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains([]string{"access-token", "expiry", "cmd-path", "cmd-args", "token-key", "expiry-key", "time-fmt"}, key) {
			return c, "", fmt.Errorf("the gcp auth-provider's setting %q has no counterpart", key)
		}
	}
	command, hasCommand := settings["cmd-path"]
	if !hasCommand {
		c.Config.Login = gcpconfig.LoginADC
		return c, "", nil
	}
	args := strings.Fields(settings["cmd-args"])
	if words := strings.Fields(command); settings["cmd-args"] == "" && len(words) > 0 {
		command, args = words[0], words[1:]
	}
	if execentry.ProgramOf(command) != "gcloud" || settings["token-key"] != "{.credential.access_token}" {
		return c, "", errors.New("its gcp auth-provider does not take gcloud's access token")
	}
	fs := execentry.NewFlagSet()
	c.bind(fs)
	execentry.Lenient(fs, "account", "impersonate-service-account")
	format := fs.String("format", "", "")
	if fs.Parse(args) != nil || *format != "json" || !slices.Equal(fs.Args(), []string{"config", "config-helper"}) {
		return c, "", errors.New("its gcp auth-provider runs gcloud with arguments that have no counterpart")
	}
	c.Config.Login = gcpconfig.LoginGcloud
	return c, command, nil
}
