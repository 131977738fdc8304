package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	clusterName = "prod"
	startURL    = "https://acme.awsapps.com/start"

	// cloudLatency simulates the round trip to a real cloud.
	cloudLatency = 100 * time.Millisecond
)

// A demo is a fake cloud, a cluster, and a scratch home.
type demo struct {
	binary    string
	cloud     *fakecloud.Cloud
	server    *fakecloud.APIServer
	home      string
	scenarios []scenario
}

// A scenario is one cloud's context in the kubeconfig.
type scenario struct {
	cloud     string
	context   string
	login     string
	principal string
}

func newDemo(binary string) (*demo, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	if binary, err = exec.LookPath(binary); err != nil {
		return nil, err
	}
	cloud, err := fakecloud.Start()
	if err != nil {
		return nil, err
	}
	cloud.Break(fakecloud.Any, fakecloud.Delay(cloudLatency))
	d := &demo{binary: binary, cloud: cloud}
	if err := d.setUp(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *demo) setUp() (err error) {
	if d.home, err = os.MkdirTemp("", "kube-cloud-auth-demo-"); err != nil {
		return err
	}
	if d.server, err = d.cloud.StartAPIServer(clusterName); err != nil {
		return err
	}
	d.addAWS()
	return d.addGoogle()
}

// addAWS adds a portal whose user has one role and one cluster in each account.
func (d *demo) addAWS() {
	portal := fakecloud.SSOPortal{StartURL: startURL, Region: "eu-west-1"}
	for _, account := range []struct{ id, cluster, region string }{
		{"111122223333", clusterName, "eu-west-1"}, {"444455556666", "staging", "us-east-2"}, {"777788889999", "tools", "ap-south-1"},
	} {
		portal.Accounts = append(portal.Accounts, fakecloud.SSOAccount{ID: account.id, Roles: []string{"Developer"}})
		cluster := fakecloud.EKSCluster{ARN: "arn:aws:eks:" + account.region + ":" + account.id + ":cluster/" + account.cluster}
		if account.cluster == clusterName {
			cluster.Endpoint = d.server.URL
		}
		d.cloud.AddEKSCluster(cluster)
	}
	d.scenarios = append(d.scenarios, scenario{
		cloud:     "EKS",
		context:   clusterName,
		login:     "the login above",
		principal: d.cloud.AddSSOPortal(portal).SessionARN("111122223333", "Developer"),
	})
}

// addGoogle saves a login as gcloud would.
func (d *demo) addGoogle() error {
	user := d.cloud.AddGoogleUser("dev@example.com")
	d.cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "shop", Location: "europe-west1", Name: clusterName, PublicEndpoint: strings.TrimPrefix(d.server.URL, "https://"),
	})
	d.scenarios = append(d.scenarios, scenario{
		cloud:     "GKE",
		context:   "shop-" + clusterName,
		login:     "a gcloud login, read without gcloud",
		principal: user.Email,
	})
	return user.WriteGcloud(d.path("gcloud"), "default")
}

func (d *demo) close() {
	d.cloud.Close()
	_ = os.RemoveAll(d.home)
}

func (d *demo) path(name string) string { return filepath.Join(d.home, name) }

// clientEnv gives a client a cache that the set-up commands have not filled.
func (d *demo) clientEnv(cacheName string) []string {
	return append(d.env(), "KUBE_CLOUD_AUTH_CACHE_DIR="+d.path(cacheName))
}

// env holds nothing of the user's, so that no real login can be read.
func (d *demo) env() []string {
	return append(d.cloud.Env(),
		"HOME="+d.home,
		"USERPROFILE="+d.home,
		"LocalAppData="+d.home,
		"CLOUDSDK_CONFIG="+d.path("gcloud"),
		"KUBE_CLOUD_AUTH_CACHE=file", // the keyring is the user's, whatever HOME says
	)
}
