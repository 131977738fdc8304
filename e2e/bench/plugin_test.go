// Package bench times the plugin against its peers. Run it with "make bench".
package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	devARN  = "arn:aws:iam::111122223333:user/dev"
	roleARN = "arn:aws:iam::111122223333:role/admin"

	// The cloud CLIs take a second a run, and are far from every threshold.
	slowEvery = 25
)

var (
	eksCommand = []string{lab.Plugin, "eks", "--cluster-name", "lab"}
	gkeCommand = []string{lab.Plugin, "gke"}
)

// awsUser has keys and, by default, a role: the case that all three tools cache.
func awsUser(b *testing.B, l *lab.Lab, otherProfiles int) *lab.User {
	user := l.NewUser(b, "aws", "kubectl")
	l.Cloud.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{devARN}})
	var config strings.Builder
	for i := range otherProfiles {
		fmt.Fprintf(&config, "[profile team-%d]\nrole_arn = arn:aws:iam::%012d:role/admin\nsource_profile = keys\nregion = eu-west-1\noutput = json\n\n", i, i)
	}
	fmt.Fprintf(&config, "[default]\nrole_arn = %s\nsource_profile = keys\nregion = eu-west-1\n", roleARN)
	user.WriteFile(".aws/config", config.String())
	user.WriteFile(".aws/credentials", "[keys]\n"+l.Cloud.AddUser(devARN).INI())
	return user
}

func gcloudUser(b *testing.B, l *lab.Lab) *lab.User {
	user := l.NewUser(b, "gcloud", "kubectl")
	login := l.Cloud.AddGoogleUser("dev@example.com")
	user.Setenv("CLOUDSDK_AUTH_CLIENT_ID="+login.ClientID, "CLOUDSDK_AUTH_CLIENT_SECRET="+login.ClientSecret)
	// Its update check would be retried against the fake, and slow it by seconds.
	user.Setenv("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=1")
	user.MustRun("gcloud", "auth", "activate-refresh-token", login.Email, login.RefreshToken)
	return user
}

func ssoUser(b *testing.B, l *lab.Lab) *lab.User {
	user, login := l.NewUser(b), l.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "corp"})
	if err := login.WriteCache(user.Home); err != nil {
		b.Fatal(err)
	}
	user.WriteFile(".aws/config", login.Config("dev")+"region = eu-west-1\n")
	user.Setenv("AWS_PROFILE=dev")
	return user
}

// helperUser has a credential_process that takes a second.
func helperUser(b *testing.B, l *lab.Lab) *lab.User {
	user := l.NewUser(b, "aws", "sh", "sleep")
	script := user.WriteFile("helper.sh", "sleep 1; echo '"+string(l.Cloud.AddSession(devARN, time.Hour).ProcessJSON())+"'")
	user.WriteFile(".aws/config", "[default]\nregion = eu-west-1\ncredential_process = sh "+script+"\n")
	return user
}

// ciJob is a GitHub Actions job that may assume the role.
func ciJob(b *testing.B, l *lab.Lab) (user *lab.User, role string) {
	const subject = "repo:acme/app:ref:refs/heads/main"
	user = l.NewUser(b)
	user.Setenv(append(l.Cloud.AddGitHubJob(subject).Env(), "AWS_REGION=eu-west-1")...)
	return user, l.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/ci", OIDCSubjects: []string{subject}}).ARN
}

func eksWith(flags ...string) []string { return slices.Concat(eksCommand, flags) }

// emptyCache makes every run of c a cold one.
func emptyCache(b *testing.B, c *command) {
	c.before = func() {
		if err := os.RemoveAll(cacheDir(c.user)); err != nil {
			b.Fatal(err)
		}
	}
}

func cacheDir(user *lab.User) string { return filepath.Join(user.Home, ".cache", lab.Plugin) }

func fillCache(b *testing.B, user *lab.User, entries int) {
	// One at a time through the store would scan the directory 10,000 times.
	if err := os.MkdirAll(cacheDir(user), 0o700); err != nil {
		b.Fatal(err)
	}
	staging := filepath.Join(user.Home, "staging")
	for i := range entries {
		t := token.Token{Value: strings.Repeat("x", 1000), Key: token.NewKey(strconv.Itoa(i)), Expiry: time.Now().Add(time.Hour)}
		err := cache.NewDir(staging).Save(b.Context(), cache.Entry{Token: t, Minted: time.Now()})
		if name := token.NewKey("cache/name", t.Key.String()).String() + ".entry"; err == nil {
			err = os.Rename(filepath.Join(staging, name), filepath.Join(cacheDir(user), name))
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkHit(b *testing.B) {
	l := lab.New(b)
	aws, crowded := awsUser(b, l, 0), awsUser(b, l, 0)
	fillCache(b, crowded, 10_000)

	r := newComparison(b)
	empty := r.add("an empty Go program", aws, "empty")
	startUp := r.add("our start-up alone (--version)", aws, "gke-gcloud-auth-plugin", "--version")
	eks := r.add("EKS hit", aws, eksCommand...)
	gke := r.add("GKE hit", gcloudUser(b, l), gkeCommand...)
	entries := r.add("EKS hit, 10,000 entries", crowded, eksCommand...)
	profiles := r.add("EKS hit, 500 profiles", awsUser(b, l, 500), eksCommand...)
	job, jobRole := ciJob(b, l)
	others := []*command{
		r.add("EKS hit, SSO profile", ssoUser(b, l), eksCommand...),
		r.add("EKS hit, helper with --cache-opaque", helperUser(b, l), eksWith("--cache-opaque")...),
		r.add("EKS hit, --oidc github", job, eksWith("--oidc", "github", "--role-arn", jobRole)...),
	}
	authenticator := r.add("aws-iam-authenticator token --cache", aws, "aws-iam-authenticator", "token", "-i", "lab", "--region", "eu-west-1", "--cache")
	cli := r.add("aws eks get-token", aws, "aws", "eks", "get-token", "--cluster-name", "lab")
	cli.every = slowEvery
	r.run()

	fmt.Printf("  %-58s %8.2f\n", "start-up alone / empty program", ratio(startUp, empty))
	for _, hit := range []*command{eks, gke} {
		atMost(hit.name+" / empty program", ratio(hit, empty), 3.2)
		atLeast("aws-iam-authenticator / "+hit.name, ratio(authenticator, hit), 3.5)
		atLeast("AWS CLI / "+hit.name, ratio(cli, hit), 80)
		atMost(hit.name+", peak memory in MiB", peakMiB(b, hit), 16)
	}
	for _, hit := range others {
		atMost(hit.name+" / empty program", ratio(hit, empty), 3.2)
	}
	atMost("10,000 entries / plain hit", ratio(entries, eks), 1.15)
	atMost("500 profiles / plain hit", ratio(profiles, eks), 1.15)
	info, err := os.Stat(lab.Binary(b))
	if err != nil {
		b.Fatal(err)
	}
	atMost("the stripped binary in MB", float64(info.Size())/1e6, 20)
}

func peakMiB(b *testing.B, c *command) float64 {
	kib, err := strconv.Atoi(c.user.MustRun(lab.Build(b, "e2e/bench/peak", "peak"), c.argv...))
	if err != nil {
		b.Fatal(err)
	}
	return float64(kib) / 1024
}

func BenchmarkCold(b *testing.B) {
	l := lab.New(b)
	aws, google := l.NewUser(b), gcloudUser(b, l)
	google.Unsetenv("REQUESTS_CA_BUNDLE") // with it, the system's roots are loaded, as for a real cloud
	aws.Setenv(append(l.Cloud.AddUser(devARN).Env(), "AWS_REGION=eu-west-1")...)

	r := newComparison(b)
	eks := r.add("EKS from static keys, empty cache", aws, eksCommand...)
	gke := r.add("GKE from a gcloud login, empty cache", google, gkeCommand...)
	emptyCache(b, eks)
	emptyCache(b, gke)
	emptyCache(b, r.add("the same, loading the system's root certificates", gcloudUser(b, l), gkeCommand...))
	authenticator := r.add("aws-iam-authenticator token", aws, "aws-iam-authenticator", "token", "-i", "lab", "--region", "eu-west-1")
	gcloud := r.add("gcloud config config-helper", google, "gcloud", "config", "config-helper", "--format=json")
	gcloud.every = slowEvery
	r.run()

	atLeast("aws-iam-authenticator / cold EKS", ratio(authenticator, eks), 2)
	atLeast("gcloud / cold GKE", ratio(gcloud, gke), 40)
}

func BenchmarkParallelHelper(b *testing.B) {
	l := lab.New(b)
	r := newComparison(b)
	ours := r.add("20 at once with a 1 s helper, ours", helperUser(b, l), eksCommand...)
	cli := r.add("20 at once with a 1 s helper, aws eks get-token", helperUser(b, l), "aws", "eks", "get-token", "--cluster-name", "lab")
	emptyCache(b, ours)
	for _, c := range r.commands {
		c.copies, c.every = 20, 200
	}
	r.run()

	atLeast("AWS CLI / ours", ratio(cli, ours), 1)
}

func BenchmarkKubectl(b *testing.B) {
	l := lab.New(b)
	cluster := l.StartCluster(b, lab.ClusterOptions{})
	cluster.Map(roleARN, lab.Admins)
	get := []string{"kubectl", "get", "namespaces"}

	ours, theirs, static := awsUser(b, l, 0), awsUser(b, l, 0), awsUser(b, l, 0)
	ours.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksCommand[1:]...)))
	exec := lab.Exec("eks", "get-token", "--cluster-name", "lab")
	exec.Command = "aws"
	theirs.Unsetenv("AWS_ENDPOINT_URL") // the CLI would put it in the token; the proxy still leads to the fake
	theirs.WriteKubeconfig(cluster.Kubeconfig(exec))
	// An EKS token too, so that the server does the same work to check it.
	config := cluster.Kubeconfig(nil)
	config.AuthInfos[cluster.Name].Token = static.MustRun(lab.Plugin, "eks", "--cluster-name", "lab", "--token-only")
	static.WriteKubeconfig(config)

	r := newComparison(b)
	base := r.add("kubectl get, static token", static, get...)
	plugin := r.add("kubectl get, our cached token", ours, get...)
	cli := r.add("kubectl get, aws eks get-token", theirs, get...)
	base.every, plugin.every, cli.every = 2, 2, slowEvery
	r.run()

	atMost("cached token / static token", ratio(plugin, base), 1.1)
	fmt.Printf("  %-58s %8.2f\n", "AWS CLI / static token", ratio(cli, base))
}
