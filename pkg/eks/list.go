package eks

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// At 100 names a page, far more than a region's quota of clusters.
	maxPages = 1000

	// Few enough to stay under EKS's rate limit.
	parallelLookUps = 4
)

// ListClusters returns the account's clusters in region, or in the source's own
// region if that is "", sorted by name. It needs the permissions eks:ListClusters
// and eks:DescribeCluster.
//
// A cluster that is not ready, or that the identity may not describe, is left out
// with a warning. If the identity may describe none of them, that is an error.
func (s *Source) ListClusters(ctx context.Context, region string) ([]token.Cluster, error) {
	if region != "" {
		other := *s
		other.cluster, other.cfg.Region = clusterRef{}, region
		if err := other.cfg.checkNetwork(other.cluster); err != nil {
			return nil, err
		}
		s = &other
	}
	client, err := s.newLookUp(ctx)
	if err != nil {
		return nil, err
	}
	names, err := client.names(ctx)
	if err != nil {
		return nil, err
	}
	found, errs := client.describeAll(ctx, names)

	if len(errs) > 0 && !slices.ContainsFunc(errs, func(err error) bool { return token.KindOf(err) != token.ErrDenied }) {
		return nil, errs[0] // an empty list would say that there are no clusters
	}

	var clusters []token.Cluster
	for i, name := range names {
		var cluster token.Cluster
		err := errs[i]
		if err == nil {
			cluster, err = usableCluster(name, found[i])
		} else if !errors.Is(err, token.ErrDenied) {
			return nil, err
		}
		if err != nil {
			s.cfg.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

// ListClusters returns the sorted names of the clusters in cfg's account and
// region. Unlike [Source.ListClusters], it needs only the permission
// eks:ListClusters. cfg.Cluster may be empty.
func ListClusters(ctx context.Context, cfg Config) ([]string, error) {
	s, err := NewWithoutCluster(cfg)
	if err != nil {
		return nil, err
	}
	client, err := s.newLookUp(ctx)
	if err != nil {
		return nil, err
	}
	return client.names(ctx)
}

func (l lookUp) names(ctx context.Context) ([]string, error) {
	call := l.call("list the clusters", "eks:ListClusters")
	var names []string
	var next *string
	for range maxPages {
		page, err := awsapi.Do(ctx, l.api, call, func(ctx context.Context, cfg aws.Config) (*eks.ListClustersOutput, error) {
			return l.api.EKS(cfg, l.session.Keys).ListClusters(ctx, &eks.ListClustersInput{NextToken: next})
		})
		if err != nil {
			return nil, err
		}
		names = append(names, page.Clusters...)
		if aws.ToString(page.NextToken) == "" {
			slices.Sort(names)
			return slices.Compact(names), nil
		}
		if *page.NextToken == aws.ToString(next) {
			break
		}
		next = page.NextToken
	}
	return nil, token.ErrUnreachable.Errorf("cannot %s: the list does not end", call.Action).WithRemedy("check any AWS_ENDPOINT_URL, then try again")
}

// describeAll returns a result or an error for each name. After an error other
// than a denial, the remaining look-ups end with that error too.
func (l lookUp) describeAll(ctx context.Context, names []string) ([]*types.Cluster, []error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	found, errs := make([]*types.Cluster, len(names)), make([]error, len(names))
	var workers sync.WaitGroup
	for first := range parallelLookUps {
		workers.Go(func() {
			for i := first; i < len(names); i += parallelLookUps {
				if found[i], errs[i] = l.describe(ctx, names[i]); errs[i] != nil && !errors.Is(errs[i], token.ErrDenied) {
					cancel(errs[i])
					errs[i] = context.Cause(ctx)
				}
			}
		})
	}
	workers.Wait()
	return found, errs
}
