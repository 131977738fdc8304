package gke_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAKeysAudienceIsGooglesEvenAtAPrivateEndpoint(t *testing.T) {
	u := newUser(t)
	u.check(u.AddServiceAccountKey(ci).WriteGcloud(u.Path(gcloudDir), "default"))
	u.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + u.URL + "/o/oauth2/token")
	u.wantToken(ci)

	u.writeADC(u.with(u.AddServiceAccountKey(deploy).JSON(), object{"audience": "https://example.com"}))
	u.wantToken(deploy, "--source", "adc")
}

func TestAProxyPasswordIsReadAsGcloudWroteIt(t *testing.T) {
	for stored, password := range map[string]string{"a%%b": "a%b", "a #b": "a #b", `"ab"`: `"ab"`} {
		t.Run(password, func(t *testing.T) {
			u := newUser(t)
			u.login(dev, "default")
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("50%:"+password)) {
					w.WriteHeader(http.StatusProxyAuthRequired)
					return
				}
				u.forwardToCloud().ServeHTTP(w, r)
			}))
			defer proxy.Close()
			host, port, _ := net.SplitHostPort(proxy.Listener.Addr().String())
			u.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=http://google.test/token")
			u.Write(defaultConfig, fmt.Sprintf("[core]\naccount = %s\n[proxy]\ntype = http\naddress = %s\nport = %s\nusername = 50%%%%\npassword = %s\n", dev, host, port, stored))
			u.wantToken(dev)
		})
	}
}

func (u user) forwardToCloud() http.Handler {
	target, err := url.Parse(u.URL)
	u.check(err)
	return httputil.NewSingleHostReverseProxy(target)
}

func TestAnAccountsNameMayHaveAnyPrintableCharacter(t *testing.T) {
	for _, subject := range []string{"Dev User", `CORP\dev`, "zoë", "100%"} {
		t.Run(subject, func(t *testing.T) {
			u := newUser(t)
			person := u.AddWorkforceUser(subject)
			u.Write(gcloudDir+"/legacy_credentials/"+strings.ReplaceAll(person.Principal, ":", "")+"/adc.json", string(person.JSON()))
			u.wantToken(person.Principal, "--account", person.Principal)
			u.Write(defaultConfig, "[core]\naccount = "+strings.ReplaceAll(person.Principal, "%", "%%"))
			u.wantToken(person.Principal)
			u.WantFailure(u.Run("gke", "--account", `a\..\..\b`), plugin.ExitConfig, "not the name of an account")
		})
	}
}

func TestPythonsCABundleIsTrusted(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Unsetenv("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
	u.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + u.TLSURL + "/token")
	u.WantFailure(u.Run("gke"), plugin.ExitUnreachable, "cannot trust", "REQUESTS_CA_BUNDLE")
	for _, name := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		user{u.With(name + "=" + u.CAFile)}.wantToken(dev, "--cache", "none")
	}
	if runtime.GOOS == "linux" {
		// A bundle that is meant for other programs takes nothing away.
		user{u.With("SSL_CERT_FILE="+u.CAFile, "REQUESTS_CA_BUNDLE="+u.Path("gone.pem"))}.wantToken(dev)
	}
}

func TestAProofOfReauthenticationIsSent(t *testing.T) {
	u := newUser(t)
	login := u.login(dev, "default")
	u.RequireReauth(login.RefreshToken)
	withProof := u.with(login.JSON(), object{"rapt_token": u.ReauthProof(login.RefreshToken)})
	u.Write(gcloudDir+"/legacy_credentials/"+dev+"/adc.json", string(withProof))
	u.writeADC(withProof)
	u.wantToken(dev)
	u.wantToken(dev, "--source", "adc")

	u.RequireReauth(login.RefreshToken)
	u.WantFailure(u.Run("gke", "--refresh"), plugin.ExitLogin, "reauthentication", "gcloud auth login "+dev)
}

// federatedLogin does what gcloud auth login --cred-file does, for the account ci.
func (u user) federatedLogin() (job fakecloud.Federation, subjectFile string) {
	job = u.AddFederation(fakecloud.WorkloadAudience, "job")
	u.AllowImpersonation(ci, job.Principal)
	subjectFile = u.Write("subject", job.SubjectToken)
	u.Write(gcloudDir+"/legacy_credentials/"+ci+"/adc.json", string(job.JSON(subjectFile, ci)))
	u.Write(defaultConfig, "[core]\naccount = "+ci)
	return job, subjectFile
}

// gcloud then serves the login from its own store, which e2e/gcloud shows.
func TestAFederatedLoginsCachedTokenGoesWithItsSubjectToken(t *testing.T) {
	u := newUser(t)
	job, subjectFile := u.federatedLogin()
	u.wantToken(ci)
	u.Revoke(job.SubjectToken)
	u.wantToken(ci)
	u.wantCalls(fakecloud.GoogleExchange, 1)

	u.Write("subject", u.AddFederation(fakecloud.WorkloadAudience, "next job").SubjectToken)
	u.WantFailure(u.Run("gke"), plugin.ExitDenied)
	u.check(os.Remove(subjectFile))
	u.WantFailure(u.Run("gke"), plugin.ExitLogin, subjectFile, "get a fresh subject token")
}

func TestADeletedSubjectTokenNeverLeavesAnotherSubjectsToken(t *testing.T) {
	u := newUser(t)
	mine, other := u.AddFederation(fakecloud.WorkloadAudience, "mine"), u.AddFederation(fakecloud.WorkloadAudience, "other")
	u.Write(gcloudDir+"/legacy_credentials/"+strings.ReplaceAll(mine.Principal, ":", "")+"/adc.json", string(mine.JSON(u.Path("subject"), "")))
	u.Write(defaultConfig, "[core]\naccount = "+mine.Principal)
	for _, job := range []fakecloud.Federation{mine, other, mine} {
		u.Write("subject", job.SubjectToken)
		u.wantToken(job.Principal)
	}
	u.check(os.Remove(u.Path("subject")))
	u.WantFailure(u.Run("gke"), plugin.ExitLogin, "has no subject token")
}

func TestAMalformedActiveConfigMeansTheDefault(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.login(ops, "prod")
	u.Write(gcloudDir+"/active_config", "../prod")
	u.wantToken(dev)
}

func TestTheFileOfGitHubsAuthActionIsCached(t *testing.T) {
	u := newUser(t)
	principal := federateFromURL(u)
	u.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN=job")
	for range 10 {
		u.wantToken(principal)
	}
	u.wantCalls(fakecloud.GoogleExchange, 1)

	u.wantToken(federateFromURL(u)) // the next job
	u.wantCalls(fakecloud.GoogleExchange, 2)
}

func TestThrottlingAndOneHungRequestAreRetried(t *testing.T) {
	for op, source := range map[fakecloud.Op]string{
		fakecloud.GoogleToken:         "gcloud user",
		fakecloud.GoogleExchange:      "workload federation from a file",
		fakecloud.GenerateAccessToken: "ADC impersonated",
		fakecloud.GCEToken:            "metadata server",
	} {
		t.Run(source, func(t *testing.T) {
			u := newUser(t)
			principal := sources()[source](u)
			u.Break(op, fakecloud.Throttle())
			wait := u.Start(u.Command("gke"))
			u.awaitCall(op)
			time.Sleep(1500 * time.Millisecond)
			u.Restore(op)
			u.WantPrincipal(wait(), principal)

			u.Break(op, fakecloud.Hang().Times(1))
			u.wantToken(principal, "--cache", "none", "--timeout", "9s")
		})
	}
}

func (u user) awaitCall(op fakecloud.Op) {
	u.T.Helper()
	for deadline := time.Now().Add(time.Minute); u.Count(op) == 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.T.Fatalf("no call of %s", op)
		}
	}
}

func TestAMetadataServerThatIsStartingIsWaitedFor(t *testing.T) {
	u := newUser(t)
	u.SetGCEAccount(ci)
	server := httptest.NewUnstartedServer(u.forwardToCloud())
	address := server.Listener.Addr().String()
	u.check(server.Listener.Close())
	u.Setenv("GCE_METADATA_HOST=" + address)

	wait := u.Start(u.Command("gke"))
	time.Sleep(2 * time.Second)
	var err error
	server.Listener, err = net.Listen("tcp", address)
	u.check(err)
	server.Start()
	defer server.Close()
	u.WantPrincipal(wait(), ci)
}
