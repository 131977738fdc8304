// Package gcloud_test compares the plugin with the real gcloud, on logins that
// the real gcloud has written.
package gcloud_test

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	dev    = "dev@example.com"
	ops    = "ops@example.com"
	ci     = "ci@example-project.iam.gserviceaccount.com"
	relay  = "relay@example-project.iam.gserviceaccount.com"
	deploy = "deploy@example-project.iam.gserviceaccount.com"
)

type user struct {
	*lab.User
	t     *testing.T
	cloud *fakecloud.Cloud
}

func newUser(t *testing.T) user {
	t.Parallel()
	l := lab.New(t)
	u := user{l.NewUser(t, "gcloud"), t, l.Cloud}
	u.Setenv("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE="+l.Cloud.CAFile, "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=1")
	return u
}

func (u user) gcloud(args ...string) {
	u.t.Helper()
	u.MustRun("gcloud", args...)
}

func (u user) login(email string) fakecloud.GoogleUser {
	u.t.Helper()
	login := u.cloud.AddGoogleUser(email)
	u.Setenv("CLOUDSDK_AUTH_CLIENT_ID="+login.ClientID, "CLOUDSDK_AUTH_CLIENT_SECRET="+login.ClientSecret)
	u.gcloud("auth", "activate-refresh-token", email, login.RefreshToken)
	return login
}

// keyFile saves a key of the service account ci.
func (u user) keyFile() string {
	return u.WriteFile("key.json", string(u.cloud.AddServiceAccountKey(ci).JSON()))
}

// with returns a JSON object with one field replaced.
func (u user) with(data []byte, field string, value any) string {
	u.t.Helper()
	var fields map[string]any
	u.check(json.Unmarshal(data, &fields))
	fields[field] = value
	data, err := json.Marshal(fields)
	u.check(err)
	return string(data)
}

// useProxy has gcloud record a proxy, which is the only way to the token endpoint.
func (u user) useProxy(password string) {
	target, err := url.Parse(u.cloud.URL)
	u.check(err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("dev:"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	u.t.Cleanup(proxy.Close)
	host, port, err := net.SplitHostPort(proxy.Listener.Addr().String())
	u.check(err)
	u.gcloud("config", "set", "proxy/password", password)
	u.Setenv("CLOUDSDK_PROXY_TYPE=http", "CLOUDSDK_PROXY_ADDRESS="+host, "CLOUDSDK_PROXY_PORT="+port, "CLOUDSDK_PROXY_USERNAME=dev",
		"CLOUDSDK_AUTH_TOKEN_HOST=http://google.test/token")
}

func (u user) gcloudPath(names ...string) string {
	return filepath.Join(u.Home, ".config", "gcloud", filepath.Join(names...))
}

// ours returns whom the plugin signs in as.
func (u user) ours(flags ...string) string {
	u.t.Helper()
	return u.bearer(u.MustRun(lab.Plugin, append([]string{"gke", "--token-only"}, flags...)...))
}

// theirs returns whom gcloud signs in as, when asked as gke-gcloud-auth-plugin asks.
func (u user) theirs(flags ...string) string {
	u.t.Helper()
	var printed struct {
		Credential struct {
			AccessToken string `json:"access_token"`
		}
	}
	output := u.MustRun("gcloud", append([]string{"config", "config-helper", "--format=json"}, flags...)...)
	u.check(json.Unmarshal([]byte(output), &printed))
	return u.bearer(printed.Credential.AccessToken)
}

func (u user) bearer(token string) string {
	u.t.Helper()
	who, err := u.cloud.VerifyGoogle(token)
	u.check(err)
	return who.Name
}

func (u user) check(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}
