package eks

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	assumeRoleARN string // the role for the look-up alone
}

func (Provider) BindFinder(fs *pflag.FlagSet, inv *execentry.Invocation) cloud.Finder {
	f := new(finder)
	inv.EKS.BindIdentity(fs)
	fs.StringVar(&f.assumeRoleARN, "assume-role-arn", "", "look the cluster up as the role with this `ARN`; --role-arn is for signing in")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	q.Invocation.EKS.Cluster = cmp.Or(q.Name, "any") // the identity is the same for all
	lookUp := f.lookUpConfig(q.Request)
	if len(q.Invocation.EKS.RoleARNs) == 0 && f.assumeRoleARN != "" {
		q.Invocation.EKS = withoutRoles(q.Invocation.EKS)
	}
	identity, err := pin(&q.Request)
	if err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return cloud.Found{}, err
	}
	inv, found := q.Invocation, cloud.Found{Identity: identity}
	if q.Offline {
		found.Clusters = []cloud.Cluster{{Name: q.Name, Invocation: inv}}
		return found, nil
	}

	names := []string{q.Name}
	if q.All {
		if lookUp.Store == nil {
			lookUp.Store = cache.NewMemory(maxSessions) // one MFA code for all, even with no cache
		}
		if names, err = eks.ListClusters(ctx, lookUp); err != nil {
			return cloud.Found{}, err
		}
	}
	var firstErr error
	for _, name := range names {
		switch cluster, err := describe(ctx, lookUp, name); {
		case err == nil:
			inv.EKS.Cluster = cluster.Audience
			found.Clusters = append(found.Clusters, cloud.Cluster{Name: cluster.ID, Server: cluster.Server, CAData: cluster.CAData, Invocation: inv})
		case firstErr == nil:
			firstErr = err
		default:
			q.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
		}
	}
	return found, firstErr
}

// lookUpConfig follows the AWS CLI, where --role-arn is only for signing in to
// the cluster: such a role often has no permissions in AWS at all.
func (f *finder) lookUpConfig(req cloud.Request) eks.Config {
	if f.assumeRoleARN == "" {
		req.Invocation.EKS = withoutRoles(req.Invocation.EKS)
	} else {
		req.Invocation.EKS.RoleARNs = []string{f.assumeRoleARN}
	}
	return Config(req)
}

func withoutRoles(flags execentry.EKS) execentry.EKS {
	return execentry.EKS{Cluster: flags.Cluster, Region: flags.Region, Profile: flags.Profile}
}

func describe(ctx context.Context, cfg eks.Config, name string) (token.Cluster, error) {
	cfg.Cluster = name
	source, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, err
	}
	return source.Cluster(ctx)
}

// pin makes req's invocation choose the present identity and region in any
// shell, as far as that needs no secret, and describes the identity.
func pin(req *cloud.Request) (string, error) {
	origin, err := originOf(*req)
	if err != nil {
		return "", err
	}
	inv := &req.Invocation
	inv.EKS.Region = origin.Region

	// The profile may have been read only for its region.
	withProfile := *req
	withProfile.Invocation.EKS.Profile = origin.Profile
	if pinned, err := originOf(withProfile); origin.Profile == "" || err != nil || pinned.Source != origin.Source {
		req.Logger.Warn("the identity is not from a profile, so it cannot be pinned: kubectl will use the AWS credentials of its own environment")
		return origin.Source, nil //nolint:nilerr // a profile that fails is not the one in use
	}
	inv.EKS.Profile = origin.Profile
	inv.Env = slices.Concat(inv.Env, Provider{}.Variables().Pin(req.Env))
	return origin.Source, nil
}

func originOf(req cloud.Request) (eks.Origin, error) {
	source, err := eks.New(Config(req))
	if err != nil {
		return eks.Origin{}, err
	}
	return source.Origin()
}
