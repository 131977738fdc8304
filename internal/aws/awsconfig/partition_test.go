package awsconfig

import (
	"net/url"
	"strings"
	"testing"
)

func TestRegionOfServer(t *testing.T) {
	for server, want := range map[string]string{
		"https://AB12.gr7.eu-west-1.eks.amazonaws.com":                     "eu-west-1",
		"https://ab12.sk1.us-gov-west-1.eks.amazonaws.com:443/":            "us-gov-west-1",
		"https://ab12.yl4.cn-north-1.eks.amazonaws.com.cn":                 "cn-north-1",
		"https://ab12.gr7.us-east-2.api.aws":                               "us-east-2",
		"https://ab12.eks-cluster.cn-north-1.api.amazonwebservices.com.cn": "cn-north-1",
		"https://k8s.my-prod-1.api.example.com":                            "",
		"https://10.0.0.1":                                                 "",
		"%":                                                                "",
	} {
		if got := RegionOfServer(server); got != want {
			t.Errorf("RegionOfServer(%q) = %q, want %q", server, got, want)
		}
	}
}

// A region is always one label of a host name.
func FuzzRegion(f *testing.F) {
	for _, seed := range []string{"eu-west-1", "aws-global", "a.example/-b-1", "--1", "https://a.gr7.eu-west-1.eks.amazonaws.com"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if region := RegionOfServer(text); region != "" && !IsRegion(region) {
			t.Fatalf("got %q", region)
		}
		if !IsRegion(text) {
			return
		}
		if u, err := url.Parse("https://" + text); err != nil || u.Hostname() != text || strings.Contains(text, ".") {
			t.Fatalf("%q passed", text)
		}
	})
}
