package creds

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"golang.org/x/sync/errgroup"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Few enough to stay under EKS's rate limit.
const parallelLookUps = 4

// LookUp finds the endpoint and CA of the configuration's cluster.
func (s *Snapshot) LookUp(ctx context.Context) (token.Cluster, error) {
	session, err := s.signInForLookUp(ctx)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := session.describe(ctx, s.Cluster.Name)
	if err != nil {
		return token.Cluster{}, err
	}
	if s.Cluster.ARN != "" && *found.Arn != s.Cluster.ARN {
		// EKS looks up by name, within the caller's account.
		return token.Cluster{}, token.ErrConfig.Errorf("with these credentials EKS finds %.300q, not %s", *found.Arn, s.Cluster.ARN).
			WithRemedy("use a profile or a role in the cluster's account")
	}
	cluster, err := usableCluster(s.Cluster.Name, found)
	if cluster.Audience != cluster.Name {
		s.Source.outpostID.Store(&cluster.Audience)
	}
	return cluster, err
}

// A Description is the look-up of one cluster in a list.
type Description struct {
	Name     string
	Cluster  token.Cluster
	Inactive string // the status, if that is the reason for Err
	Err      error
}

// Clusters looks up the clusters in the account and region. One that is not ready, or
// that the identity may not describe, is left out with a warning.
func (s *Snapshot) Clusters(ctx context.Context) (clusters []token.Cluster, _ error) {
	session, err := s.signInForLookUp(ctx)
	if err != nil {
		return nil, err
	}
	all, err := session.describeAll(ctx, func(err error) bool { return !errors.Is(err, token.ErrDenied) })
	if err != nil {
		return nil, err
	}
	if len(all) > 0 && !slices.ContainsFunc(all, func(d Description) bool { return token.KindOf(d.Err) != token.ErrDenied }) {
		return nil, all[0].Err // an empty list would say that there are no clusters
	}
	for _, d := range all {
		if d.Err != nil {
			s.API.Logger.WarnContext(ctx, "leaving out a cluster", "error", d.Err)
			continue
		}
		clusters = append(clusters, d.Cluster)
	}
	return clusters, nil
}

func (s *Snapshot) signInForLookUp(ctx context.Context) (Session, error) {
	s, err := s.inKnownRegion(ctx)
	if err != nil {
		return Session{}, err
	}
	return s.Session(ctx)
}

// inKnownRegion refuses to guess: a cluster of the same name in another region is another cluster.
func (s *Snapshot) inKnownRegion(ctx context.Context) (*Snapshot, error) {
	s, err := s.withInstanceRegion(ctx)
	if err == nil && s.RegionGuessed {
		return nil, token.ErrConfig.Errorf("no AWS region is set").WithRemedy("set Config.Region or AWS_REGION, or give the cluster's ARN")
	}
	return s, err
}

// LookUpAll looks up each cluster of the session's account in the region, sorted by name.
// It fails only if there is no complete list.
func (s *Snapshot) LookUpAll(ctx context.Context, session Session) ([]Description, error) {
	s, err := s.inKnownRegion(ctx)
	if err != nil {
		return nil, err
	}
	session.API = s.API
	return session.describeAll(ctx, func(error) bool { return false })
}

// describeAll stops at the first failed call that is fatal.
func (s Session) describeAll(ctx context.Context, fatal func(error) bool) ([]Description, error) {
	names, err := s.clusterNames(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Description, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookUps)
	for i, name := range names {
		group.Go(func() error {
			found, err := s.describe(ctx, name)
			all[i] = Description{Name: name, Err: err}
			switch {
			case err != nil && fatal(err):
				return err
			case err == nil:
				all[i].Cluster, all[i].Err = usableCluster(name, found)
				if !isActive(found) {
					all[i].Inactive = string(found.Status)
				}
			}
			return nil
		})
	}
	return all, group.Wait()
}

func (s Session) eksCall(action, permission string) awsapi.Call {
	return awsapi.Call{
		Action: action + " in " + s.API.Network.Region,
		Denied: "allow " + permission + " for " + s.Subject,
		Keys:   s.Keys,
	}
}

func (s Session) clusterNames(ctx context.Context) ([]string, error) {
	call := s.eksCall("list the clusters", "eks:ListClusters")
	names, err := awsapi.List(ctx, s.API, "clusters", call, func(ctx context.Context, cfg aws.Config, page *string) ([]string, *string, error) {
		out, err := eks.NewFromConfig(cfg).ListClusters(ctx, &eks.ListClustersInput{NextToken: page})
		if err != nil {
			return nil, nil, err
		}
		return out.Clusters, out.NextToken, nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s Session) describe(ctx context.Context, name string) (*types.Cluster, error) {
	call := s.eksCall("look up cluster "+name, "eks:DescribeCluster")
	found, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, cfg aws.Config) (*types.Cluster, error) {
		out, err := eks.NewFromConfig(cfg).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		if err != nil {
			return nil, err
		}
		if out.Cluster == nil || out.Cluster.Arn == nil {
			return nil, awsapi.ErrBadReply
		}
		return out.Cluster, nil
	})
	if errors.Is(err, token.ErrDenied) && awsapi.Status(err) == http.StatusNotFound {
		return nil, token.ErrDenied.Errorf("%w", token.ErrNotFound.Errorf("%w", err)).
			WithRemedy("check the name and the region, and that the cluster is in the account of %s", s.Subject)
	}
	return found, err
}

func isActive(c *types.Cluster) bool {
	return c.Status == types.ClusterStatusActive || c.Status == types.ClusterStatusUpdating
}

func usableCluster(name string, c *types.Cluster) (token.Cluster, error) {
	if !isActive(c) {
		return token.Cluster{}, token.ErrUnreachable.Errorf("cluster %s has the status %.40q", name, c.Status).
			WithRemedy("try again once it is ACTIVE")
	}
	cluster := token.Cluster{Name: name, ID: *c.Arn, Audience: name, Server: aws.ToString(c.Endpoint)}
	if !strings.HasPrefix(cluster.Server, "https://") || c.CertificateAuthority == nil {
		return token.Cluster{}, token.ErrConfig.Errorf("EKS gives no https endpoint and CA for cluster %s", name).
			WithRemedy("reach a cluster that is only registered with EKS through its own kubeconfig")
	}
	var err error
	if cluster.CAData, err = base64.StdEncoding.DecodeString(aws.ToString(c.CertificateAuthority.Data)); err != nil {
		return token.Cluster{}, token.ErrUnreachable.Errorf("EKS gave a CA for cluster %s that is not base64", name).WithRemedy("try again in a moment")
	}
	if c.OutpostConfig != nil && c.OutpostConfig.EtcdInstanceType == nil && c.Id != nil {
		cluster.Audience = *c.Id
	}
	return cluster, nil
}
