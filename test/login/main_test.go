// Package login_test runs the binary's ways to sign in from nothing: the login
// command, the login that the plugin starts, and a CI job's OIDC token.
package login_test

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func eksArgs(flags ...string) []string {
	return append([]string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"}, flags...)
}
