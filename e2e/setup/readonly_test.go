package setup_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

var (
	adviceOfDoctor = regexp.MustCompile(`kube-cloud-auth (kubeconfig [^;\n]+)`)
	adviceOfManual = regexp.MustCompile("`(?:kube-cloud-auth )?(kubeconfig [^`]+)`")
)

// The default identity of both clouds is an administrator, and the context "ro" is not.
func (env testEnv) readOnlyFollowsAdvice(t *testing.T) {
	const readerARN, readerEmail = "arn:aws:iam::111122223333:user/reader", "reader@example.com"
	env.cluster.Map(readerARN)
	env.cluster.Map(readerEmail)
	manual := adviceOfManual.FindAllStringSubmatch(check.ReadFile(t, "../../docs/troubleshooting.md"), -1)
	if len(manual) < 4 {
		t.Fatalf("the manual advises only %q", manual)
	}
	blanks := strings.NewReplacer("CONTEXT", "ro", "--cluster-name NAME", "--cluster-name prod", "--profile NAME", "--profile reader",
		"--bastion USER@HOST", strings.Join(env.bastion.Flags(), " "), "'", "")

	for _, r := range []struct{ cloud, reader, add, private string }{
		{"eks", readerARN, "prod --profile reader --region " + publicRegion, "prod --profile reader --region " + privateRegion},
		{"gke", readerEmail, "prod --location europe-west1 --project acme --account " + readerEmail, "prod --location europe-west1 --project acme --internal-ip --account " + readerEmail},
	} {
		t.Run(r.cloud, func(t *testing.T) {
			u := env.newUser(t, "kubectl")
			u.WriteFile(".aws/credentials", "[default]\n"+env.Cloud.AddUser(devARN).INI()+"\n[reader]\n"+env.Cloud.AddUser(readerARN).INI())
			check.NoError(t, env.Cloud.AddGoogleUser(readerEmail).WriteGcloud(u.Home+"/.config/gcloud", "reader"))
			u.WriteFile(".config/gcloud/active_config", "default")
			run := func(line string) { u.MustRun(lab.Plugin, strings.Fields(blanks.Replace(line))...) }
			follow := func(line string) {
				t.Logf("following: %s", line)
				run(line)
				wantEqual(t, u.WhoAmI(), r.reader)
				check.Contains(t, u.Run("kubectl", "create", "namespace", "never").Stderr, "forbidden")
			}
			followDoctor := func() {
				report := u.Run(lab.Plugin, "doctor", "--timeout", "5")
				advice := adviceOfDoctor.FindStringSubmatch(report.Stdout + report.Stderr)
				if advice == nil {
					t.Fatalf("doctor advises no command: %v", report)
				}
				follow(advice[1])
			}

			run("kubeconfig add " + r.cloud + " " + r.add + " --alias ro")
			cluster := u.MustRun("kubectl", "config", "view", "--minify", "--output=jsonpath={.clusters[0].name}")
			u.MustRun("kubectl", "config", "unset", "clusters."+cluster+".certificate-authority-data")
			followDoctor()
			u.WriteFile("other.pem", string(env.Cloud.CAPEM))
			u.MustRun("kubectl", "config", "set-cluster", cluster, "--embed-certs", "--certificate-authority", u.Home+"/other.pem")
			followDoctor()
			u.WriteFile(".kube/config", strings.Replace(kubeconfigOf(t, u), "/v1beta1", "/v1alpha1", 1))
			followDoctor()
			for _, advice := range manual {
				if r.cloud == "eks" || !strings.Contains(advice[1], "NAME") { // those flags are AWS's
					follow(advice[1])
				}
			}

			u.Setenv("NO_PROXY=127.0.0.1,localhost," + sshlab.PrivateHost) // or the lab's proxy would answer for it
			run("kubeconfig add " + r.cloud + " " + r.private + " --alias ro --replace")
			followDoctor()
		})
	}
}
