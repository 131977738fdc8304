package ekstoken

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
)

// Any cluster that parses can be signed for, and cannot change the host name.
func FuzzParseCluster(f *testing.F) {
	for _, seed := range []string{"prod", "k8s.example.com", "arn:aws:eks:eu-west-1:111122223333:cluster/prod", "arn:aws:eks:a.example/:1:cluster/x", "arn:", "a\nb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		AccessKeyID(text)
		ref, err := awsconfig.ParseCluster(text)
		if err != nil {
			return
		}
		if !strings.HasSuffix(text, ref.Name) || strings.ContainsAny(ref.Name, " \r\n") || strings.ContainsAny(ref.Region, "./@") {
			t.Fatalf("got %+v", ref)
		}
		keys := aws.Credentials{AccessKeyID: "AKIDEXAMPLE", SecretAccessKey: "example"}
		value, err := Sign(t.Context(), keys, ref.Name, awsconfig.Network{Region: "eu-west-1"}, time.Now())
		if err != nil || AccessKeyID(value) != keys.AccessKeyID {
			t.Fatalf("signer %q, %v", AccessKeyID(value), err)
		}
	})
}
