package eks

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Cluster looks up the cluster's endpoint and CA, which needs the permission
// eks:DescribeCluster and a known region. If there is no such cluster, the error
// matches [token.ErrNotFound].
//
// A local cluster on Outposts is looked up by its name, but needs tokens from
// [Source.WithCluster] for the Audience in the result.
func (s *Source) Cluster(ctx context.Context) (token.Cluster, error) {
	if s.cluster.name == "" {
		return token.Cluster{}, errNoCluster()
	}
	client, err := s.newLookUp(ctx)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := client.describe(ctx, s.cluster.name)
	if err != nil {
		return token.Cluster{}, err
	}
	if s.cluster.arn != "" && *found.Arn != s.cluster.arn {
		// EKS looks up by name, within the caller's account.
		return token.Cluster{}, token.ErrConfig.Errorf("with these credentials EKS finds %.300q, not %s", *found.Arn, s.cluster.arn).
			WithRemedy("use a profile or a role in the cluster's account")
	}
	cluster, err := usableCluster(s.cluster.name, found)
	if cluster.Audience != cluster.Name {
		s.outpostID.Store(&cluster.Audience)
	}
	return cluster, err
}

// A lookUp calls the EKS API in one region with one set of credentials.
type lookUp struct {
	api     *awsapi.Client
	session creds.Session
}

// newLookUp refuses to guess the region: a cluster of the same name in another
// one is another cluster.
func (s *Source) newLookUp(ctx context.Context) (lookUp, error) {
	snap, err := s.snapshot()
	if err == nil {
		err = snap.useInstanceRegion(ctx)
	}
	if err != nil {
		return lookUp{}, err
	}
	if snap.RegionGuessed {
		return lookUp{}, token.ErrConfig.Errorf("no AWS region is set").
			WithRemedy("set Config.Region or AWS_REGION, or give the cluster's ARN")
	}
	session, err := s.session(ctx, &snap, creds.FetchOptions{})
	return lookUp{snap.chain.API, session}, err
}

func (l lookUp) call(action, permission string) awsapi.Call {
	return awsapi.Call{
		Action:  action + " in " + l.api.Network.Region,
		Denied:  "allow " + permission + " for " + l.session.Subject,
		Secrets: awsapi.Secrets(l.session.Keys),
	}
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
