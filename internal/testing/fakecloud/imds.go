package fakecloud

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	instanceID    = "i-0123456789abcdef0"
	imdsTTLHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
)

// SetInstance puts the client on an EC2 instance that requires IMDSv2, and
// returns the ARN of the instance role's session. Until it is called,
// and for an empty argument, the metadata service has no role or no region.
func (c *Cloud) SetInstance(roleARN, region string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.instanceRole, c.aws.instanceRegion = roleARN, region
	if roleARN == "" {
		return ""
	}
	return mustParseARN(roleARN).session(instanceID)
}

func (c *Cloud) imdsToken(r *request) reply {
	ttl := r.Header.Get(imdsTTLHeader)
	seconds, err := strconv.Atoi(ttl)
	if err != nil || seconds < 1 || seconds > 21600 {
		return textReply(http.StatusBadRequest, "Bad Request")
	}
	token := c.newSecret("imds-")
	c.aws.imdsTokens[token] = c.Now().Add(time.Duration(seconds) * time.Second)
	return textReply(http.StatusOK, token).with(imdsTTLHeader, ttl)
}

func (c *Cloud) hasIMDSToken(r *request) bool {
	return c.Now().Before(c.aws.imdsTokens[r.Header.Get("X-Aws-Ec2-Metadata-Token")])
}

func (c *Cloud) imdsCredentials(r *request) reply {
	if !c.hasIMDSToken(r) {
		return textReply(http.StatusUnauthorized, "Unauthorized")
	}
	role, attached := parseARN(c.aws.instanceRole)
	if !attached || r.PathValue("role") != role.name() {
		return notFound(r)
	}
	return c.hostCredentials(r, role.session(instanceID))
}

func (c *Cloud) imdsMetadata(r *request) reply {
	if !c.hasIMDSToken(r) {
		return textReply(http.StatusUnauthorized, "Unauthorized")
	}
	values := map[string]string{}
	if role, attached := parseARN(c.aws.instanceRole); attached {
		values["meta-data/iam/security-credentials"] = role.name()
	}
	if region := c.aws.instanceRegion; region != "" {
		values["meta-data/placement/region"] = region
		values["meta-data/placement/availability-zone"] = region + "a"
		values["dynamic/instance-identity/document"] = string(marshal(object{"region": region, "instanceId": instanceID}))
	}
	return lookUp(r, values)
}

// lookUp answers a metadata request with the value at its path.
func lookUp(r *request, values map[string]string) reply {
	value, found := values[strings.TrimSuffix(r.PathValue("path"), "/")]
	if !found {
		return notFound(r)
	}
	return textReply(http.StatusOK, value)
}
