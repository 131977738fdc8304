package creds

import (
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
)

// sessionKeyParts lists a role's tags, source identity and policies for its cache
// key.
func sessionKeyParts(r awsconfig.Role) []string {
	parts := []string{r.SourceIdentity, r.Policy, strconv.Itoa(len(r.PolicyARNs)), strconv.Itoa(len(r.TransitiveTagKeys))}
	parts = slices.Concat(parts, r.PolicyARNs, r.TransitiveTagKeys)
	for _, tag := range sessionTags(r) {
		parts = append(parts, *tag.Key, *tag.Value)
	}
	return parts
}

func sessionTags(r awsconfig.Role) (tags []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(r.Tags)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(r.Tags[key])})
	}
	return tags
}

func sessionPolicies(r awsconfig.Role) (policies []types.PolicyDescriptorType) {
	for _, arn := range r.PolicyARNs {
		policies = append(policies, types.PolicyDescriptorType{Arn: &arn})
	}
	return policies
}
