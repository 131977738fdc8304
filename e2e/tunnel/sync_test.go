package tunnel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const teamFile = `name: acme
eks:
- sso-session: acme
  start-url: https://acme.awsapps.com/start
  sso-region: eu-west-1
  region: [eu-west-1, us-east-2]
  sso-role: %s
  alias: "{{.AccountName}}-{{.Region}}"
gke:
- project: [shop, data]
  alias: "{{.Project}}"
clusters:
- account: private
  bastion: ssm://tag:Name=bastion
- project: data
  bastion: %s
  ssh-host-key: %s
  internal-ip: true
`

// One API server stands for every cluster. Only the bastions can resolve its private name.
func TestOneFileGivesEachColleagueTheirClusters(t *testing.T) {
	s := newTestEnv(t)
	const public, private = "011122223333", "444455556666"
	roles, bastion := []string{"Developer", "ReadOnly"}, sshlab.Start(t, sshlab.Options{})
	addEKS := func(region, account, server string) string {
		return s.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:" + region + ":" + account + ":cluster/prod", Endpoint: server, CAPEM: s.cluster.CAData}).ARN
	}
	deleted := addEKS("eu-west-1", public, s.cluster.Server)
	addEKS("eu-west-1", private, s.cluster.PrivateServer)
	s.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "europe-west1", Name: "prod", PublicEndpoint: s.cluster.Address, CAPEM: s.cluster.CAData})
	s.Cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "data", Location: "europe-west1", Name: "prod", PublicEndpoint: sshlab.OtherHost, PrivateEndpoint: s.cluster.PrivateAddress, CAPEM: s.cluster.CAData,
	})

	emails := []string{"ann@example.com", "bob@example.com"}
	instance := fakecloud.SSMInstance{ID: "i-bastion", Region: "eu-west-1", Tags: map[string]string{"Name": "bastion"}, Agent: privateAgent().Serve}
	for _, email := range emails {
		for _, role := range roles {
			instance.Allowed = append(instance.Allowed, fakecloud.SSOPortal{User: email}.SessionARN(private, role))
		}
	}
	s.Cloud.AddSSMInstance(instance)

	type colleague struct {
		*lab.User
		portal fakecloud.SSOPortal
	}
	sync := func(c colleague, role string) string {
		file := c.WriteFile("clusters.yaml", fmt.Sprintf(teamFile, role, bastion.Destination(), bastion.HostKey))
		return c.MustRun(lab.Plugin, "kubeconfig", "sync", file, "--login", "always") // as on a terminal
	}
	wantIdentities := func(c colleague, role, publicContext string) {
		t.Helper()
		for context, want := range map[string]string{
			publicContext: c.portal.SessionARN(public, role), "private-eu-west-1": c.portal.SessionARN(private, role), "shop": c.portal.User, "data": c.portal.User,
		} {
			s.cluster.Map(want, lab.Admins)
			if got := c.WhoAmI("--context", context); got != want {
				t.Errorf("%s signs in as %s, want %s", context, got, want)
			}
		}
		if got := strings.Fields(c.MustRun("kubectl", "config", "get-contexts", "-o", "name")); len(got) != 4 {
			t.Errorf("got the contexts %q", got)
		}
	}

	var c colleague
	for _, email := range emails {
		user := s.NewUser(t, "kubectl", ssmPlugin)
		t.Cleanup(func() { user.Run(lab.Plugin, "tunnel", "stop", "--all") })
		c = colleague{user, s.Cloud.AddSSOPortal(fakecloud.SSOPortal{
			StartURL: "https://acme.awsapps.com/start", Region: "eu-west-1", User: email,
			Accounts: []fakecloud.SSOAccount{{ID: public, Name: "public", Roles: roles}, {ID: private, Name: "private", Roles: roles}},
		})}
		tabs := s.AddBrowser(t, user)
		// Only gcloud can start a Google login, so that is saved already.
		check.NoError(t, s.Cloud.AddGoogleUser(email).WriteGcloud(user.Home+"/.config/gcloud", "default"))
		user.WriteFile(".ssh/id_ed25519", check.ReadFile(t, bastion.KeyFile))

		check.Contains(t, sync(c, "ReadOnly"), "4 added, 0 changed, 0 unchanged, 0 gone, 0 skipped", "unused     region us-east-2 at")
		if wantIdentities(c, "ReadOnly", "public-eu-west-1"); tabs() != 1 {
			t.Errorf("%d tabs were opened, want one", tabs())
		}
	}
	if ssh, ssm := bastion.Connections(), s.Cloud.Count(fakecloud.SSMStartSession); ssh != 2 || ssm != 2 {
		t.Errorf("%d SSH connections and %d sessions, want one of each for each user", ssh, ssm)
	}

	addEKS("us-east-2", public, s.cluster.Server)
	s.Cloud.RemoveEKSCluster(deleted)
	check.Contains(t, sync(c, "Developer"), "1 added, 1 changed, 2 unchanged, 1 gone", "--sso-role ReadOnly\n  now: ")
	wantIdentities(c, "Developer", "public-us-east-2")
	check.Contains(t, sync(c, "Developer"), "up to date")
}
