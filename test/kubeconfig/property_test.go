package kubeconfig_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A world is one user's machine, on which an administrator is the default identity in both clouds.
type world struct {
	*clitest.User
	random *rand.Rand
	shells [][]string
	secret string // its only copy is in the kubeconfig

	who     map[string]string // the principal that each context was last seen as
	hadRole map[string]bool   // from the team file
	history []string
}

// A step is a command, and the contexts whose identity it asks to change.
type step struct {
	line    string
	changes []string
}

// steps has a generator for each kind of command, some more than once.
var steps = []func(*world) step{
	(*world).add, (*world).add, (*world).add, (*world).addAll, (*world).set, (*world).set, (*world).remove, (*world).sync, (*world).sync,
	func(*world) step { return step{line: "convert"} },
	func(*world) step { return step{line: "convert --revert"} },
}

// A cloudWords has the words of one cloud's commands.
type cloudWords struct {
	name, entry, search string // of the cluster: in add, in the kubeconfig, and with --all
	contexts            []string
	identities, unset   []string
}

const readerRobot = "reader@acme.iam.gserviceaccount.com"

var clouds = []cloudWords{
	{
		"eks prod", prodARN, "eks --all", []string{"eks-a", "eks-b", "eks-keys", "eks-prod", prodARN},
		[]string{"--profile dev", "--profile default", "--role-arn " + readerRole}, []string{"role-arn"},
	},
	{
		"gke " + prodID, prodGKE, "gke --all --project acme", []string{"gke-a", "gke-b", "gke-prod", prodGKE},
		[]string{"--account " + devEmail, "--source adc", "--impersonate-service-account " + readerRobot}, []string{"impersonate-service-account"},
	},
}

func pick[T any](w *world, items ...T) T { return items[w.random.IntN(len(items))] }

func (w *world) setting() string { return pick(w, "--cache none", "--cache file", "--timeout 50") }

func (w *world) add() step {
	c := pick(w, clouds...)
	context, identity := pick(w, c.contexts...), pick(w, "", "", pick(w, c.identities...))
	s := step{line: "add " + c.name + " " + identity + " " + pick(w, "", w.setting())}
	if context != c.entry {
		s.line += " --alias " + context
	}
	if identity != "" {
		s.changes = []string{context}
	}
	return s
}

func (w *world) addAll() step {
	c := pick(w, clouds...)
	return step{line: "add " + c.search + " " + pick(w, "", "--prune", w.setting(), pick(w, c.identities...))}
}

func (w *world) set() step {
	c := pick(w, clouds...)
	context := w.existing(c)
	if w.random.IntN(2) == 0 {
		return step{line: "set " + context + " " + w.setting()}
	}
	return step{"set " + context + " " + pick(w, "--unset "+pick(w, c.unset...), pick(w, c.identities...)), []string{context}}
}

// sync may change who a context signs in as only if the file names a role for it, or did before.
func (w *world) sync() step {
	s, text := step{line: "sync " + w.Path("clusters.yaml")}, "name: acme\n"
	for _, search := range [][3]string{
		{"eks", "region: eu-west-1", "role-arn: '" + readerRole + "'"},
		{"gke", "project: acme", "impersonate-service-account: " + readerRobot},
	} {
		context, role := search[0]+"-prod", pick(w, "", search[2])
		if role != "" || w.hadRole[context] {
			s.changes = append(s.changes, context)
		}
		w.hadRole[context] = w.hadRole[context] || role != ""
		text += fmt.Sprintf("%s:\n  %s\n  alias: %[1]s-{{.Name}}\n  %[3]s\n  %s\n", search[0], search[1], role, pick(w, "", "", "", "exclude: prod"))
	}
	w.Write("clusters.yaml", text)
	w.history = append(w.history, text)
	return s
}

func (w *world) remove() step { return step{line: "remove " + w.existing(pick(w, clouds...))} }

// existing returns one of a cloud's contexts, or if it has none a name that fails.
func (w *world) existing(c cloudWords) string {
	names := slices.DeleteFunc(slices.Clone(c.contexts), func(name string) bool { _, ok := w.who[name]; return !ok })
	if len(names) == 0 {
		return c.entry
	}
	return pick(w, names...)
}

func newWorld(t *testing.T, seed uint64) *world {
	u, _ := awsReader(t)
	w := &world{User: u, random: rand.New(rand.NewPCG(seed, 0)), who: map[string]string{}, hadRole: map[string]bool{}}
	u.Cloud.AddGKECluster(prodOnGKE)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	admin := u.Cloud.AddGoogleUser(adminEmail)
	check.NoError(t, u.Cloud.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "dev"))
	check.NoError(t, admin.WriteGcloud(u.Path("gcloud"), "default"))
	u.Write("gcloud/application_default_credentials.json", string(admin.JSON()))
	u.Cloud.AllowImpersonation(readerRobot, devEmail, adminEmail)
	keys, other := u.Cloud.AddUser("arn:aws:iam::111122223333:user/keys"), u.Cloud.AddUser("arn:aws:iam::111122223333:user/other")
	otherFile := u.Write("other.json", string(u.Cloud.AddGoogleUser("other@example.com").JSON()))
	w.secret, w.shells = keys.SecretAccessKey, [][]string{
		nil,
		{"AWS_PROFILE=dev", "CLOUDSDK_ACTIVE_CONFIG_NAME=dev"},
		append(other.Env(), "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE="+otherFile),
		{"AWS_SHARED_CREDENTIALS_FILE=" + u.Write("other", "[default]\n"+other.INI()+"\n[dev]\n"+other.INI()), "GOOGLE_APPLICATION_CREDENTIALS=" + otherFile},
		{"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=" + readerRobot},
		append(u.Cloud.AddSession(readOnlySession+"1", time.Hour).Env(), "CLOUDSDK_AUTH_ACCESS_TOKEN="+u.Cloud.AddAccessToken(devEmail)),
		append(u.Cloud.AddSession(adminSession+"1", time.Hour).Env(), "CLOUDSDK_AUTH_ACCESS_TOKEN="+u.Cloud.AddAccessToken(adminEmail)),
	}

	// Other tools wrote the first contexts. Two of them share a user.
	c := clientcmdapi.NewConfig()
	write := func(context, cluster, line string, env ...string) {
		words := strings.Fields(line)
		exec := &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: words[0], Args: words[1:]}
		for _, variable := range env {
			name, value, _ := strings.Cut(variable, "=")
			exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
		}
		c.Clusters[cluster] = &clientcmdapi.Cluster{Server: "https://old.example.com"}
		c.AuthInfos[context], c.Contexts[context] = &clientcmdapi.AuthInfo{Exec: exec}, &clientcmdapi.Context{Cluster: cluster, AuthInfo: context}
	}
	write(prodARN, prodARN, "aws eks get-token --cluster-name prod --profile dev", "AWS_SHARED_CREDENTIALS_FILE="+u.Path(".aws/credentials"))
	write("eks-keys", prodARN, "aws eks get-token --cluster-name prod", append(keys.Env(), "AWS_SESSION_TOKEN=")...)
	write(prodGKE, prodGKE, "gke-gcloud-auth-plugin --account "+devEmail, "CLOUDSDK_AUTH_ACCESS_TOKEN=", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=", "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	c.Contexts["eks-a"] = c.Contexts[prodARN]
	check.NoError(t, clientcmd.WriteToFile(*c, u.Path(config)))
	return w
}

// principalOf runs a context's entry, and returns "" if that fails.
func (w *world) principalOf(shell *clitest.User, c *clientcmdapi.Config, context string) string {
	exec := c.AuthInfos[c.Contexts[context].AuthInfo].Exec
	client, args := shell.With(clitest.ExecInfo("v1beta1")), exec.Args
	for _, variable := range exec.Env {
		client.Setenv(variable.Name + "=" + variable.Value)
	}
	if exec.Command == "gke-gcloud-auth-plugin" { // ours reads the others' arguments
		args = append([]string{"gke", "--source", "gcloud"}, args...)
	}
	r := client.Run(args...)
	if r.Code != 0 {
		return ""
	}
	who, err := w.Cloud.Verify(w.WantCredential(r).Token, "prod")
	check.NoError(w.T, err)
	return who.Name
}

// run takes a step, and then runs every context in some shell. One that the step
// has made or changed runs in the step's own shell, which gives its identity from then on.
func (w *world) run(s step) (succeeded bool) {
	n := w.random.IntN(len(w.shells))
	shell := w.With(w.shells[n]...)
	r := shell.Run(strings.Fields("kubeconfig " + s.line)...)
	w.history = append(w.history, fmt.Sprintf("in shell %d: %s (exit code %d)", n, s.line, r.Code))
	fail := func(format string, args ...any) {
		w.T.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(w.history, "\n"))
	}
	if !strings.Contains(check.ReadFile(w.T, w.Path(config)), "value: "+w.secret+"\n") {
		fail("the keys are lost")
	}

	c := load(w.User)
	maps.DeleteFunc(w.who, func(context, _ string) bool { return c.Contexts[context] == nil })
	for _, context := range slices.Sorted(maps.Keys(c.Contexts)) {
		was, known := w.who[context]
		if known && (r.Code != 0 || !slices.Contains(s.changes, context)) {
			if is := w.principalOf(w.With(pick(w, w.shells...)...), c, context); is != "" && was != "" && is != was {
				fail("the context %s was %s, and is %s", context, was, is)
			}
			continue
		}
		is := w.principalOf(shell, c, context)
		if was != "" && is != was && !strings.Contains(r.Stdout, "was: ") {
			fail("the context %s went from %s to %s in silence", context, was, cmp.Or(is, "nobody"))
		}
		w.who[context] = is
	}
	return r.Code == 0
}

func TestNoEditChangesAnIdentityUnaskedOrLosesASecret(t *testing.T) {
	t.Parallel()
	const seeds, length = 8, 12
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, succeeded := newWorld(t, seed), 0
			if w.run(step{line: "list"}); slices.Contains(slices.Collect(maps.Values(w.who)), "") {
				t.Fatalf("a context does not work at the start: %v", w.who)
			}
			for range length {
				if w.run(pick(w, steps...)(w)) {
					succeeded++
				}
			}
			if succeeded < length/2 {
				t.Errorf("too few steps did anything:\n%s", strings.Join(w.history, "\n"))
			}
		})
	}
}

var prodOnGKE = fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "prod"}
