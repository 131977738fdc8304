package fakecloud

import (
	"regexp"
	"strings"
)

type partition struct {
	name         string
	regionPrefix string
	domain       string
	dualStack    string
}

// partitions is in the order in which region prefixes must be tried.
var partitions = []partition{
	{"aws-cn", "cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
	{"aws-us-gov", "us-gov-", "amazonaws.com", "api.aws"},
	{"aws-iso", "us-iso-", "c2s.ic.gov", "api.aws.ic.gov"},
	{"aws-iso-b", "us-isob-", "sc2s.sgov.gov", "api.aws.scloud"},
	{"aws-iso-e", "eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
	{"aws-iso-f", "us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
	{"aws-eusc", "eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
	{"aws", "", "amazonaws.com", "api.aws"},
}

func partitionOf(region string) partition {
	last := len(partitions) - 1
	for _, p := range partitions[:last] {
		if strings.HasPrefix(region, p.regionPrefix) {
			return p
		}
	}
	return partitions[last]
}

var regionalHost = regexp.MustCompile(`^([a-z]+)(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.(.+)$`)

// publicRegion returns the region that a public host of the service serves.
func publicRegion(service, host string) (string, bool) {
	if service == "sts" && host == "sts.amazonaws.com" {
		return "us-east-1", true
	}
	m := regionalHost.FindStringSubmatch(host)
	if m == nil || m[1] != service {
		return "", false
	}
	p := partitionOf(m[2])
	return m[2], m[3] == p.domain || m[3] == p.dualStack
}
