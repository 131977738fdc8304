package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	clusterName = "demo"

	// cloudLatency simulates the round trip to a real cloud.
	cloudLatency = 100 * time.Millisecond
)

// A demo is a fake cloud, a cluster, and a scratch home that is logged in.
type demo struct {
	cloud     *fakecloud.Cloud
	server    *fakecloud.APIServer
	home      string
	scenarios []scenario
}

// A scenario is one cloud's context in the kubeconfig.
type scenario struct {
	cloud     string // also the name of the context
	login     string
	args      []string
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
	d := &demo{cloud: cloud}
	if err := d.setUp(binary); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *demo) setUp(binary string) (err error) {
	if d.home, err = os.MkdirTemp("", "kube-cloud-auth-demo-"); err != nil {
		return err
	}
	if d.server, err = d.cloud.StartAPIServer(clusterName); err != nil {
		return err
	}
	return errors.Join(d.logInToAWS(), d.logInToGoogle(), d.writeKubeconfig(binary))
}

func (d *demo) close() {
	d.cloud.Close()
	_ = os.RemoveAll(d.home)
}

func (d *demo) path(name string) string { return filepath.Join(d.home, name) }

func (d *demo) logInToAWS() error {
	user := d.cloud.AddUser("arn:aws:iam::111122223333:user/dev")
	role := d.cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{user.ARN}})
	d.scenarios = append(d.scenarios, scenario{
		cloud:     "EKS",
		login:     "a profile that assumes a role",
		args:      []string{"eks", "--cluster-name", clusterName, "--region", "eu-west-1", "--profile", "admin"},
		principal: role.SessionARN("dev"),
	})
	config := "[profile dev]\n" + user.INI() +
		"[profile admin]\nsource_profile = dev\nrole_session_name = dev\nrole_arn = " + role.ARN + "\n"
	return os.WriteFile(d.path("aws-config"), []byte(config), 0o600)
}

func (d *demo) logInToGoogle() error {
	user := d.cloud.AddGoogleUser("dev@example.com")
	d.scenarios = append(d.scenarios, scenario{
		cloud:     "GKE",
		login:     "a gcloud login, read without gcloud",
		args:      []string{"gke"},
		principal: user.Email,
	})
	return user.WriteGcloud(d.path("gcloud"), "default")
}

func (d *demo) writeKubeconfig(binary string) error {
	config := clientcmdapi.NewConfig()
	config.Clusters[clusterName] = &clientcmdapi.Cluster{Server: d.server.URL, CertificateAuthorityData: d.cloud.CAPEM}
	for _, scenario := range d.scenarios {
		config.Contexts[scenario.cloud] = &clientcmdapi.Context{Cluster: clusterName, AuthInfo: scenario.cloud}
		config.AuthInfos[scenario.cloud] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         binary,
			Args:            scenario.args,
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
	}
	return clientcmd.WriteToFile(*config, d.path("kubeconfig"))
}

// env holds nothing of the user's, so that no real login can be read.
func (d *demo) env(cacheName string) []string {
	return append(d.cloud.Env(),
		"HOME="+d.home,
		"USERPROFILE="+d.home,
		"KUBECONFIG="+d.path("kubeconfig"),
		"AWS_CONFIG_FILE="+d.path("aws-config"),
		"CLOUDSDK_CONFIG="+d.path("gcloud"),
		"KUBE_CLOUD_AUTH_CACHE=file", // the keyring is the user's, whatever HOME says
		"KUBE_CLOUD_AUTH_CACHE_DIR="+d.path(cacheName),
	)
}
