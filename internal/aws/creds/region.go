package creds

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/partition"
)

// InstanceRegion returns the EC2 instance's region. It returns "" if the root is
// not the instance's role, or if metadata has no region, as behind kube2iam.
func (c *Chain) InstanceRegion(ctx context.Context) (string, error) {
	root, ok := c.Root.(awsconfig.Instance)
	if !ok {
		return "", nil
	}
	// The credentials come first and are cached, so that off EC2 only one request fails.
	rootOnly := *c
	rootOnly.Roles = nil
	if _, err := rootOnly.Get(ctx, FetchOptions{}); err != nil {
		return "", err
	}
	call := awsapi.Call{Action: "get the region from instance metadata"}
	region, err := awsapi.Do(ctx, c.API, call, func(ctx context.Context, _ aws.Config) ([]byte, error) {
		service := &metadataService{root: root}
		out, err := service.newClient().GetMetadata(ctx, &imds.GetMetadataInput{Path: "placement/region"})
		if err != nil {
			return nil, err
		}
		defer out.Content.Close()
		return io.ReadAll(out.Content)
	})
	if !partition.IsRegion(string(region)) {
		c.API.Logger.DebugContext(ctx, "instance metadata has no region", "error", err)
		return "", ctx.Err()
	}
	return string(region), nil
}
