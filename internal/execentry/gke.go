package execentry

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// GKE holds the flags that choose a Google identity.
type GKE struct {
	Source      string // auto, gcloud, adc or terraform; empty means auto
	Account     string
	Project     string
	Impersonate []string
	OIDC        OIDC
	Provider    string // accepts the OIDC token
}

// Bind adds the flags to fs.
func (g *GKE) Bind(fs *pflag.FlagSet) {
	fs.Var(OneOf(&g.Source, "auto", "gcloud", "adc", "terraform"), "source", "whose login to use: auto (the default), gcloud, adc or terraform")
	fs.StringVar(&g.Account, "account", "", "use the gcloud login of this `email` address")
	fs.StringVar(&g.Project, "project", "", "Google Cloud `project`, as for gcloud")
	fs.Var((*commaList)(&g.Impersonate), "impersonate-service-account", "act as the last service account in this list, through the others")
	g.OIDC.Bind(fs)
	fs.Var((*nonEmpty)(&g.Provider), "workload-identity-provider", "the full `name` of the provider that accepts the token of --oidc")
}

// parseGKE reads "gke [get-token] ...", with gke-gcloud-auth-plugin's flags too.
func (inv *Invocation) parseGKE(args []string, env environ.Env) error {
	inv.Cloud = CloudGKE
	fs := newFlagSet()
	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	inv.GKE.Bind(fs)
	inv.Common.Bind(fs)

	useADC := fs.Bool("use_application_default_credentials", false, "")
	version := fs.String("version", "false", "")
	fs.Lookup("version").NoOptDefVal = "true"
	reject(fs, "keep gke-gcloud-auth-plugin for Distributed Cloud Edge clusters", "use_edge_cloud", "location", "cluster")

	// Of klog's flags, only those that mean "log to stderr" can be honoured.
	fs.Var((*verbosity)(&inv.Common.Verbose), "v", "")
	fs.Bool("alsologtostderr", false, "")
	acceptOnly(fs, "logtostderr", "true", "messages always go to stderr; remove it").NoOptDefVal = "true"

	words, err := parseFlags(fs, joinLevel(args), env, CloudGKE)
	switch {
	case err != nil:
		return err
	case *version != "false":
		return unsupported("%w", ErrVersion)
	case *useADC && inv.GKE.Source != "" && inv.GKE.Source != "adc":
		return token.ErrConfig.Errorf("--use_application_default_credentials contradicts --source %s", inv.GKE.Source).
			WithRemedy("give one of them")
	case *useADC:
		inv.GKE.Source = "adc"
	}
	return expectWords(words, CloudGKE)
}

// joinLevel turns klog's "-v 4" into "-v=4", since our -v takes no value.
func joinLevel(args []string) []string {
	i := slices.Index(args, "-v")
	if i < 0 || i+1 == len(args) || !isNumber(args[i+1]) {
		return args
	}
	return slices.Replace(slices.Clone(args), i, i+2, "-v="+args[i+1])
}
