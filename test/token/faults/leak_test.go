package faults

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestSuccessLeaksNothing(t *testing.T) {
	t.Parallel()
	runEach(t, logins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		cold, cached := s.wantToken("-v"), s.wantToken("-v")
		inspected := s.Run("inspect", s.Write("answer.json", cold.Stdout))
		doctor := runDoctor(s)
		if inspected.Code != 0 || doctor.Code != 0 {
			t.Errorf("inspect: %+v\ndoctor: %+v", inspected, doctor)
		}
		wantNoLeak(s, cold.Stderr, cached.Stderr, output(inspected), output(doctor),
			output(s.Run("inspect", "-o", "json", "answer.json")), output(s.Run("cache", "list", "-o", "json")))
	})
}

func TestCloudThatQuotesTheRequestLeaksNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fakecloud.Fault{
		"400":      fakecloud.Echo(http.StatusBadRequest),
		"403":      fakecloud.Echo(http.StatusForbidden),
		"500":      fakecloud.Echo(http.StatusInternalServerError),
		"garbage":  fakecloud.Garbage(),
		"not HTTP": fakecloud.NotHTTP(),
	} {
		t.Run(name, func(t *testing.T) {
			runEach(t, logins, func(t *testing.T, login login) {
				s := login(clitest.New(t))
				s.Break(s.op, fault)
				wantFailureWithoutLeak(s)
			})
		})
	}
}

// corruptions are ways to damage the line of a file that holds a secret. None touches an
// address, so a file that still parses still leads to the fake.
var corruptions = map[string]func(before, secret, after string) string{
	"cut short":    func(before, secret, _ string) string { return before + secret },
	"name lost":    func(before, secret, after string) string { return linesOf(before) + secret + after },
	"line broken":  func(before, secret, after string) string { return before + "\n" + secret + after },
	"stray quote":  func(before, secret, after string) string { return before + `"` + secret + after },
	"control code": func(before, secret, after string) string { return before + secret + "\x01" + after },
	"pasted twice": func(before, secret, after string) string {
		return before + secret + "\n" + secret + " = 1\n" + secret + " = 2" + after
	},
}

// linesOf returns the whole lines of text.
func linesOf(text string) string { return text[:strings.LastIndex(text, "\n")+1] }

func TestDamagedCredentialFilesLeakNothing(t *testing.T) {
	t.Parallel()
	withFiles := maps.Clone(logins)
	delete(withFiles, "aws instance")
	delete(withFiles, "google metadata")
	runEach(t, withFiles, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(fakecloud.Any, fakecloud.Echo(http.StatusBadRequest))
		var shown []string
		for path, mode := range tree(t, s.Home) {
			if mode.IsRegular() {
				shown = append(shown, damage(s, path)...)
			}
		}
		if len(shown) == 0 {
			t.Fatal("no file holds a secret")
		}
		wantNoLeak(s, append(shown, output(runDoctor(s)))...)
	})
}

// damage applies each corruption at each secret in a file, and returns what was printed.
func damage(s signIn, path string) (shown []string) {
	original := check.ReadFile(s.T, path)
	for _, secret := range s.Secrets() {
		before, after, found := strings.Cut(original, secret)
		if !found {
			continue
		}
		for _, corrupt := range corruptions {
			check.NoError(s.T, os.WriteFile(path, []byte(corrupt(before, secret, after)), 0o600))
			shown = append(shown, s.run("-v").Stderr)
		}
		check.NoError(s.T, os.WriteFile(path, []byte(original), 0o600))
		shown = append(shown, output(s.Run("inspect", path)), output(s.Run("doctor", "--kubeconfig", path)))
	}
	return shown
}

// CI systems keep secrets in variables, so people often put a file's contents
// where its path belongs.
func TestSecretInPlaceOfAPathDoesNotLeak(t *testing.T) {
	t.Parallel()
	userFile := func(u *clitest.User) string { return string(u.Cloud.AddGoogleUser(devEmail).JSON()) }
	encodedFile := func(u *clitest.User) string {
		return base64.StdEncoding.EncodeToString(u.Cloud.AddServiceAccountKey(deployEmail).JSON())
	}
	jwt := func(u *clitest.User) string {
		return "eyJhbGciOiJSUzI1NiJ9.eyJ" + strings.Repeat("zdWIiOiJ", 40) + "." + strings.TrimPrefix(newSecret(u), "ya29.")
	}
	type mistake struct {
		login    login
		variable string
		value    func(*clitest.User) string
	}
	runEach(t, map[string]mistake{
		"Google credentials":         {googleWorkforce, "GOOGLE_APPLICATION_CREDENTIALS", userFile},
		"encoded Google credentials": {googleWorkforce, "GOOGLE_APPLICATION_CREDENTIALS", encodedFile},
		"gcloud credentials":         {gcloudUser, "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", userFile},
		"gcloud access token":        {gcloudUser, "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", newSecret},
		"web identity token":         {awsWebIdentity, "AWS_WEB_IDENTITY_TOKEN_FILE", jwt},
		"container token":            {awsContainer, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", jwt},
	}, func(t *testing.T, m mistake) {
		s := m.login(clitest.New(t))
		value := m.value(s.User)
		s.Setenv(m.variable + "=" + value)
		if shown := wantFailureWithoutLeak(s); strings.Contains(shown, value[:min(len(value), 100)]) {
			t.Errorf("the value of %s is shown: %.300s", m.variable, shown)
		}
	})
}

func TestTokenInPlaceOfInspectsFileDoesNotLeak(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]login{"eks": awsRole, "gke": gcloudUser}, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		wantNoLeak(s, output(s.Run("inspect", s.WantCredential(s.run()).Token)))
	})
}

func TestPasswordInAURLDoesNotLeak(t *testing.T) {
	t.Parallel()
	type setting struct {
		login    login
		variable string
		path     string
	}
	runEach(t, map[string]setting{
		"AWS endpoint":           {awsRole, "AWS_ENDPOINT_URL", ""},
		"malformed AWS endpoint": {awsRole, "AWS_ENDPOINT_URL", "/%zz"},
		"container endpoint":     {awsContainer, "AWS_CONTAINER_CREDENTIALS_FULL_URI", "/container-credentials"},
		"token host":             {gcloudUser, "CLOUDSDK_AUTH_TOKEN_HOST", "/token"},
		"malformed token host":   {gcloudUser, "CLOUDSDK_AUTH_TOKEN_HOST", "/%zz"},
	}, func(t *testing.T, c setting) {
		s := c.login(clitest.New(t))
		s.Setenv(c.variable + "=" + withPassword(s, s.URL) + c.path)
		s.Break(s.op, fakecloud.Reset())
		wantFailureWithoutLeak(s)
	})
	runEach(t, map[string]login{"AWS proxy": awsRole, "Google proxy": gcloudUser}, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Unsetenv("AWS_ENDPOINT_URL", "CLOUDSDK_AUTH_TOKEN_HOST")
		s.Setenv("HTTPS_PROXY=" + withPassword(s, s.ProxyURL))
		s.Break(s.op, fakecloud.Reset())
		wantFailureWithoutLeak(s)
	})
}

func withPassword(s signIn, url string) string {
	return strings.Replace(url, "://", "://dev:"+newSecret(s.User)+"@", 1)
}

// wantFailureWithoutLeak requires the command and doctor to fail without showing a
// secret, and returns what they showed.
func wantFailureWithoutLeak(s signIn) string {
	s.T.Helper()
	r, doctor := s.run("-v"), runDoctor(s)
	if r.Code < ExitConfig || doctor.Code < ExitConfig {
		s.T.Errorf("want failures of a known kind, got %+v\nand from doctor %+v", r, doctor)
	}
	if failureLog(s) == "" {
		s.T.Error("the failure was not logged")
	}
	wantNoLeak(s, output(r), output(doctor))
	return output(r) + output(doctor)
}

// runDoctor examines a kubeconfig whose exec entry is the command.
func runDoctor(s signIn) clitest.Result {
	s.T.Helper()
	server, err := s.StartAPIServer(clitest.Cluster)
	check.NoError(s.T, err)
	check.NoError(s.T, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "prod",
		Contexts:       map[string]*clientcmdapi.Context{"prod": {Cluster: "prod", AuthInfo: "dev"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"prod": {Server: server.URL, CertificateAuthorityData: s.CAPEM}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"dev": {Exec: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         s.Program,
			Args:            s.args,
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}},
	}, s.Path(".kube/config")))
	r := s.Run("doctor")
	if r.Stdout == "" {
		s.T.Errorf("doctor made no report: %+v", r)
	}
	return r
}

func output(r clitest.Result) string { return r.Stdout + r.Stderr }

func failureLog(s signIn) string {
	var log strings.Builder
	for _, failure := range plugin.RecentFailures(s.CacheDir()) {
		fmt.Fprintln(&log, failure)
	}
	return log.String()
}

// wantNoLeak looks for secrets in the texts, the failure log and all file names.
func wantNoLeak(s signIn, texts ...string) {
	s.T.Helper()
	texts = slices.AppendSeq(append(texts, failureLog(s)), maps.Keys(tree(s.T, s.Home)))
	// Any EKS token starts like this, and its signature is its secret.
	marks := []string{"k8s-aws-v1.ahr0chm6", "x-amz-signature="}
	for _, secret := range s.Secrets() {
		// The random end of a secret survives escaping and a change of case.
		marks = append(marks, strings.ToLower(secret[len(secret)-16:]))
	}
	for _, text := range texts {
		lower := strings.ToLower(text)
		if i := slices.IndexFunc(marks, func(mark string) bool { return strings.Contains(lower, mark) }); i >= 0 {
			s.T.Errorf("the secret %q shows in:\n%.1500s", marks[i], text)
			return
		}
	}
}
