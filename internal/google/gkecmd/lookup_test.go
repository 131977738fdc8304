package gkecmd

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const dev = "dev@example.com"

func signIn(t *testing.T) (*testenv.Sandbox, *creds.Lookup) {
	t.Parallel()
	s := testenv.New(t)
	s.Setenv("CLOUDSDK_CONFIG="+s.Path("gcloud"), "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE="+s.CAFile)
	check.NoError(t, s.AddGoogleUser(dev).WriteGcloud(s.Path("gcloud"), "default"))
	identity, err := config{}.snapshot(cloud.Options{Env: s.Env})
	check.NoError(t, err)
	client, err := identity.Lookup(t.Context(), nil)
	check.NoError(t, err)
	return s, client
}

func TestEveryActiveProjectIsListedWithOneToken(t *testing.T) {
	s, client := signIn(t)
	var want []string
	for i := range 12 {
		want = append(want, fmt.Sprintf("shop-%02d", i))
		s.AddGoogleProject(fakecloud.GoogleProject{ID: want[i]})
	}
	s.AddGoogleProject(fakecloud.GoogleProject{ID: "old", Deleted: true})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if got, err := client.Projects(t.Context()); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	group.Wait()
	s.WantCalls(fakecloud.GoogleToken, 1)

	s.Break(fakecloud.ListProjects, fakecloud.Reply(200, "application/json", `{"nextPageToken": "again"}`))
	_, err := client.Projects(t.Context())
	s.WantError(err, token.ErrUnreachable, "does not end")
}

func TestADisabledAPIIsToldFromADenial(t *testing.T) {
	s, client := signIn(t)
	s.AddGoogleProject(fakecloud.GoogleProject{ID: "disabled", APIDisabled: true})
	s.AddGoogleProject(fakecloud.GoogleProject{ID: "denied", Denied: []string{dev}})
	for project, remedy := range map[string]string{"disabled": "enable container.googleapis.com --project disabled", "denied": "clusterViewer"} {
		_, err := client.Clusters(t.Context(), project, "")
		s.WantError(err, token.ErrDenied, remedy)
		if strings.Contains(err.Error(), "the API is not enabled") != (project == "disabled") {
			t.Errorf("%s: %v", project, err)
		}
	}
}

func TestTheGatewayIsAskedInTheMembershipsLocation(t *testing.T) {
	s, client := signIn(t)
	for _, location := range []string{"global", "europe-west1"} {
		added := s.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "europe-west1-b", Name: "prod", Membership: location})
		cluster, err := client.Cluster(t.Context(), added.ID())
		check.NoError(t, err)
		got, err := client.Gateway(t.Context(), cluster)
		check.NoError(t, err)
		if got.Server != added.GatewayURL() || got.CAData != nil || got.Name != "connectgateway_shop_"+location+"_prod" || !creds.IsGateway(got.Server) {
			t.Errorf("got %+v", got)
		}
	}
}
