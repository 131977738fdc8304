package gke_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const dnsName = "gke-0123.europe-west1.gke.goog"

func (e *testEnv) addCluster(c fakecloud.GKECluster) string {
	c.Project, c.Location = "shop", "europe-west1"
	return e.AddGKECluster(c).ID()
}

func TestClusterPicksTheEndpointAndItsCA(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	all := e.addCluster(fakecloud.GKECluster{Name: "all", PublicEndpoint: "192.0.2.1", PrivateEndpoint: "10.0.0.2", DNSEndpoint: dnsName})
	dnsOnly := e.addCluster(fakecloud.GKECluster{Name: "dns", DNSEndpoint: dnsName})
	ipv6 := e.addCluster(fakecloud.GKECluster{Name: "ipv6", PublicEndpoint: "2001:db8::1"})
	for _, tc := range []struct {
		id       string
		endpoint gke.Endpoint
		host     string
		ca       []byte
	}{
		{all, "", "192.0.2.1", e.CAPEM},
		{all, gke.EndpointPrivate, "10.0.0.2", e.CAPEM},
		{all, gke.EndpointDNS, dnsName, nil},
		{dnsOnly, gke.EndpointAuto, dnsName, nil},
		{ipv6, gke.EndpointAuto, "[2001:db8::1]", e.CAPEM},
	} {
		got, err := e.source(gke.Config{}).Cluster(t.Context(), tc.id, tc.endpoint)
		check.NoError(t, err)
		if got.ID != tc.id || !strings.HasSuffix(tc.id, "/"+got.Name) || got.Server != "https://"+tc.host || !bytes.Equal(got.CAData, tc.ca) {
			t.Errorf("%s, endpoint %q: got %s at %s with %d bytes of CA", tc.id, tc.endpoint, got.ID, got.Server, len(got.CAData))
		}
	}
}

func TestClusterFailures(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	public := e.addCluster(fakecloud.GKECluster{Name: "public"})
	for _, tc := range []struct {
		id       string
		endpoint gke.Endpoint
		kind     token.Kind
		phrase   string
	}{
		{"public", "", token.ErrConfig, "projects/PROJECT/locations/LOCATION/clusters/NAME"},
		{public + "?alt=media", "", token.ErrConfig, "not the full name"},
		{"projects/../locations/x/clusters/y", "", token.ErrConfig, "not the full name"},
		{public, "internal", token.ErrConfig, "auto, private or dns"},
		{public + "2", "", token.ErrConfig, "gcloud container clusters list --project shop"},
		{public, gke.EndpointPrivate, token.ErrConfig, "no private endpoint"},
		{public, gke.EndpointDNS, token.ErrConfig, "--enable-dns-access"},
		{e.addCluster(fakecloud.GKECluster{Name: "closed", Denied: []string{dev}}), "", token.ErrDenied, dev + " may not read"},
	} {
		_, err := e.source(gke.Config{}).Cluster(t.Context(), tc.id, tc.endpoint)
		e.WantError(err, tc.kind, tc.phrase)
		if errors.Is(err, token.ErrNotFound) != (tc.id == public+"2") {
			t.Errorf("%s: the kind is %q", tc.id, token.KindOf(err))
		}
	}
}

func TestListClustersWarnsOfWhatItLeavesOut(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	private := e.addCluster(fakecloud.GKECluster{Name: "private", PrivateEndpoint: "10.0.0.2"})
	e.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1-b", Name: "public"})
	var log strings.Builder
	src := e.source(gke.Config{Project: "shop", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	list := func(location string, endpoint gke.Endpoint) []token.Cluster {
		clusters, err := src.ListClusters(t.Context(), "", location, endpoint)
		check.NoError(t, err)
		return clusters
	}

	if all, one := list("", ""), list("us-east1-b", ""); len(all) != 2 || len(one) != 1 || log.Len() > 0 {
		t.Errorf("%d clusters in all and %d in one zone, with the log %q", len(all), len(one), &log)
	}
	if got := list("-", gke.EndpointPrivate); len(got) != 1 || got[0].ID != private || !strings.Contains(log.String(), "cluster public has no private endpoint") {
		t.Errorf("%d clusters, with the log %q", len(got), &log)
	}
	e.Break(fakecloud.GKEListClusters, fakecloud.Reply(200, "application/json", `{"missingZones": ["us-east1-b"]}`))
	if got := list("", ""); len(got) != 0 || !strings.Contains(log.String(), "may be incomplete") {
		t.Errorf("%d clusters, with the log %q", len(got), &log)
	}
}

func TestLookUpsAreBilledToTheQuotaProject(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(with(t, e.AddGoogleUser(dev).JSON(), "quota_project_id", "billing"))
	_, err := e.source(gke.Config{}).Cluster(t.Context(), e.addCluster(fakecloud.GKECluster{Name: "prod"}), "")
	check.NoError(t, err)
	if got := e.Calls(fakecloud.GKEGetCluster)[0].Header.Get("X-Goog-User-Project"); got != "billing" {
		t.Errorf("billed to %q", got)
	}
}

func TestListClustersSaysThatNoProjectIsSet(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.Setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA=false")
	_, err := e.source(gke.Config{}).ListClusters(t.Context(), "", "", "")
	e.WantError(err, token.ErrConfig, "no Google Cloud project is set", "Config.Project")
}
