package awsconfig

import "strings"

// PartitionOf returns the name of region's partition and its regions, or "" for one of the
// isolated partitions. To ask AWS for them would need EC2's client and a permission.
func PartitionOf(region string) (name string, regions []string) {
	switch {
	case strings.Contains(region, "-iso"):
		return "", nil
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn", []string{"cn-north-1", "cn-northwest-1"}
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov", []string{"us-gov-east-1", "us-gov-west-1"}
	case strings.HasPrefix(region, "eusc-"):
		return "aws-eusc", []string{"eusc-de-east-1"}
	}
	return "aws", strings.Fields(`af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3
		ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5
		ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1
		eu-south-2 eu-west-1 eu-west-2 eu-west-3 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1
		sa-west-1 us-east-1 us-east-2 us-west-1 us-west-2`)
}
