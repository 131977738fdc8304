package kubeconfig_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// The fixture is what users have stored, so it must never change.
func TestSyncReadsMarkerVersion1(t *testing.T) {
	u, stored := awsUser(t), check.ReadFile(t, "testdata/sync-marker-1.yaml")
	c := &colleague{User: u, file: u.Write("clusters.yaml", "name: acme\neks: {region: eu-west-1, alias: 'team-{{.Name}}'}\n")}
	u.Write(config, stored)
	c.sync("changed    renamed")
	wantContexts(u, "renamed")
	if got, want := argsOf(u, "renamed"), "eks --cluster-name prod --region eu-west-1 --profile default"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	u.Write(config, strings.Replace(stored, "version: 1", "version: 2", 1))
	c.sync("added      team-prod", "0 changed")
	check.Contains(t, argsOf(u, "renamed"), "--role-arn")
}
