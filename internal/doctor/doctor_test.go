package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

type scenario struct {
	name  string
	setUp func(*fixture)
	step  string
	code  int
	text  string
}

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f := newFixture(t)
			s.setUp(f)
			f.want(s.step, s.code, s.text)
		})
	}
}

func TestKubeconfigFaults(t *testing.T) {
	const step = "kubeconfig"
	runScenarios(t, []scenario{
		{"empty", func(f *fixture) { f.config = clientcmdapi.NewConfig() }, step, 2, "there is no context in"},
		{"no current context", func(f *fixture) { f.config.CurrentContext = "" }, step, 2, "one of: prod"},
		{"unknown context", func(f *fixture) { f.opts.Context = "dev" }, step, 2, `no context "dev"`},
		{"no cluster", func(f *fixture) { clear(f.config.Clusters) }, step, 2, "not defined"},
		{"no user", func(f *fixture) { clear(f.config.AuthInfos) }, step, 2, "system:anonymous"},
		{"no exec entry", func(f *fixture) { f.user.Exec, f.user.Token = nil, testSecret }, step, 2, "no exec entry"},
		{"token file", func(f *fixture) { f.user.TokenFile = "token" }, step, 2, "static tokenFile"},
		{"password", func(f *fixture) { f.user.Username, f.user.Password = "dev", testSecret }, step, 2, "static username"},
		{"client certificate", func(f *fixture) { f.user.ClientCertificateData = []byte(testSecret) }, step, 2, "static client certificate"},
		{"auth-provider", func(f *fixture) {
			f.user.Exec, f.user.AuthProvider = nil, &clientcmdapi.AuthProviderConfig{Name: "gcp"}
		}, step, 2, "kubeconfig convert"},
		{"v1alpha1", func(f *fixture) { f.user.Exec.APIVersion = "client.authentication.k8s.io/v1alpha1" }, step, 2, "kubeconfig convert"},
		{"client-go's own validation", func(f *fixture) { f.user.Exec.InteractiveMode = "Maybe" }, step, 2, "invalid interactiveMode"},
		{"plain http", func(f *fixture) { f.cluster.Server = "http://dev:" + testSecret + "@127.0.0.1" }, step, 2, "only over https"},
		{"bad proxy", func(f *fixture) { f.cluster.ProxyURL = "dev:" + testSecret + "@127.0.0.1" }, step, 2, "proxy URL is not valid"},
		{"missing CA file", func(f *fixture) { f.cluster.CertificateAuthority = "gone.pem" }, step, 2, "gone.pem"},
		{"wrapper", func(f *fixture) { f.user.Exec.Command = "aws-vault" }, step, 2, "aws-vault is a script, a wrapper or an unknown plugin"},
		{"whole line as the command", func(f *fixture) { f.user.Exec.Command = "get-token --key " + testSecret }, step, 2, "never runs"},
		{"stray argument", func(f *fixture) { f.addArgs(testSecret) }, step, 2, "unexpected argument"},
		{"bastion with no cluster info", func(f *fixture) { f.addArgs("--bastion", "127.0.0.1") }, step, 2, "provideClusterInfo"},
		{"tunnel that clients go around", func(f *fixture) {
			f.addArgs("--bastion", "127.0.0.1", "--server", f.cluster.Server, "--proxy-url", "http://127.0.0.1:4000")
		}, step, 2, "proxy-url to http://127.0.0.1:4000"},
		{"command not installed", func(f *fixture) { f.user.Exec.Command = "kube-cloud-auth" }, "user", 0, "warn  kubeconfig"},
	})
}

func TestPeersEntriesAreFollowed(t *testing.T) {
	for command, args := range map[string]string{
		"aws":                    "--region eu-west-1 eks get-token --cluster-name prod --output json",
		"aws-iam-authenticator":  "token -i prod",
		"gke-gcloud-auth-plugin": "",
	} {
		f := newFixture(t)
		f.env = f.env.With("CLOUDSDK_AUTH_ACCESS_TOKEN=" + f.cloud.AddAccessToken("dev@example.com"))
		f.user.Exec.Command, f.user.Exec.Args = command, strings.Fields(args)
		if report := f.want("user", 0, command+" is not run"); report.User == nil || report.User.Name != report.Principal {
			t.Errorf("%s: %+v", command, report)
		}
	}
}

func TestIdentityAndCacheFaults(t *testing.T) {
	runScenarios(t, []scenario{
		{"unknown profile", func(f *fixture) { f.addArgs("--profile", "gone") }, "source", 2, "gone"},
		{"role refused", func(f *fixture) {
			f.addArgs("--role-arn", "arn:aws:iam::111122223333:role/admin", "--external-id", testSecret)
		}, "principal", 4, "role/admin"},
		{"garbled cloud", func(f *fixture) { f.cloud.Break(fakecloud.Any, fakecloud.Garbage()) }, "principal", 5, "FAIL"},
		{"path from the entry's env", func(f *fixture) {
			f.user.Exec.Args = []string{"gke", "--source", "adc"}
			f.user.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: testSecret}}
		}, "source", 2, "$GOOGLE_APPLICATION_CREDENTIALS"},
		{"small skew", func(f *fixture) { f.cloud.SetClockOffset(2 * time.Minute) }, "user", 0, "warn  clock"},
		{"skew that STS still takes", func(f *fixture) { f.cloud.SetClockOffset(8 * time.Minute) }, "clock", 2, "8 minutes behind"},
		{"skew that stops AssumeRole", func(f *fixture) {
			f.addArgs("--role-arn", f.cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{f.dev.ARN}}).ARN)
			f.cloud.SetClockOffset(-20 * time.Minute)
		}, "clock", 2, "20 minutes ahead"},
		{"an instance's role", func(f *fixture) {
			f.cloud.SetInstance("arn:aws:iam::111122223333:role/node", "eu-west-1")
			f.env = slices.DeleteFunc(f.env, func(variable string) bool { return slices.Contains(f.dev.Env(), variable) })
		}, "user", 0, "are not cached; --cache-opaque"},
		{"no cache", func(f *fixture) { f.addArgs("--cache", "none") }, "user", 0, "skip  cache"},
		{"cache mode from the entry's env", func(f *fixture) {
			f.user.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "KUBE_CLOUD_AUTH_CACHE", Value: "keyring"}}
			f.addArgs("--cache", "file")
		}, "user", 0, "the keyring is not used"},
		{"unusable cache", func(f *fixture) { check.NoError(f.t, os.WriteFile(f.cacheDir(), nil, 0o600)) }, "user", 0, "warn  cache"},
	})
}

// reviews serves each "VERSION KIND" with that status, to a good token.
func reviews(statuses map[string]string) func(*fixture) {
	return func(f *fixture) {
		f.serve(func(w http.ResponseWriter, r *http.Request) {
			var question struct{ APIVersion, Kind string }
			_ = json.NewDecoder(r.Body).Decode(&question)
			status, served := statuses[path.Base(question.APIVersion)+" "+question.Kind]
			if _, err := f.cloud.VerifyEKS(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "prod"); err != nil {
				w.WriteHeader(http.StatusUnauthorized)
			} else if !served || r.URL.Path != "/apis/"+question.APIVersion+"/"+strings.ToLower(question.Kind)+"s" {
				w.WriteHeader(http.StatusNotFound)
			} else {
				fmt.Fprintf(w, `{"kind":%q,"status":%s}`, question.Kind, status)
			}
		})
	}
}

func answers(code int, body string) func(*fixture) {
	return func(f *fixture) {
		f.serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(code)
			_, _ = io.WriteString(w, strings.ReplaceAll(body, "ECHO", r.Header.Get("Authorization")))
		})
	}
}

func TestWhatTheServerSays(t *testing.T) {
	const (
		self, access, rules = "v1 SelfSubjectReview", "v1 SelfSubjectAccessReview", "v1 SelfSubjectRulesReview"
		dev, yes, no        = `{"userInfo":{"username":"dev","groups":["a","b"]}}`, `{"allowed":true}`, `{}`
	)
	runScenarios(t, []scenario{
		{"user and groups", reviews(map[string]string{self: dev, access: yes}), "user", 0, "dev, in groups a, b"},
		{"Kubernetes 1.27", reviews(map[string]string{"v1beta1 SelfSubjectReview": dev, access: yes}), "user", 0, "dev, in groups a, b"},
		{"too old to name users", reviews(map[string]string{access: yes}), "user", 0, "does not name users"},
		{"not Kubernetes", reviews(nil), "user", 5, "404"},
		{"anonymous", reviews(map[string]string{self: `{"userInfo":{"username":"system:anonymous"}}`}), "user", 4, "Authorization header"},
		{"rights from RBAC only", reviews(map[string]string{self: dev, access: no, rules: `{"resourceRules":[{"resources":["jobs"]}]}`}), "user", 0, "ok    user"},
		{"everyone's rights only", reviews(map[string]string{self: dev, access: no, rules: `{"resourceRules":[{"resources":["selfsubjectreviews"]}]}`}), "user", 4, "forbidden"},
		{"anonymous and refused", answers(403, `{"message":"User \"system:anonymous\" cannot"}`), "user", 4, "Authorization header"},
		{"review refused", answers(403, `{"message":"cannot impersonate"}`), "user", 4, "cannot impersonate"},
		{"echoes the token", answers(500, `{"message":"bad header ECHO \u001b[2J"}`), "user", 5, "bad header Bearer [redacted] \uFFFD[2J"},
		{"redirects", answers(307, ""), "user", 5, "307"},
		{"a web page", answers(200, "<html>"), "user", 5, "not a SelfSubjectReview"},
		{"too large", answers(200, strings.Repeat(" ", maxReply+1)), "user", 5, "8 MiB"},
	})
}

func TestConnectionFaults(t *testing.T) {
	runScenarios(t, []scenario{
		{"none", func(*fixture) {}, "user", 0, "speaks TLS 1.3"},
		{"another name", func(f *fixture) { answers(200, "")(f); f.cluster.TLSServerName = "other.test" }, "tls", 2, "for another name"},
		{"another CA", func(f *fixture) {
			answers(200, "")(f)
			f.cluster.CertificateAuthorityData = f.cloud.CAPEM
		}, "tls", 2, "unknown authority): either the cluster's CA is wrong, old or not set, or something on the way intercepts TLS"},
		{"CA that is not PEM", func(f *fixture) { f.cluster.CertificateAuthorityData = []byte("x") }, "tls", 2, "PEM"},
		{"unchecked", func(f *fixture) {
			f.cluster.CertificateAuthorityData, f.cluster.InsecureSkipTLSVerify = nil, true
		}, "user", 0, "warn  tls"},
		{"proxy that refuses", func(f *fixture) {
			f.cluster.ProxyURL = strings.Replace(f.cloud.TLSURL, "https://", "http://dev:"+testSecret+"@", 1)
		}, "tls", 5, "through the proxy 127.0.0.1"},
	})
}

func TestSilentServerRunsOutOfTime(t *testing.T) {
	f := newFixture(t)
	f.serve(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	at := target{Config: rest.Config{Host: f.cluster.Server, Proxy: http.ProxyURL(nil)}}
	at.CAData = f.cluster.CertificateAuthorityData
	identity, err := flagsOf("eks --cluster-name prod").Config.Snapshot(cloud.Options{Env: []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret"}})
	check.NoError(t, err)
	e := &checker{target: at, identity: identity, inv: cloud.Invocation{Common: execentry.Common{Timeout: 50 * time.Millisecond}}}
	if err := e.checkTLS(t.Context(), &Step{}); err == nil || !strings.Contains(err.Error(), "no answer in 50ms") {
		t.Error(err)
	}
}

func TestFlagsReplaceTheEntry(t *testing.T) {
	flags := func(f *fixture) {
		f.user.Exec.Command = "aws-vault"
		f.opts.Flags = flagsOf("eks --cluster-name prod --region eu-west-1 --cache none")
	}
	runScenarios(t, []scenario{
		{"with a context", func(f *fixture) { flags(f); f.opts.Context = "prod" }, "user", 0, "ok    user"},
		{"looked up", func(f *fixture) {
			flags(f)
			f.cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Endpoint: f.cluster.Server})
		}, "user", 0, "ok    user"},
		{"not allowed to look up", func(f *fixture) {
			flags(f)
			f.cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Denied: []string{f.dev.ARN}})
		}, "user", 0, "skip  tls"},
	})
}

func TestLastFailuresAreShownRedactedEvenWithNoKubeconfig(t *testing.T) {
	f := newFixture(t)
	f.config = clientcmdapi.NewConfig()
	check.NoError(t, plugin.RecordFailure(f.cacheDir(), plugin.Failure{
		Time: time.Unix(0, 0).UTC(), Target: "eks prod", ExitCode: 3, Cause: "an MFA code is needed", Remedy: "run: x --external-id " + testSecret + " >out",
	}))
	f.want("kubeconfig", 2, "1970-01-01T00:00:00Z  eks prod  exit 3: an MFA code is needed\n    hint: run: x --external-id [redacted] >out\n")
}

func TestJSONFormatIsKept(t *testing.T) {
	got, err := json.Marshal(Report{
		ExitCode: 4, Steps: []Step{{"user", StatusFailed, 1.5, "S", []string{"N"}, "R"}}, Principal: "P", User: &User{"U", []string{"G"}},
		RecentFailures: []plugin.Failure{{Time: time.Unix(0, 0).UTC(), Target: "T", ExitCode: 3, Cause: "C", Remedy: "R"}},
	})
	const want = `{"exitCode":4,"steps":[{"name":"user","status":"failed","milliseconds":1.5,"summary":"S","notes":["N"],"remedy":"R"}],` +
		`"principal":"P","user":{"username":"U","groups":["G"]},` +
		`"recentFailures":[{"time":"1970-01-01T00:00:00Z","target":"T","exitCode":3,"cause":"C","remedy":"R"}]}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}
