package fakecloud

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// eksPageSize is far below the real 100, so that a few clusters need paging.
const eksPageSize = 2

// An EKSCluster is what the EKS API says about a cluster. Only principals of
// its account, asking in its region, can see it.
type EKSCluster struct {
	ARN      string // such as arn:aws:eks:eu-west-1:111122223333:cluster/prod
	Endpoint string // by default, a name like the real ones
	CAPEM    []byte // by default, the cloud's
	Status   string // by default, ACTIVE

	// OutpostID makes it a local cluster on Outposts, with this ID.
	OutpostID string

	// Denied lists the ARNs of principals that may not describe it.
	Denied []string
}

// AddEKSCluster adds a cluster, or replaces the one with the same ARN, and
// returns it with its defaults filled in.
func (c *Cloud) AddEKSCluster(cluster EKSCluster) EKSCluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	region := mustParseARN(cluster.ARN).region
	host := fmt.Sprintf("%.32s.gr7.%s.eks.%s", hexSHA256([]byte(cluster.ARN)), region, partitionOf(region).domain)
	cluster.Endpoint = cmp.Or(cluster.Endpoint, "https://"+host)
	cluster.Status = cmp.Or(cluster.Status, "ACTIVE")
	if cluster.CAPEM == nil {
		cluster.CAPEM = c.CAPEM
	}
	c.aws.clusters = slices.DeleteFunc(c.aws.clusters, func(old EKSCluster) bool { return old.ARN == cluster.ARN })
	c.aws.clusters = append(c.aws.clusters, cluster)
	return cluster
}

// RemoveEKSCluster deletes a cluster.
func (c *Cloud) RemoveEKSCluster(clusterARN string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.clusters = slices.DeleteFunc(c.aws.clusters, func(old EKSCluster) bool { return old.ARN == clusterARN })
}

// DisableRegion makes a region reject every account's credentials, as an opt-in
// region does until it is enabled.
func (c *Cloud) DisableRegion(region string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.disabledRegions = append(c.aws.disabledRegions, region)
}

// DenyEKS denies an account's principals every call to the EKS API.
func (c *Cloud) DenyEKS(accountID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.deniedAccounts = append(c.aws.deniedAccounts, accountID)
}

// PolicyARN is the service control policy of [Cloud.AllowOnlyRegions].
const PolicyARN = "arn:aws:organizations::999988887777:policy/o-a1b2c3d4e5/service_control_policy/p-regions1"

// AllowOnlyRegions makes a service control policy deny EKS in every other region.
func (c *Cloud) AllowOnlyRegions(regions ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.allowedRegions = regions
}

// visibleClusters returns the clusters of the caller's account and region.
func (c *Cloud) visibleClusters(r *request) ([]EKSCluster, *awsError) {
	key, err := c.authenticate(r, "eks")
	if err != nil {
		// The REST services have their own names for the errors of STS.
		err.code = cmp.Or(map[string]string{
			"InvalidClientTokenId":  "UnrecognizedClientException",
			"SignatureDoesNotMatch": "InvalidSignatureException",
		}[err.code], err.code+"Exception")
		return nil, err
	}
	if c.aws.allowedRegions != nil && !slices.Contains(c.aws.allowedRegions, r.call.Region) {
		caller := mustParseARN(key.ARN)
		return nil, forbidden("AccessDeniedException", fmt.Sprintf(
			"User: %s is not authorized to perform: %s on resource: %s with an explicit deny in a service control policy: %s",
			key.ARN, r.call.Op, arn{caller.partition, "eks", r.call.Region, caller.account, "cluster/*"}, PolicyARN))
	}
	if slices.Contains(c.aws.deniedAccounts, mustParseARN(key.ARN).account) {
		return nil, forbidden("AccessDeniedException", fmt.Sprintf("User: %s is not authorized to perform: %s", key.ARN, r.call.Op))
	}
	return slices.DeleteFunc(slices.Clone(c.aws.clusters), func(cluster EKSCluster) bool {
		id := mustParseARN(cluster.ARN)
		return id.region != r.call.Region || id.account != mustParseARN(key.ARN).account
	}), nil
}

func (c *Cloud) eksDescribeCluster(r *request) reply {
	name := r.PathValue("name")
	r.call.Target = name
	clusters, err := c.visibleClusters(r)
	if err != nil {
		return restError(err)
	}
	i := slices.IndexFunc(clusters, func(cluster EKSCluster) bool { return mustParseARN(cluster.ARN).name() == name })
	if i < 0 {
		return restError(&awsError{http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: " + name + "."})
	}
	if slices.Contains(clusters[i].Denied, r.call.Caller) {
		return restError(forbidden("AccessDeniedException", fmt.Sprintf(
			"User: %s is not authorized to perform: eks:DescribeCluster on resource: %s", r.call.Caller, clusters[i].ARN)))
	}
	return jsonReply(http.StatusOK, object{"cluster": clusters[i].describe()})
}

func (e EKSCluster) describe() object {
	id := mustParseARN(e.ARN)
	out := object{"name": id.name(), "arn": e.ARN, "status": e.Status, "version": "1.34", "certificateAuthority": object{}}
	if e.Status != "CREATING" {
		out["endpoint"] = e.Endpoint
		out["certificateAuthority"] = object{"data": base64.StdEncoding.EncodeToString(e.CAPEM)}
	}
	if e.OutpostID != "" {
		outpost := arn{id.partition, "outposts", id.region, id.account, "outpost/op-0123456789abcdef0"}
		out["id"] = e.OutpostID
		out["outpostConfig"] = object{"outpostArns": []string{outpost.String()}, "controlPlaneInstanceType": "m5.large"}
	}
	return out
}

func (c *Cloud) eksListClusters(r *request) reply {
	clusters, apiErr := c.visibleClusters(r)
	if apiErr != nil {
		return restError(apiErr)
	}
	start, err := strconv.Atoi(cmp.Or(r.form.Get("nextToken"), "0"))
	if err != nil || start < 0 || start > len(clusters) {
		return restError(&awsError{http.StatusBadRequest, "InvalidParameterException", "The nextToken is invalid."})
	}
	end := min(start+eksPageSize, len(clusters))
	names := []string{}
	for _, cluster := range clusters[start:end] {
		names = append(names, mustParseARN(cluster.ARN).name())
	}
	page := object{"clusters": names, "nextToken": nil}
	if end < len(clusters) {
		page["nextToken"] = strconv.Itoa(end)
	}
	return jsonReply(http.StatusOK, page)
}
