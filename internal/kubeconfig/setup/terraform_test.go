package setup

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestHelmBlockThatUsesOurProvider(t *testing.T) {
	got, err := Terraform([]Entry{newEntry("a")}, TerraformOptions{Helm: true, UseProvider: true, Aliased: true}, lowestPort)
	const want = `provider "helm" {
  alias = "a"
  kubernetes = {
    host                   = "https://a.example.com"
    cluster_ca_certificate = base64decode("Y2E=")

    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = provider::kubecloudauth::command()
      args        = ["eks", "--cluster-name", "a"]
    }
  }
}
`
	if err != nil || got != want {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestProviderAliasesMustDiffer(t *testing.T) {
	_, err := Terraform([]Entry{newEntry("a.b"), newEntry("a_b")}, TerraformOptions{Aliased: true}, lowestPort)
	check.Error(t, err, `"a.b" and "a_b"`)
}

func TestBlocksOfOneNameAreToldApartByTheirIdentities(t *testing.T) {
	_, err := Terraform([]Entry{newEntry("a"), newEntry("a")}, TerraformOptions{Aliased: true}, lowestPort)
	check.Error(t, err, `two contexts would be named "a"`)
}
