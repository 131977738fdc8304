package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxLookUps  = 100 // a region's default quota of clusters
	maxSessions = 64
)

type eksCloud struct {
	*eks.Source
	cfg eks.Config
}

func newEKS(cfg eks.Config) (cloud, error) {
	src, err := eks.New(cfg)
	return &eksCloud{src, cfg}, err
}

func (c *eksCloud) describe(s *Step) error {
	origin, err := c.Origin()
	if err != nil {
		return err
	}
	s.say("%s, for region %s, because %s", origin.Source, origin.Region, origin.Reason)
	s.Notes = origin.Notes
	if c.overriddenProfile() != "" {
		s.Status = StatusWarning
	}
	return nil
}

// overriddenProfile returns the profile that a variable names, if keys in the
// environment beat it.
func (c *eksCloud) overriddenProfile() string {
	env := environ.Env(c.cfg.Env)
	if c.cfg.Profile != "" || env.Get("AWS_ACCESS_KEY_ID") == "" {
		return ""
	}
	return env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
}

func (c *eksCloud) findMixUp(context.Context, string) *mixUp {
	profile := c.overriddenProfile()
	if profile == "" {
		return nil
	}
	return &mixUp{
		cause:  fmt.Sprintf("the keys in the environment override profile %q", profile),
		remedy: "to use the profile, unset AWS_ACCESS_KEY_ID or give the plugin --profile " + shellword.Join(profile),
	}
}

func (c *eksCloud) locate(ctx context.Context) (token.Cluster, error) {
	cluster, err := c.Cluster(ctx)
	if _, absent := errors.AsType[*types.ResourceNotFoundException](err); absent {
		err = token.ErrDenied.Errorf("%w called %q: either the name or the region is wrong, or it is in another account", errNoSuchCluster, c.cfg.Cluster).
			WithRemedy("check --cluster-name and --region; for another account's cluster, add --context, or --server with --certificate-authority")
	}
	return cluster, err
}

func (c *eksCloud) needsClock(string) bool { return true }

func (c *eksCloud) grant(principal string) string {
	return "have an administrator associate an access policy with the access entry of " + principal + ", or bind a role to one of its groups"
}

// explainRejection has two causes to tell apart. A token that is signed for
// another cluster's name and a principal with no access entry get the same 401.
func (c *eksCloud) explainRejection(ctx context.Context, principal string, at *target) rejection {
	signedFor, _ := parseClusterName(c.cfg.Cluster)
	entryName, entryRegion := parseClusterName(at.entryName)
	admit := "have an administrator add an access entry for " + principal + " (for a role, its IAM ARN), or use another profile or --role-arn"

	switch actual := c.audienceAt(ctx, at, signedFor, entryRegion); {
	case actual == signedFor:
		return rejection{cause: "the cluster does not know " + principal + " (EKS confirms that the cluster name is right)", remedy: admit}
	case actual != "":
		return rejection{
			cause:       fmt.Sprintf("the cluster name is wrong: the token is signed for %q, and EKS says that this server is %q", signedFor, actual),
			remedy:      "give the plugin --cluster-name " + shellword.Join(actual),
			anyIdentity: true,
		}
	}
	clue := "EKS would not say which cluster this server is"
	if entryRegion != "" && entryName != signedFor {
		clue = fmt.Sprintf("probably the first, since the kubeconfig calls the cluster %q", entryName)
	}
	return rejection{
		cause:  fmt.Sprintf("either the cluster name %q is wrong, or the cluster does not know %s (%s)", signedFor, principal, clue),
		remedy: "check --cluster-name; if it is right, " + admit,
	}
}

// audienceAt returns the name that tokens for the target have to be signed for,
// or "" if this identity cannot see the cluster in EKS. To find no cluster under
// the expected name proves nothing: it may be in another account.
func (c *eksCloud) audienceAt(ctx context.Context, at *target, expected, region string) string {
	cfg := c.cfg
	cfg.Cluster, cfg.Server, cfg.MFA = expected, at.Host, nil
	if origin, err := c.Origin(); err == nil {
		cfg.Region = cmp.Or(region, regionOfHost(at.address()), origin.Region)
	}
	if key, _ := c.Key(); key.IsZero() || cfg.Store == nil { // or each look-up would sign in anew
		cfg.Store, cfg.CacheOpaque = cache.NewMemory(maxSessions), true
	}
	describe := func(name string) (cluster token.Cluster) {
		cfg.Cluster = name
		if src, err := eks.New(cfg); err == nil {
			cluster, _ = src.Cluster(ctx)
		}
		return cluster
	}

	named := describe(expected)
	if addressOf(named.Server) == at.address() {
		return named.Audience
	}
	names, _ := eks.ListClusters(ctx, cfg)
	names = slices.DeleteFunc(names, func(name string) bool { return name == expected })
	for _, name := range names[:min(len(names), maxLookUps)] {
		if other := describe(name); addressOf(other.Server) == at.address() {
			return other.Audience
		}
	}
	// The server may go by another address, such as a forwarded port's. Its CA
	// still tells, since each cluster has its own.
	if len(at.CAData) > 0 && bytes.Equal(named.CAData, at.CAData) {
		return named.Audience
	}
	return ""
}

// parseClusterName reads the names that the AWS CLI and eksctl give to clusters
// in a kubeconfig. Any other comes back as it is, with no region.
func parseClusterName(text string) (name, region string) {
	if parsed, err := arn.Parse(text); err == nil {
		return strings.TrimPrefix(parsed.Resource, "cluster/"), parsed.Region
	}
	if rest, ok := strings.CutSuffix(text, ".eksctl.io"); ok {
		name, region, _ = strings.Cut(rest, ".")
		return name, region
	}
	return text, ""
}

// regionOfHost reads ID.CELL.REGION.eks.amazonaws.com.
func regionOfHost(address string) string {
	before, _, found := strings.Cut(address, ".eks.amazonaws.com")
	if !found {
		return ""
	}
	return before[strings.LastIndexByte(before, '.')+1:]
}
