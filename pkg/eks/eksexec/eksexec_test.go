package eksexec_test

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
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks/eksexec"
)

func ExampleConfig() {
	// A program takes this from its rest.Config's ExecProvider.
	entry := &clientcmdapi.ExecConfig{
		Command: "aws",
		Args:    []string{"--region", "eu-west-1", "eks", "get-token", "--cluster-name", "prod"},
	}
	cfg, err := eksexec.Config(entry)
	if errors.Is(err, errors.ErrUnsupported) {
		return // client-go goes on running the entry's command
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Cluster, cfg.Region) // next: eks.New, and restconfig.Wrap
	// Output: prod eu-west-1
}

func entry(line string, env ...string) *clientcmdapi.ExecConfig {
	words := strings.Fields(line)
	exec := &clientcmdapi.ExecConfig{Command: words[0], Args: words[1:]}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	return exec
}

func TestConfigSignsInAsTheEntryWould(t *testing.T) {
	cloud, err := fakecloud.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	dev, sdk := cloud.AddUser("arn:aws:iam::111122223333:user/dev"), cloud.AddUser("arn:aws:iam::111122223333:user/sdk")
	role := cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{dev.ARN, sdk.ARN}})
	file := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(file, []byte("[dev]\n"+dev.INI()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_PROFILE", "inherited")
	env := append(cloud.Env(), "AWS_PROFILE=dev", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+file)

	// Only the Go SDK reads these two.
	env = append(env, "AWS_ACCESS_KEY="+sdk.AccessKeyID, "AWS_SECRET_KEY="+sdk.SecretAccessKey)

	for line, want := range map[string]string{
		"aws-iam-authenticator token -i prod":                                                       sdk.ARN,
		"aws --region eu-west-1 eks get-token --cluster-name prod --output json --role " + role.ARN: role.SessionARN("EKSGetTokenAuth"),
		"aws-iam-authenticator token -i prod -s me -r " + role.ARN:                                  role.SessionARN("me"),
		"kube-cloud-auth eks --cluster-name prod":                                                   dev.ARN,
	} {
		cfg, err := eksexec.Config(entry(line, env...))
		if err != nil {
			t.Fatal(err)
		}
		src, err := eks.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		tok, err := src.Token(t.Context())
		if who, verifyErr := cloud.VerifyEKS(tok.Value, "prod"); who.Name != want {
			t.Errorf("%s: got %q, %v, %v", line, who.Name, err, verifyErr)
		}
	}
	if got := os.Getenv("AWS_PROFILE"); got != "inherited" {
		t.Errorf("the process now has AWS_PROFILE=%s", got)
	}
}

func TestUnsupportedEntries(t *testing.T) {
	for _, exec := range []*clientcmdapi.ExecConfig{
		nil,
		entry("gke-gcloud-auth-plugin"),
		entry("aws-vault exec dev -- aws eks get-token --cluster-name prod"),
		entry("aws eks get-token --cluster-name prod --no-verify-ssl"),
		entry("kube-cloud-auth eks --cluster-name prod", "KUBE_CLOUD_AUTH_BASTION=jump"),
	} {
		if _, err := eksexec.Config(exec); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v: got %v", exec, err)
		}
	}
}
