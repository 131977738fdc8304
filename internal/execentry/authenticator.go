package execentry

import (
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const authenticatorCommand = "token"

// parseAuthenticator reads aws-iam-authenticator's "token ...".
func (inv *Invocation) parseAuthenticator(args []string, env environ.Env) error {
	inv.Cloud, inv.AuthenticatorForm, inv.EKS.GoSDKChain = CloudEKS, true, true
	var role, level string
	fs := newFlagSet()
	fs.StringVarP(&inv.EKS.Cluster, "cluster-id", "i", env.Get("KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"), "")
	fs.StringVar(&inv.EKS.Region, "region", "", "")
	fs.StringVarP(&role, "role", "r", env.Get("DEFAULT_ROLE"), "")
	fs.StringVarP(&inv.EKS.ExternalID, "external-id", "e", "", "")
	fs.StringVarP(&inv.EKS.SessionName, "session-name", "s", "", "")
	fs.BoolVar(&inv.EKS.ForwardSessionName, "forward-session-name", false, "")
	fs.StringVarP(&level, "log-verbosity", "v", env.Get("AWS_IAM_AUTHENTICATOR_LOG_VERBOSITY"), "")
	// Its --cache keeps credentials from every source, helpers included.
	opaque := fs.Bool("cache", false, "")
	// These two have no effect on its token.
	fs.StringP("log-format", "l", "", "")
	fs.String("feature-gates", "", "")
	fs.VarP(&unsupportedFlag{remedy: "give the file's clusterID as -i NAME"}, "config", "c", "")

	// Our flags work here too, but for the two whose spellings are taken.
	ours := newFlagSet()
	inv.Common.Bind(ours)
	ours.Lookup("verbose").Shorthand = ""
	if err := ApplyEnv(ours, env); err != nil {
		return err
	}
	fs.AddFlagSet(ours)

	words, err := parseFlags(fs, args, nil, CloudEKS)
	if err != nil {
		return err
	}
	// It ignores stray words. But one of our cache modes must not turn its --cache on.
	if len(words) > 1 && *opaque && slices.Contains([]CacheMode{CacheAuto, CacheKeyring, CacheFile, CacheNone}, CacheMode(words[1])) {
		return unsupported("unexpected argument %q", words[1]).
			WithRemedy("remove it; here --cache takes no value, and the mode comes from KUBE_CLOUD_AUTH_CACHE")
	}
	if inv.EKS.Cluster == "" {
		return token.ErrConfig.Errorf("no cluster is named").WithRemedy("add -i NAME")
	}

	inv.Common.CacheOpaque = inv.Common.CacheOpaque || *opaque
	if role != "" {
		inv.EKS.RoleARNs = []string{role}
	} else {
		// There, these three apply only with a role, and are no error without.
		inv.EKS.ExternalID, inv.EKS.SessionName, inv.EKS.ForwardSessionName = "", "", false
	}
	return inv.Common.setLogLevel(level)
}

func (c *Common) setLogLevel(level string) error {
	switch strings.ToLower(level) {
	case "trace", "debug":
		c.Verbose = true
	case "", "info", "warn", "warning":
	case "error", "fatal", "panic":
		c.Quiet = true
	default:
		return token.ErrConfig.Errorf("--log-verbosity has the unknown level %q", level).
			WithRemedy("use debug, info, warn or error")
	}
	return nil
}
