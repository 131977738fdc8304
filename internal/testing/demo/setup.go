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

	// cloudLatency stands in for the way to a real cloud and back.
	cloudLatency = 100 * time.Millisecond
)

// A stage is a fake cloud, a cluster, and a scratch home that is logged in.
type stage struct {
	cloud  *fakecloud.Cloud
	server *fakecloud.APIServer
	home   string
	scenes []scene
}

// A scene is one cloud's context in the kubeconfig.
type scene struct {
	cloud     string // also the name of the context
	login     string
	args      []string
	principal string
}

func newStage(binary string) (*stage, error) {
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
	s := &stage{cloud: cloud}
	if err := s.setUp(binary); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stage) setUp(binary string) (err error) {
	if s.home, err = os.MkdirTemp("", "kube-cloud-auth-demo-"); err != nil {
		return err
	}
	if s.server, err = s.cloud.StartAPIServer(clusterName); err != nil {
		return err
	}
	return errors.Join(s.logInToAWS(), s.logInToGoogle(), s.writeKubeconfig(binary))
}

func (s *stage) close() {
	s.cloud.Close()
	_ = os.RemoveAll(s.home)
}

func (s *stage) path(name string) string { return filepath.Join(s.home, name) }

func (s *stage) logInToAWS() error {
	user := s.cloud.AddUser("arn:aws:iam::111122223333:user/dev")
	role := s.cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{user.ARN}})
	s.scenes = append(s.scenes, scene{
		cloud:     "EKS",
		login:     "a profile that assumes a role",
		args:      []string{"eks", "--cluster-name", clusterName, "--region", "eu-west-1", "--profile", "admin"},
		principal: role.SessionARN("dev"),
	})
	config := "[profile dev]\n" + user.INI() +
		"[profile admin]\nsource_profile = dev\nrole_session_name = dev\nrole_arn = " + role.ARN + "\n"
	return os.WriteFile(s.path("aws-config"), []byte(config), 0o600)
}

func (s *stage) logInToGoogle() error {
	user := s.cloud.AddGoogleUser("dev@example.com")
	s.scenes = append(s.scenes, scene{
		cloud:     "GKE",
		login:     "a gcloud login, read without gcloud",
		args:      []string{"gke"},
		principal: user.Email,
	})
	return user.WriteGcloud(s.path("gcloud"), "default")
}

func (s *stage) writeKubeconfig(binary string) error {
	config := clientcmdapi.NewConfig()
	config.Clusters[clusterName] = &clientcmdapi.Cluster{Server: s.server.URL, CertificateAuthorityData: s.cloud.CAPEM}
	for _, scene := range s.scenes {
		config.Contexts[scene.cloud] = &clientcmdapi.Context{Cluster: clusterName, AuthInfo: scene.cloud}
		config.AuthInfos[scene.cloud] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         binary,
			Args:            scene.args,
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
	}
	return clientcmd.WriteToFile(*config, s.path("kubeconfig"))
}

// env holds nothing of the user's, so that no real login can be read.
func (s *stage) env(cacheName string) []string {
	return append(s.cloud.Env(),
		"HOME="+s.home,
		"USERPROFILE="+s.home,
		"KUBECONFIG="+s.path("kubeconfig"),
		"AWS_CONFIG_FILE="+s.path("aws-config"),
		"CLOUDSDK_CONFIG="+s.path("gcloud"),
		"KUBE_CLOUD_AUTH_CACHE=file", // the keyring is the user's, whatever HOME says
		"KUBE_CLOUD_AUTH_CACHE_DIR="+s.path(cacheName),
	)
}
