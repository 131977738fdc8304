package creds

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
)

// withInstanceRegion replaces a guessed region if the identity is the EC2 instance's
// role, whose partition may not be that of the guess. Only the calls and the token
// change: keys must come from local inputs alone. Behind kube2iam there is no region.
func (s *Snapshot) withInstanceRegion(ctx context.Context) (*Snapshot, error) {
	root, ok := s.Root.(awsconfig.Instance)
	if !ok || !s.RegionGuessed {
		return s, nil
	}
	// The credentials come first and are cached, so that off EC2 only one request fails.
	other := *s
	other.Roles = nil
	if _, err := other.chain(ctx, fetchOptions{}); err != nil {
		return nil, err
	}
	call := awsapi.Call{Action: "get the region from instance metadata"}
	region, err := awsapi.Do(ctx, s.API, call, func(ctx context.Context, _ aws.Config) ([]byte, error) {
		service := &metadataService{root: root}
		out, err := service.newClient().GetMetadata(ctx, &imds.GetMetadataInput{Path: "placement/region"})
		if err != nil {
			return nil, err
		}
		defer out.Content.Close()
		return io.ReadAll(out.Content)
	})
	if !awsconfig.IsRegion(string(region)) {
		s.API.Logger.DebugContext(ctx, "instance metadata has no region", "error", err)
		return s, ctx.Err()
	}
	other.Roles, other.API, other.RegionGuessed = s.Roles, new(*s.API), false
	other.API.Network.Region = string(region)
	return &other, nil
}
