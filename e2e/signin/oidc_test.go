package signin_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	ciSubject  = "repo:acme/app:ref:refs/heads/main"
	ciProvider = "//iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools/ci/providers/"
)

// docsSection returns the text under a heading of docs/ci.md.
func docsSection(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile(lab.Root(t) + "/docs/ci.md")
	check.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// recipe returns the script of a section's job for one cloud.
func recipe(t *testing.T, heading, cloud string) string {
	t.Helper()
	section := docsSection(t, heading)
	start := strings.Index(section, "kube-cloud-auth kubeconfig add "+cloud)
	end := strings.Index(section[max(start, 0):], "./chart\n")
	if start < 0 || end < 0 {
		t.Fatalf("docs/ci.md has no recipe for %s under %q", cloud, heading)
	}
	return section[start : start+end+len("./chart\n")]
}

func TestHelmInstallsWithOnlyAnOIDCToken(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{Name: "prod"})
	l.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Endpoint: cluster.Server, CAPEM: cluster.CAData})
	l.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "prod", PublicEndpoint: cluster.Address, CAPEM: cluster.CAData})
	cluster.Map(l.Cloud.AddRole(fakecloud.Role{ARN: iam + "role/deploy", OIDCSubjects: []string{ciSubject}}).ARN, lab.Admins)
	for _, provider := range []string{"github", "gitlab"} {
		cluster.Map(l.Cloud.TrustOIDC(ciProvider+provider, ciSubject), lab.Admins)
	}

	for heading, variables := range map[string]func() []string{
		"GitHub Actions": func() []string { return l.Cloud.AddGitHubJob(ciSubject).Env() },
		"GitLab CI": func() []string {
			return []string{
				"AWS_ID_TOKEN=" + l.Cloud.AddOIDCToken(ciSubject, "sts.amazonaws.com"),
				"GOOGLE_ID_TOKEN=" + l.Cloud.AddOIDCToken(ciSubject, "https:"+ciProvider+"gitlab"),
			}
		},
	} {
		for cloud, exchange := range map[string]fakecloud.Op{"eks": fakecloud.AssumeRoleWithWebIdentity, "gke": fakecloud.GoogleExchange} {
			t.Run(heading+" on "+cloud, func(t *testing.T) {
				job := l.NewUser(t, "sh", "helm", "kubectl")
				job.Setenv(variables()...)
				job.WriteFile("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
				job.WriteFile("chart/templates/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {greeting: hello}}")

				job.MustRun("sh", "-ec", recipe(t, heading, cloud))
				l.Cloud.ResetCalls()
				wantGreeting(t, job, "app", "hello")
				job.MustRun("helm", "uninstall", "app")
				if got := l.Cloud.Count(exchange); got != 0 {
					t.Errorf("the job's later commands exchanged %d tokens, want cache hits", got)
				}
			})
		}
	}
}

func TestArgoCDEntrySignsInWithPodIdentity(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	server, err := l.Cloud.StartAPIServer("prod")
	check.NoError(t, err)
	role := l.Cloud.AddRole(fakecloud.Role{ARN: iam + "role/deploy", Trust: []string{iam + "role/argocd"}})

	_, text, _ := strings.Cut(docsSection(t, "Argo CD"), "```json")
	var secret struct {
		ExecProviderConfig struct {
			APIVersion, Command string
			Args                []string
			Env                 map[string]string
		}
	}
	check.NoError(t, json.NewDecoder(strings.NewReader(text)).Decode(&secret))
	given := secret.ExecProviderConfig
	entry := &clientcmdapi.ExecConfig{APIVersion: given.APIVersion, Command: given.Command, Args: given.Args, InteractiveMode: clientcmdapi.NeverExecInteractiveMode}
	for name, value := range given.Env {
		entry.Env = append(entry.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}

	pod := l.NewUser(t, "kubectl")
	pod.Setenv(l.Cloud.AddContainer(iam + "role/argocd").Env()...)
	pod.WriteKubeconfig((&lab.Cluster{Name: "prod", Server: server.URL, CAData: l.Cloud.CAPEM}).Kubeconfig(entry))
	wantUser(t, pod, role.SessionARN("EKSGetTokenAuth"))
}
