package protocol

import (
	"fmt"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

func TestOneEntryServesEveryClusterProfile(t *testing.T) {
	u := signedIn(t)
	info := func(config string) string {
		const cluster = `{"server": "https://0123456789ABCDEF.gr7.eu-north-1.eks.amazonaws.com", "config": %s}`
		return fmt.Sprintf(`%s={"apiVersion": %q, "spec": {"cluster": `+cluster+`}}`, execcred.EnvVar, execcred.V1, config)
	}
	for _, tc := range []struct {
		config, want string
		flags        []string
	}{
		{`{"clusterName": "prod"}`, "prod", nil},
		{`{"clusterName": "staging", "roleARN": "arn:aws:iam::111122223333:role/admin", "profile": "admin", "region": "us-west-2"}`, "staging", nil},
		{`{"clusterName": "staging"}`, "prod", []string{"--cluster-name", "prod"}},
		{`["another", "shape"]`, "prod", []string{"--cluster-name", "prod"}},
	} {
		answer := u.WantCredential(u.With(info(tc.config)).Run(append([]string{"eks"}, tc.flags...)...))
		who, err := u.Cloud.VerifyEKS(answer.Token, tc.want)
		check.NoError(t, err)
		if who.Name != devARN || who.Host != "sts.eu-north-1.amazonaws.com" {
			t.Errorf("%s: got %+v", tc.config, who)
		}
	}
	u.WantFailure(u.With(info(`{"clusterName": "prod"}`)).Run("eks", "--cluster-name", ""), 2)
	for _, config := range []string{`{"clusterName": ""}`, `{"clusterName": 7}`, `null`} {
		u.WantFailure(u.With(info(config)).Run("eks"), 2, "no cluster is named")
	}
}

func TestCommandsForAContextReadTheClustersExtension(t *testing.T) {
	u := signedIn(t)
	server, err := u.Cloud.StartAPIServer("staging")
	check.NoError(t, err)
	kubeconfig := u.Write("kubeconfig", `
contexts: [{name: fleet, context: {cluster: fleet, user: fleet}}]
clusters:
- name: fleet
  cluster:
    server: `+server.URL+`
    certificate-authority: `+u.CAFile+`
    extensions: [{name: client.authentication.k8s.io/exec, extension: {clusterName: staging}}]
users:
- name: fleet
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: kube-cloud-auth, args: [eks], provideClusterInfo: true}
`)
	_, err = u.Cloud.VerifyEKS(u.WantCredential(u.Run("token", "--context", "fleet", "--kubeconfig", kubeconfig)).Token, "staging")
	check.NoError(t, err)
	if r := u.Run("doctor", "--context", "fleet", "--kubeconfig", kubeconfig); len(server.Users()) == 0 {
		t.Errorf("doctor did not sign in:\n%s%s", r.Stdout, r.Stderr)
	}
}
