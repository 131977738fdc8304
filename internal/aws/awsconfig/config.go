package awsconfig

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Config is eks.Config, which documents the fields and converts to it. The flags
// bind to it too.
type Config struct {
	Cluster                         string
	Region                          string
	Server                          string
	Profile                         string
	SSOSession, SSOAccount, SSORole string
	OIDC                            string
	OIDCAudience                    string
	GoSDKChain                      bool
	RoleARNs                        []string
	ExternalID                      string
	SessionName                     string
	Duration                        time.Duration
	Roles                           []Role
	ForwardSessionName              bool
	Identity                        *Identity
	MFA                             func(ctx context.Context, serial string) (string, error)
	Helpers                         *token.Helpers
	SaveLogins                      bool
	Store                           cache.Store
	CacheOpaque                     bool
	Env                             []string
	HTTPClient                      *http.Client
	Timeout                         time.Duration
	Logger                          *slog.Logger
}

// Checked returns c with its defaults, sharing no memory with the caller, or says
// what is wrong with it. Its Cluster may be empty. It does no I/O.
func (c Config) Checked() (_ Config, err error) {
	var cluster ClusterName
	if c.Cluster != "" {
		cluster, err = ParseCluster(c.Cluster)
	}
	roles := c.AllRoles()
	if err = cmp.Or(err, c.checkIdentity(), c.checkSSO(), c.checkOIDC(roles), c.checkRoles(roles), c.checkNetwork(cluster)); err != nil {
		return Config{}, err
	}
	c.Env, c.RoleARNs, c.Roles = slices.Clone(c.Env), slices.Clone(c.RoleARNs), slices.Clone(c.Roles)
	for i, r := range c.Roles {
		c.Roles[i].Tags, c.Roles[i].TransitiveTagKeys, c.Roles[i].PolicyARNs = maps.Clone(r.Tags), slices.Clone(r.TransitiveTagKeys), slices.Clone(r.PolicyARNs)
	}
	c.Timeout, c.Logger = cmp.Or(c.Timeout, httpx.DefaultTimeout), cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

// Longer than EKS allows, since a self-managed cluster's ID can be a DNS name.
const maxClusterName = 253

// A ClusterName is the parsed Config.Cluster. Only an ARN sets every field.
type ClusterName struct {
	Name, Region, ARN string
}

// ParseCluster reads a name, an ID or an ARN.
func ParseCluster(text string) (ClusterName, error) {
	ref := ClusterName{Name: text}
	if strings.HasPrefix(text, "arn:") {
		parsed, err := arn.Parse(text)
		name, isCluster := strings.CutPrefix(parsed.Resource, "cluster/")
		if err != nil || parsed.Service != "eks" || !isCluster || !IsRegion(parsed.Region) {
			return ClusterName{}, token.ErrConfig.Errorf("%.300q is not the ARN of an EKS cluster", text).
				WithRemedy("write it as arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or give just the name")
		}
		ref = ClusterName{Name: name, Region: parsed.Region, ARN: text}
	}
	switch {
	case ref.Name == "":
		return ClusterName{}, ErrNoCluster()
	case len(ref.Name) > maxClusterName:
		return ClusterName{}, token.ErrConfig.Errorf("the cluster's name is longer than the limit of %d bytes", maxClusterName).
			WithRemedy("give the name as EKS lists it")
	case strings.ContainsFunc(ref.Name, func(r rune) bool { return r <= ' ' || r > '~' }):
		return ClusterName{}, token.ErrConfig.Errorf("the cluster name %+q holds a space or a character that is not ASCII", ref.Name).
			WithRemedy("give the name as EKS lists it")
	}
	return ref, nil
}

// ErrNoCluster is the error for an empty name.
func ErrNoCluster() error {
	return token.ErrConfig.Errorf("no cluster is named").WithRemedy("give the cluster's name or ARN")
}

func (c *Config) checkSSO() error {
	switch given := c.SSOSession + c.SSOAccount + c.SSORole; {
	case given == "":
		return nil
	case c.SSOSession == "" || c.SSOAccount == "" || c.SSORole == "":
		return token.ErrConfig.Errorf("an SSO role needs an sso-session, an account and a role name").
			WithRemedy("give Config.SSOSession, Config.SSOAccount and Config.SSORole")
	case c.Profile != "" || c.OIDC != "" || c.Injected():
		return token.ErrConfig.Errorf("both an SSO role and another identity are given").
			WithRemedy("give only one of Config.SSOSession, Config.Profile and Config.OIDC")
	case len(c.SSOAccount) != 12 || strings.Trim(c.SSOAccount, "0123456789") != "":
		return token.ErrConfig.Errorf("%.100q is not the ID of an AWS account", c.SSOAccount).WithRemedy("give its 12 digits, with any leading zeros")
	}
	return nil
}

func (c *Config) checkNetwork(cluster ClusterName) error {
	switch region := c.region(cluster); {
	case region != "" && !IsRegion(region):
		return token.ErrConfig.Errorf("%.100q is not the name of a region", region).WithRemedy("give one such as eu-west-1")
	case cluster.Region != "" && region != cluster.Region:
		return token.ErrConfig.Errorf("the region is given as %s, but the cluster's ARN says %s", region, cluster.Region).
			WithRemedy("remove Config.Region")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a duration such as 30s")
	}
	return nil
}

// region returns the region that c itself gives, or "".
func (c *Config) region(cluster ClusterName) string {
	if sdk := c.SDKConfig(); sdk != nil {
		return cmp.Or(c.Region, cluster.Region, sdk.Region)
	}
	return cmp.Or(c.Region, cluster.Region)
}

func (c *Config) checkOIDC(roles []Role) error {
	switch {
	case c.OIDC == "" && c.OIDCAudience == "":
		return nil
	case c.OIDC == "":
		return token.ErrConfig.Errorf("an OIDC audience is given, but no OIDC source").
			WithRemedy("give Config.OIDC too")
	case c.Profile != "" || c.Injected():
		return token.ErrConfig.Errorf("both an OIDC source and another identity are given").
			WithRemedy("give only one of Config.OIDC and Config.Profile")
	case len(roles) == 0:
		return token.ErrConfig.Errorf("the OIDC token has no role to be exchanged for").
			WithRemedy("give Config.RoleARNs")
	}
	return oidc.Check(c.OIDC)
}
