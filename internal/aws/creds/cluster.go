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
	client, err := s.newLookUp(ctx)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := client.describe(ctx, s.Cluster.Name)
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

// Session signs in.
func (s *Snapshot) Session(ctx context.Context) (Session, error) {
	_, session, err := s.signIn(ctx, fetchOptions{})
	return session, err
}

// LookUpAll looks up each cluster of session's account in the region, sorted by name.
// It fails only if there is no complete list.
func (s *Snapshot) LookUpAll(ctx context.Context, session Session) ([]Description, error) {
	s, err := s.inKnownRegion(ctx)
	if err != nil {
		return nil, err
	}
	return lookUp{s.API, session}.describeAll(ctx, func(error) bool { return false })
}

// Clusters looks up the clusters in the account and region. One that is not ready, or
// that the identity may not describe, is left out with a warning.
func (s *Snapshot) Clusters(ctx context.Context) (clusters []token.Cluster, _ error) {
	client, err := s.newLookUp(ctx)
	if err != nil {
		return nil, err
	}
	all, err := client.describeAll(ctx, func(err error) bool { return !errors.Is(err, token.ErrDenied) })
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

// A lookUp calls the EKS API in one region with one set of credentials.
type lookUp struct {
	api     *awsapi.Client
	session Session
}

func (s *Snapshot) newLookUp(ctx context.Context) (lookUp, error) {
	s, err := s.inKnownRegion(ctx)
	if err != nil {
		return lookUp{}, err
	}
	api, session, err := s.signIn(ctx, fetchOptions{})
	return lookUp{api, session}, err
}

// inKnownRegion refuses to guess: a cluster of the same name in another region is another cluster.
func (s *Snapshot) inKnownRegion(ctx context.Context) (*Snapshot, error) {
	s, err := s.withInstanceRegion(ctx)
	if err == nil && s.RegionGuessed {
		return nil, token.ErrConfig.Errorf("no AWS region is set").WithRemedy("set Config.Region or AWS_REGION, or give the cluster's ARN")
	}
	return s, err
}

// describeAll stops at the first failed call that is fatal.
func (l lookUp) describeAll(ctx context.Context, fatal func(error) bool) ([]Description, error) {
	names, err := l.names(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Description, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookUps)
	for i, name := range names {
		group.Go(func() error {
			found, err := l.describe(ctx, name)
			d := &all[i]
			if d.Name, d.Err = name, err; err == nil {
				if d.Cluster, d.Err = usableCluster(name, found); !isActive(found) {
					d.Inactive = string(found.Status)
				}
			} else if fatal(err) {
				return err
			}
			return nil
		})
	}
	return all, group.Wait()
}

func (l lookUp) call(action, permission string) awsapi.Call {
	return awsapi.Call{
		Action:  action + " in " + l.api.Network.Region,
		Denied:  "allow " + permission + " for " + l.session.Subject,
		Secrets: awsapi.Secrets(l.session.Keys),
	}
}

func (l lookUp) names(ctx context.Context) ([]string, error) {
	call := l.call("list the clusters", "eks:ListClusters")
	names, err := awsapi.List(ctx, l.api, "clusters", call, func(ctx context.Context, cfg aws.Config, page *string) ([]string, *string, error) {
		out, err := l.api.EKS(cfg, l.session.Keys).ListClusters(ctx, &eks.ListClustersInput{NextToken: page})
		if err != nil {
			return nil, nil, err
		}
		return out.Clusters, out.NextToken, nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (l lookUp) describe(ctx context.Context, name string) (*types.Cluster, error) {
	call := l.call("look up cluster "+name, "eks:DescribeCluster")
	found, err := awsapi.Do(ctx, l.api, call, func(ctx context.Context, cfg aws.Config) (*types.Cluster, error) {
		out, err := l.api.EKS(cfg, l.session.Keys).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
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
			WithRemedy("check the name and the region, and that the cluster is in the account of %s", l.session.Subject)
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
