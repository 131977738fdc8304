package eks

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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// At 100 names a page, far more than a region's quota of clusters.
const maxPages = 1000

// Cluster looks up the cluster's endpoint and CA, which needs the permission
// eks:DescribeCluster and a known region. A local cluster on Outposts is looked
// up by its name, but needs tokens from another Source, whose Config.Cluster is
// the Audience in the result.
func (s *Source) Cluster(ctx context.Context) (token.Cluster, error) {
	api, session, err := s.regionalSession(ctx)
	if err != nil {
		return token.Cluster{}, err
	}
	call := awsapi.Call{
		Action:  "look up cluster " + s.cluster.name + " in " + api.Network.Region,
		Denied:  "allow eks:DescribeCluster for " + session.Subject,
		Secrets: awsapi.Secrets(session.Keys),
	}
	found, err := awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (*types.Cluster, error) {
		out, err := api.EKS(cfg, session.Keys).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &s.cluster.name})
		if err != nil {
			return nil, err
		}
		if out.Cluster == nil || out.Cluster.Arn == nil {
			return nil, awsapi.ErrBadReply
		}
		return out.Cluster, nil
	})
	switch {
	case errors.Is(err, token.ErrDenied) && awsapi.Status(err) == http.StatusNotFound:
		return token.Cluster{}, token.ErrDenied.Errorf("%w", token.ErrNotFound.Errorf("%w", err)).WithRemedy("check the name and the region, and that the cluster is in the account of %s", session.Subject)
	case err != nil:
		return token.Cluster{}, err
	case s.cluster.arn != "" && *found.Arn != s.cluster.arn:
		// EKS looks up by name, within the caller's account.
		return token.Cluster{}, token.ErrConfig.Errorf("with these credentials EKS finds %.300q, not %s", *found.Arn, s.cluster.arn).
			WithRemedy("use a profile or a role in the cluster's account")
	}
	cluster, err := usableCluster(s.cluster.name, found)
	if cluster.Audience != cluster.Name {
		s.cfg.Logger.WarnContext(ctx, "a local cluster on Outposts takes only tokens that are minted for its ID", "cluster", cluster.Name, "id", cluster.Audience)
	}
	return cluster, err
}

func usableCluster(name string, c *types.Cluster) (token.Cluster, error) {
	if c.Status != types.ClusterStatusActive && c.Status != types.ClusterStatusUpdating {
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

// ListClusters returns the sorted names of the clusters in cfg's account and
// region. It needs the permission eks:ListClusters. cfg.Cluster may be empty.
func ListClusters(ctx context.Context, cfg Config) ([]string, error) {
	var cluster clusterRef
	if cfg.Cluster != "" {
		var err error
		if cluster, err = parseCluster(cfg.Cluster); err != nil {
			return nil, err
		}
	}
	s, err := newSource(cfg, cluster)
	if err != nil {
		return nil, err
	}
	api, session, err := s.regionalSession(ctx)
	if err != nil {
		return nil, err
	}
	call := awsapi.Call{
		Action:  "list the clusters in " + api.Network.Region,
		Denied:  "allow eks:ListClusters for " + session.Subject,
		Secrets: awsapi.Secrets(session.Keys),
	}
	var names []string
	var next *string
	for range maxPages {
		page, err := awsapi.Do(ctx, api, call, func(ctx context.Context, cfg aws.Config) (*eks.ListClustersOutput, error) {
			return api.EKS(cfg, session.Keys).ListClusters(ctx, &eks.ListClustersInput{NextToken: next})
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

// regionalSession refuses to guess the region: a cluster of the same name in
// another one is another cluster.
func (s *Source) regionalSession(ctx context.Context) (*awsapi.Client, creds.Session, error) {
	snap, err := s.snapshot()
	if err != nil {
		return nil, creds.Session{}, err
	}
	if snap.regionDefaulted {
		return nil, creds.Session{}, token.ErrConfig.Errorf("no AWS region is set").
			WithRemedy("give the region or the cluster's ARN, or set AWS_REGION")
	}
	session, err := s.session(ctx, snap, creds.FetchOptions{})
	return snap.chain.API, session, err
}
