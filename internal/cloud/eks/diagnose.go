package eks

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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/partition"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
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

type diagnosis struct {
	*eks.Source
	cfg eks.Config
}

func (Provider) Diagnose(req cloud.Request) (cloud.Diagnosis, error) {
	cfg := Config(req)
	src, err := eks.New(cfg)
	return &diagnosis{src, cfg}, err
}

func (d *diagnosis) Describe() (cloud.Description, error) {
	origin, err := d.Origin()
	return cloud.Description{
		Summary: fmt.Sprintf("%s, for region %s, because %s", origin.Source, origin.Region, origin.Reason),
		Notes:   origin.Notes,
		Warning: d.overriddenProfile() != "",
	}, err
}

// overriddenProfile returns the profile that a variable names, if keys in the
// environment beat it.
func (d *diagnosis) overriddenProfile() string {
	env := environ.Env(d.cfg.Env)
	if d.cfg.Profile != "" || env.Get("AWS_ACCESS_KEY_ID") == "" {
		return ""
	}
	return env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
}

func (d *diagnosis) WrongIdentity(context.Context, string) *cloud.Finding {
	profile := d.overriddenProfile()
	if profile == "" {
		return nil
	}
	return &cloud.Finding{
		Cause:  fmt.Sprintf("the keys in the environment override profile %q", profile),
		Remedy: "to use the profile, unset AWS_ACCESS_KEY_ID or give the plugin --profile " + shellword.Join(profile),
	}
}

func (d *diagnosis) Locate(ctx context.Context) (token.Cluster, error) {
	cluster, err := d.Cluster(ctx)
	if _, absent := errors.AsType[*types.ResourceNotFoundException](err); absent {
		err = token.ErrDenied.Errorf("%w called %q: either the name or the region is wrong, or it is in another account", cloud.ErrNoSuchCluster, d.cfg.Cluster).
			WithRemedy("check --cluster-name and --region; for another account's cluster, add --context, or --server with --certificate-authority")
	}
	return cluster, err
}

func (d *diagnosis) NeedsClock(string) bool { return true }

func (d *diagnosis) GrantRemedy(principal string) string {
	return "have an administrator associate an access policy with the access entry of " + principal + ", or bind a role to one of its groups"
}

// ExplainUnauthorized has two causes to tell apart. A token that is signed for
// another cluster's name and a principal with no access entry get the same 401.
func (d *diagnosis) ExplainUnauthorized(ctx context.Context, principal string, at token.Cluster) cloud.Finding {
	signedFor, _ := parseClusterName(d.cfg.Cluster)
	entryName, entryRegion := parseClusterName(at.Name)
	addEntry := "have an administrator add an access entry for " + principal + " (for a role, its IAM ARN), or use another profile or --role-arn"

	switch actual := d.audienceAt(ctx, at, signedFor, entryRegion); {
	case actual == signedFor:
		return cloud.Finding{Cause: "the cluster does not know " + principal + " (EKS confirms that the cluster name is right)", Remedy: addEntry}
	case actual != "":
		return cloud.Finding{
			Cause:       fmt.Sprintf("the cluster name is wrong: the token is signed for %q, and EKS says that this server is %q", signedFor, actual),
			Remedy:      "give the plugin --cluster-name " + shellword.Join(actual),
			AnyIdentity: true,
		}
	}
	clue := "EKS would not say which cluster this server is"
	if entryRegion != "" && entryName != signedFor {
		clue = fmt.Sprintf("probably the first, since the kubeconfig calls the cluster %q", entryName)
	}
	return cloud.Finding{
		Cause:  fmt.Sprintf("either the cluster name %q is wrong, or the cluster does not know %s (%s)", signedFor, principal, clue),
		Remedy: "check --cluster-name; if it is right, " + addEntry,
	}
}

// audienceAt returns the name that tokens for the server have to be signed for,
// or "" if this identity cannot see the cluster in EKS. To find no cluster under
// the expected name proves nothing: it may be in another account.
func (d *diagnosis) audienceAt(ctx context.Context, at token.Cluster, expected, region string) string {
	cfg := d.cfg
	cfg.Cluster, cfg.Server, cfg.MFA = expected, at.Server, nil
	if origin, err := d.Origin(); err == nil {
		cfg.Region = cmp.Or(region, partition.RegionOfServer(at.Server), origin.Region)
	}
	if key, _ := d.Key(); key.IsZero() || cfg.Store == nil { // or each look-up would sign in anew
		cfg.Store, cfg.CacheOpaque = cache.NewMemory(maxSessions), true
	}
	address := cloud.Address(at.Server)
	named, _ := describe(ctx, cfg, expected)
	if cloud.Address(named.Server) == address {
		return named.Audience
	}
	names, _ := eks.ListClusters(ctx, cfg)
	names = slices.DeleteFunc(names, func(name string) bool { return name == expected })
	for _, name := range names[:min(len(names), maxLookUps)] {
		if other, _ := describe(ctx, cfg, name); cloud.Address(other.Server) == address {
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
