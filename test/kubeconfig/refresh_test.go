package kubeconfig_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// editByHand changes the kubeconfig, and returns its new text.
func editByHand(u *clitest.User, edit func(*clientcmdapi.Config)) string {
	u.T.Helper()
	edited := load(u)
	edit(edited)
	check.NoError(u.T, clientcmd.WriteToFile(*edited, u.Path(config)))
	return check.ReadFile(u.T, u.Path(config))
}

// asAWSWrote gives prod the user of aws eks update-kubeconfig.
func asAWSWrote(c *clientcmdapi.Config) {
	exec := c.AuthInfos[prodARN].Exec
	exec.Command, exec.Args, exec.InstallHint = "aws", strings.Fields("eks get-token --cluster-name prod --profile dev"), ""
}

func TestAddAllNeverGivesTwoNewContextsOneUser(t *testing.T) {
	u := awsUser(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "-2"})
	kubeconfig(u, "add eks prod --alias mine --user-alias prod --profile default")
	editByHand(u, func(c *clientcmdapi.Config) {
		c.Clusters["other"], c.Contexts["mine"].Cluster = c.Clusters[prodARN], "other"
	})
	kubeconfig(u, "add eks --all --alias {{.Name}}")
	wantSigner(u, "prod", "prod", devARN)
	wantSigner(u, "prod-2", "prod-2", devARN)
	wantSigner(u, "mine", "prod", "arn:aws:iam::111122223333:user/default")
}

func TestAddAllKeepsAServerThatWasSetByHand(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	before := editByHand(u, func(c *clientcmdapi.Config) { c.Clusters[prodARN].Server += ":8443" })
	kubeconfig(u, "add eks --all")
	check.File(t, u.Path(config), before)

	before = editByHand(u, func(c *clientcmdapi.Config) {
		c.Clusters[prodARN] = &clientcmdapi.Cluster{Server: "https://front.elb.eu-west-1.amazonaws.com", InsecureSkipTLSVerify: true}
	})
	check.Contains(t, kubeconfig(u, "add eks --all").Stdout, "keeps a server that the cloud does not report")
	check.File(t, u.Path(config), before)
}

func TestPruneKeepsACopyOfALiveCluster(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	editByHand(u, func(c *clientcmdapi.Config) {
		for suffix, cluster := range map[string]*clientcmdapi.Cluster{
			"-internal":  c.Clusters[prodARN],
			"-forwarded": {Server: "https://127.0.0.1:8443", InsecureSkipTLSVerify: true},
			"-deleted":   {Server: "https://deleted.example.com", CertificateAuthorityData: []byte("another CA")},
		} {
			c.Clusters[prodARN+suffix], c.Contexts["prod"+suffix] = cluster, &clientcmdapi.Context{Cluster: prodARN + suffix, AuthInfo: prodARN}
		}
	})
	kubeconfig(u, "add eks --all --prune")
	wantContexts(u, prodARN, "prod-internal", "prod-forwarded")
}

func TestAddAllGivesNoBastionToAClusterThatItDidNotList(t *testing.T) {
	u := googleUser(t)
	u.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod"})
	kubeconfig(u, "add gke --all --project acme,shop --user-alias me")
	check.Contains(t, kubeconfig(u, "add gke --all --project acme --bastion dev@127.0.0.1").Stdout, "1 changed")
	if args := argsOf(u, "gke_shop_us-east1_prod"); strings.Contains(args, "--bastion") {
		t.Errorf("got %s", args)
	}
	check.Contains(t, kubeconfig(u, "add gke --all --project acme --tunnel-idle-timeout 1h -o json").Stdout, "--tunnel-idle-timeout", `"changed"`)
}

func TestAllProfilesSkipsOneWithNoCredentials(t *testing.T) {
	u := awsUser(t)
	u.Write(".aws/config", "[profile bare]\nregion = eu-west-1\n")
	check.Contains(t, kubeconfig(u, "add eks --all --profile all --alias {{.Profile}}").Stdout, "skipped    profile bare", "2 added")
	if r := u.Run("kubeconfig", "add", "eks", "--all", "--profile", "dev,bare"); r.Code != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestAddAllReportsAnotherPluginAsItIsWritten(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	editByHand(u, asAWSWrote)
	want := load(u).AuthInfos[prodARN].Exec.Args

	r := kubeconfig(u, "add eks --all --dry-run")
	check.Contains(t, r.Stderr, "still runs aws")
	preview, err := clientcmd.Load([]byte(r.Stdout))
	check.NoError(t, err)
	var report struct{ Contexts []struct{ Args []string } }
	check.NoError(t, json.Unmarshal([]byte(kubeconfig(u, "add eks --all -o json").Stdout), &report))
	if exec := preview.AuthInfos[prodARN].Exec; exec.Command != "aws" || !slices.Equal(exec.Args, want) || !slices.Equal(report.Contexts[0].Args, want) {
		t.Errorf("got %+v and %+v", exec, report)
	}
}

func TestAddAllPrintsNoSecretOfAnExistingUser(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod --role-arn arn:aws:iam::111122223333:role/admin --external-id planted")
	for _, flags := range []string{"", " -o json", " --dry-run"} {
		if r := kubeconfig(u, "add eks --all"+flags); strings.Contains(r.Stdout+r.Stderr, "planted") {
			t.Errorf("got %+v", r)
		}
	}

	// Without its keys, this user would sign in as whoever the shell names.
	editByHand(u, func(c *clientcmdapi.Config) {
		exec := c.AuthInfos[prodARN].Exec
		exec.Args, exec.Env = []string{"eks", "--cluster-name", "prod"}, []clientcmdapi.ExecEnvVar{{Name: "AWS_SECRET_ACCESS_KEY", Value: "planted"}}
	})
	if out := kubeconfig(u, "add eks --all --dry-run").Stdout; strings.Contains(out, "exec:") {
		t.Errorf("got:\n%s", out)
	}
}

func TestARefreshDoesNotLetARevertLoseAnEdit(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	editByHand(u, asAWSWrote)
	kubeconfig(u, "convert")
	editByHand(u, func(c *clientcmdapi.Config) {
		exec := c.AuthInfos[prodARN].Exec
		exec.Args = append(exec.Args, "--role-arn", "arn:aws:iam::111122223333:role/reader")
	})
	check.Contains(t, kubeconfig(u, "add eks --all --cache-opaque").Stdout, "1 changed")
	check.Contains(t, kubeconfig(u, "convert --revert").Stdout, "edited after the conversion")
}
