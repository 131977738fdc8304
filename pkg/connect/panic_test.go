package connect_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

type brokenCallback struct{}

func (brokenCallback) Retrieve(context.Context) (aws.Credentials, error) { panic("out of order") }
func (brokenCallback) Token() (*oauth2.Token, error)                     { panic("out of order") }
func (brokenCallback) oidcToken(context.Context) (string, error)         { panic("out of order") }

// With a deadline, the callback runs in another goroutine than the caller's.
func TestAPanicInACallbackReachesTheCaller(t *testing.T) {
	const eksCluster, gkeCluster = "arn:aws:eks:eu-west-1:111122223333:cluster/prod", "projects/shop/locations/europe-west1/clusters/prod"
	var broken brokenCallback
	for name, tc := range map[string]struct {
		cluster string
		opts    connect.Options
	}{
		"provider":     {eksCluster, connect.Options{EKS: eks.Config{Identity: eks.FromProvider(broken)}}},
		"web identity": {eksCluster, connect.Options{EKS: eks.Config{Identity: eks.FromWebIdentity(broken.oidcToken), RoleARNs: []string{roleARN}}}},
		"token source": {gkeCluster, connect.Options{GKE: gke.Config{Identity: gke.FromTokenSource(broken)}}},
		"federation":   {gkeCluster, connect.Options{GKE: gke.Config{Identity: gke.FromFederation(fakecloud.WorkloadAudience, broken.oidcToken)}}},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "out of order") || !strings.Contains(got, "brokenCallback") {
					t.Errorf("recovered %q, want the callback's panic and its stack", got)
				}
			}()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := connect.Open(ctx, tc.cluster, tc.opts)
			t.Errorf("Open returned, with the error %v", err)
		})
	}
}
