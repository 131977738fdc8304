package gkeexec_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/gkeexec"
)

func ExampleConfig() {
	// A program takes this from its rest.Config's ExecProvider.
	cfg, err := gkeexec.Config(&clientcmdapi.ExecConfig{
		Command: "gke-gcloud-auth-plugin",
		Args:    []string{"--use_application_default_credentials"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Login) // next: gke.New, and restconfig.Wrap
	// Output: adc
}

func TestConfigSignsInAsTheEntryWould(t *testing.T) {
	cloud, err := fakecloud.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	const dev, robot = "dev@example.com", "robot@acme.iam.gserviceaccount.com"
	cloud.AllowImpersonation(robot, dev)
	dir := t.TempDir()
	if err := cloud.AddGoogleUser(dev).WriteGcloud(dir, "default"); err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CLOUDSDK_") {
			t.Setenv(name, "") // so that it is restored
			os.Unsetenv(name)
		}
	}
	t.Setenv("CLOUDSDK_CONFIG", filepath.Join(dir, "inherited"))

	exec := &clientcmdapi.ExecConfig{Command: "gke-gcloud-auth-plugin", Args: []string{"--impersonate_service_account=" + robot}}
	for _, variable := range append(cloud.Env(), "CLOUDSDK_CONFIG="+dir) {
		name, value, _ := strings.Cut(variable, "=")
		exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	cfg, err := gkeexec.Config(exec)
	if err != nil {
		t.Fatal(err)
	}
	src, err := gke.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	tok, err := src.Token(t.Context())
	if who, verifyErr := cloud.VerifyGoogle(tok.Value); who.Name != robot {
		t.Errorf("got %q, %v, %v", who.Name, err, verifyErr)
	}
}

func TestAnotherCloudsEntryIsUnsupported(t *testing.T) {
	_, err := gkeexec.Config(&clientcmdapi.ExecConfig{Command: "aws-iam-authenticator", Args: []string{"token", "-i", "prod"}})
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
