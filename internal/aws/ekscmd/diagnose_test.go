package ekscmd

import "testing"

func TestClusterNamesAndRegions(t *testing.T) {
	for text, want := range map[string]string{
		"arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod": "prod cn-north-1",
		"prod.eu-west-1.eksctl.io":                            "prod eu-west-1",
		"prod":                                                "prod ",
	} {
		if name, region := parseClusterName(text); name+" "+region != want {
			t.Errorf("%s: %q, %q", text, name, region)
		}
	}
}
