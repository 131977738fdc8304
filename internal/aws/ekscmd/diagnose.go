package ekscmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (s *snapshot) Describe() cloud.Description {
	return cloud.Description{
		Summary: fmt.Sprintf("%s, for region %s, because %s", s.Resolved, s.Network.Region, s.Reason),
		Notes:   s.AllNotes(),
		Warning: s.OverriddenProfile != "" || len(s.Warnings) > 0,
	}
}

// Principal blames a refusal on the keys' recorded expiry, if that has passed.
func (s *snapshot) Principal(ctx context.Context) (httpx.Principal, error) {
	principal, err := s.Snapshot.Principal(ctx)
	if keys, _ := s.Root.(awsconfig.Keys); keys.ExpiredBy != "" && errors.Is(err, token.ErrLogin) {
		err = token.ErrLogin.Errorf("%s: %w", keys.ExpiredBy, err).WithRemedy("sign in again with the tool that wrote those keys")
	}
	return principal, err
}

func (s *snapshot) WrongIdentity(context.Context, string) *cloud.Finding {
	profile := s.OverriddenProfile
	if profile == "" {
		return nil
	}
	remedy := "to use the profile, unset " + s.OverriddenBy
	if !s.flags.authenticatorForm {
		remedy += " or give the plugin " + shellword.Join("--profile", profile)
	}
	return &cloud.Finding{Cause: fmt.Sprintf("the keys in the environment override profile %q", profile), Remedy: remedy}
}

func (s *snapshot) Locate(ctx context.Context) (token.Cluster, error) {
	cluster, err := s.LookUp(ctx)
	if errors.Is(err, token.ErrNotFound) {
		err = token.ErrDenied.Errorf("%w called %q: either the name or the region is wrong, or it is in another account", cloud.ErrNoSuchCluster, s.flags.Cluster).
			WithRemedy("check --cluster-name and --region; for another account's cluster, add --context, or --server with --certificate-authority")
	}
	return cluster, err
}

func (s *snapshot) NeedsClock(string) bool { return true }

func (s *snapshot) GrantRemedy(principal, _ string) string {
	return "have an administrator associate an access policy with the access entry of " + s.iamARN(principal) + ", or bind a role to one of its groups"
}

// OtherEndpoint has no advice, since an EKS cluster has one name.
func (s *snapshot) OtherEndpoint(context.Context, token.Cluster) string { return "" }

// ExplainUnauthorized has two causes to tell apart. A token that is signed for
// another cluster's name and a principal with no access entry get the same 401.
func (s *snapshot) ExplainUnauthorized(ctx context.Context, principal string, at token.Cluster) cloud.Finding {
	clusterFlag, roleFlag := "--cluster-name", "--role-arn"
	if s.flags.authenticatorForm {
		clusterFlag, roleFlag = "-i", "-r"
	}
	signedFor, _ := parseClusterName(s.flags.Cluster)
	entryName, entryRegion := parseClusterName(at.Name)
	addEntry := "have an administrator add an access entry for " + s.iamARN(principal) + ", or use another profile or " + roleFlag

	switch actual := s.audienceAt(ctx, at, signedFor, entryRegion); {
	case actual == signedFor:
		return cloud.Finding{Cause: "the cluster does not know " + principal + " (EKS confirms that the cluster name is right)", Remedy: addEntry}
	case actual != "":
		return cloud.Finding{
			Cause:       fmt.Sprintf("the cluster name is wrong: the token is signed for %q, and EKS says that this server is %q", signedFor, actual),
			Remedy:      "give the plugin " + shellword.Join(clusterFlag, actual),
			AnyIdentity: true,
		}
	}
	clue := "EKS would not say which cluster this server is"
	if entryRegion != "" && entryName != signedFor {
		clue = fmt.Sprintf("probably the first, since the kubeconfig calls the cluster %q", entryName)
	}
	return cloud.Finding{
		Cause:  fmt.Sprintf("either the cluster name %q is wrong, or the cluster does not know %s (%s)", signedFor, principal, clue),
		Remedy: "check " + clusterFlag + "; if it is right, " + addEntry,
	}
}

// audienceAt returns the name that tokens for the server have to be signed for,
// or "" if this identity cannot see the cluster in EKS. To find no cluster under
// the expected name proves nothing: it may be in another account.
func (s *snapshot) audienceAt(ctx context.Context, at token.Cluster, expected, region string) string {
	src, err := s.at(expected, cmp.Or(region, awsconfig.RegionOfServer(at.Server), s.Network.Region))
	if err != nil {
		return ""
	}
	src.Config.MFA = nil
	address := cloud.Address(at.Server)
	named, _ := src.LookUp(ctx)
	if cloud.Address(named.Server) == address {
		return named.Audience
	}
	all, _ := src.Clusters(ctx)
	for _, other := range all {
		if cloud.Address(other.Server) == address {
			return other.Audience
		}
	}
	// The server may go by another address, such as a forwarded port's. Its CA
	// still tells, since each cluster has its own.
	if len(at.CAData) > 0 && bytes.Equal(named.CAData, at.CAData) {
		return named.Audience
	}
	return ""
}

// iamARN returns what an access entry has to name for principal. For a role's
// session that is the role, whose path the session's ARN leaves out.
func (s *snapshot) iamARN(principal string) string {
	session, _ := arn.Parse(principal)
	rest, isSession := strings.CutPrefix(session.Resource, "assumed-role/")
	if !isSession {
		return principal
	}
	name, _, _ := strings.Cut(rest, "/")
	prefix := "arn:" + session.Partition + ":iam::" + session.AccountID + ":role/"

	var known []string
	for _, role := range s.Roles {
		known = append(known, role.ARN)
	}
	switch root := s.Root.(type) {
	case awsconfig.WebIdentity:
		known = append(known, root.Role.ARN)
	case awsconfig.SSO:
		if path := "aws-reserved/sso.amazonaws.com/" + root.Region + "/"; strings.HasPrefix(name, "AWSReservedSSO_") {
			// Roles of an Identity Center in us-east-1 have no region in their path.
			known = append(known, prefix+strings.TrimSuffix(path, "us-east-1/")+name)
		}
	}
	for _, role := range known {
		if strings.HasPrefix(role, prefix) && strings.HasSuffix(role, "/"+name) {
			return role
		}
	}
	return prefix + name + " (with its path, if it has one: aws iam get-role --role-name " + shellword.Join(name) + ")"
}

// parseClusterName reads the names that the AWS CLI and eksctl give to clusters
// in a kubeconfig. Any other comes back as it is, with no region.
func parseClusterName(text string) (name, region string) {
	if parsed, err := arn.Parse(text); err == nil {
		return strings.TrimPrefix(parsed.Resource, "cluster/"), parsed.Region
	}
	if rest, ok := strings.CutSuffix(text, ".eksctl.io"); ok {
		name, region, _ = strings.Cut(rest, ".")
		return name, region
	}
	return text, ""
}
