package setup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func lookUpEKS(ctx context.Context, q Query, host plugin.Host) (Found, error) {
	inv := q.Invocation
	inv.EKS.Cluster = cmp.Or(q.Name, "any") // the identity is the same for all
	asker := plugin.Open(asLookUpRole(inv, q.AssumeRoleARN), host).EKSConfig()
	if len(inv.EKS.RoleARNs) == 0 && q.AssumeRoleARN != "" {
		inv.EKS = withoutRoles(inv.EKS)
	}
	identity, err := pinEKS(&inv, host)
	if err != nil && (q.needsCloud() || !errors.Is(err, token.ErrLogin)) {
		return Found{}, err
	}
	found := Found{Identity: identity}
	if !q.needsCloud() {
		found.Entries = []Entry{{Cluster: q.Name, Invocation: inv}}
		return found, nil
	}

	names := []string{q.Name}
	if q.All {
		if asker.Store == nil {
			asker.Store = cache.NewMemory(16) // one MFA code for all, even with no cache
		}
		if names, err = eks.ListClusters(ctx, asker); err != nil {
			return Found{}, err
		}
	}
	var failures []error
	for _, asker.Cluster = range names {
		cluster, err := describeEKS(ctx, asker)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		inv.EKS.Cluster = cluster.Audience
		found.Entries = append(found.Entries, Entry{Cluster: cluster.ID, Server: cluster.Server, CAData: cluster.CAData, Invocation: inv})
	}
	if len(failures) == 0 {
		return found, nil
	}
	for _, err := range failures[1:] {
		host.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
	}
	return found, failures[0]
}

// asLookUpRole follows the AWS CLI, where --role-arn is only for signing in to
// the cluster: such a role often has no permissions in AWS at all.
func asLookUpRole(inv execentry.Invocation, role string) execentry.Invocation {
	if role == "" {
		inv.EKS = withoutRoles(inv.EKS)
	} else {
		inv.EKS.RoleARNs = []string{role}
	}
	return inv
}

func withoutRoles(flags execentry.EKS) execentry.EKS {
	return execentry.EKS{Cluster: flags.Cluster, Region: flags.Region, Profile: flags.Profile}
}

func describeEKS(ctx context.Context, cfg eks.Config) (token.Cluster, error) {
	source, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, err
	}
	return source.Cluster(ctx)
}

// pinEKS makes inv choose the present identity and region in any shell, as far
// as that needs no secret, and describes the identity.
func pinEKS(inv *execentry.Invocation, host plugin.Host) (string, error) {
	origin, err := originEKS(*inv, host)
	if err != nil {
		return "", err
	}
	inv.EKS.Region = origin.Region

	// The profile may have been read only for its region.
	withProfile := *inv
	withProfile.EKS.Profile = origin.Profile
	if pinned, err := originEKS(withProfile, host); origin.Profile == "" || err != nil || pinned.Source != origin.Source {
		host.Logger.Warn("the identity is not from a profile, so it cannot be pinned: kubectl will use the AWS credentials of its own environment")
		return origin.Source, nil //nolint:nilerr // a profile that fails is not the one in use
	}
	inv.EKS.Profile = origin.Profile
	inv.Env = slices.Concat(inv.Env, pinPaths(host.Env, "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_LOGIN_CACHE_DIRECTORY"))
	return origin.Source, nil
}

func originEKS(inv execentry.Invocation, host plugin.Host) (eks.Origin, error) {
	source, err := eks.New(plugin.Open(inv, host).EKSConfig())
	if err != nil {
		return eks.Origin{}, err
	}
	return source.Origin()
}
