package library_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Long enough for a loaded machine to use a token, and short enough to outlast.
const tokenLife = 15 * time.Second

// The cluster's name is unknown until the apply, as if that created the cluster.
const providerConfig = `
terraform {
  required_providers {
    kubecloud = { source = "example.com/examples/kubecloud" }
  }
}

variable "cluster" {}
variable "pause" {}
variable "greeting" { default = "hello" }

resource "terraform_data" "cluster" {
  input = var.cluster
}

provider "kubecloud" {
  cluster = terraform_data.cluster.output
}

resource "kubecloud_config_map" "early" {
  namespace = "default"
  name      = "early"
  data      = { greeting = var.greeting }
}

resource "terraform_data" "slow" {
  depends_on = [kubecloud_config_map.early]
  provisioner "local-exec" {
    interpreter = ["sleep"]
    command     = var.pause
  }
}

resource "kubecloud_config_map" "late" {
  depends_on = [terraform_data.slow]
  namespace  = "default"
  name       = "late"
  data       = { greeting = var.greeting }
}
`

func TestProviderUnderOpenTofu(t *testing.T) {
	l := lab.New(t)
	l.Cloud.SetSessionLifetime(tokenLife)
	l.Cloud.SetTokenLifetime(tokenLife)
	cluster := startClusterInBothClouds(t, l)
	provider := lab.Build(t, "examples/terraform-provider", "terraform-provider-kubecloud")

	// A hosted runner: no plugin and no cloud CLI.
	newRunner := func(t *testing.T, clusterName string) *lab.User {
		user := l.NewUser(t, "tofu", "sleep")
		check.NoError(t, os.Remove(filepath.Join(user.Bin, lab.Plugin)))
		user.AddProvider("example.com/examples/kubecloud", filepath.Dir(provider))
		user.WriteFile("main.tf", providerConfig)
		user.Setenv("TF_VAR_cluster="+clusterName, fmt.Sprint("TF_VAR_pause=", tokenLife.Seconds()+1))
		return user
	}

	t.Run("EKS apply outlasts a token", func(t *testing.T) {
		const oidcToken = "made-up-oidc-token"
		l.Cloud.AddRole(fakecloud.Role{ARN: roleARN, WebIdentityTokens: []string{oidcToken}})
		cluster.Map(roleARN, lab.Admins)
		user := newRunner(t, eksARN)
		user.Setenv("AWS_ROLE_ARN="+roleARN, "AWS_WEB_IDENTITY_TOKEN_FILE="+user.WriteFile("oidc-token", oidcToken))
		runLifecycle(t, l, cluster, user)
	})

	t.Run("GKE apply outlasts a token", func(t *testing.T) {
		key := l.Cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
		cluster.Map(key.Email, lab.Admins)
		user := newRunner(t, gkeName)
		user.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + user.WriteFile("key.json", string(key.JSON())))
		runLifecycle(t, l, cluster, user)
	})

	t.Run("a failure shows its cause and remedy", func(t *testing.T) {
		user := newRunner(t, eksARN)
		user.Setenv("AWS_PROFILE=missing")
		result := user.Run("tofu", "apply", "-auto-approve")
		if result.Code != 1 || !strings.Contains(result.Stderr, `"missing"`) || !strings.Contains(result.Stderr, "hint: ") {
			t.Error(result)
		}
	})
}

func runLifecycle(t *testing.T, l *lab.Lab, cluster *lab.Cluster, user *lab.User) {
	wantGreeting := func(want string) {
		t.Helper()
		for _, name := range []string{"early", "late"} {
			if got := configMap(t, cluster, name)["greeting"]; got != want {
				t.Errorf("ConfigMap %s says %q, want %q", name, got, want)
			}
		}
	}

	before := len(cluster.Reviews())
	output := user.MustRun("tofu", "plan", "-out=create.plan") + user.MustRun("tofu", "apply", "create.plan")
	wantGreeting("hello")
	reviews := cluster.Reviews()[before:]
	if len(reviews) != 2 || reviews[0].Token == reviews[1].Token {
		t.Fatalf("want two requests with a token each, got %+v", reviews)
	}
	if _, err := l.Cloud.Verify(reviews[0].Token, cluster.Name); err == nil {
		t.Error("the first token still works, so the apply did not outlast it")
	}

	// This plan is made with the provider signed in.
	user.Setenv("TF_VAR_greeting=goodbye")
	output += user.MustRun("tofu", "plan", "-out=update.plan") + user.MustRun("tofu", "apply", "update.plan")
	wantGreeting("goodbye")
	user.MustRun("tofu", "plan", "-detailed-exitcode")

	state, err := os.ReadFile(filepath.Join(user.Home, "terraform.tfstate"))
	check.NoError(t, err)
	secrets := slices.Concat(cluster.Tokens(), l.Cloud.Secrets())
	for name, text := range map[string]string{
		"the output":      output,
		"the state":       string(state),
		"the first plan":  unzip(t, filepath.Join(user.Home, "create.plan")),
		"the second plan": unzip(t, filepath.Join(user.Home, "update.plan")),
	} {
		if !strings.Contains(text, "kubecloud_config_map") {
			t.Errorf("%s was not read: %q", name, text)
		}
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			t.Errorf("%s holds a secret", name)
		}
	}

	user.MustRun("tofu", "destroy", "-auto-approve")
	wantGreeting("")
	if rejected := cluster.Rejections(); len(rejected) > 0 {
		t.Errorf("expired tokens were sent: %+v", rejected)
	}
}

// unzip returns all the files of an archive as one text.
func unzip(t *testing.T, path string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	check.NoError(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		check.NoError(t, err)
		all.Write(data)
	}
	return all.String()
}
