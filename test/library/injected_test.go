package library_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/oauth2"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
)

const (
	// The child looks this variable up just before and after it uses the library.
	childEnvVar = "LIBRARY_TEST_CHILD"

	oidcToken      = "made-up-oidc-token"
	roleARN        = "arn:aws:iam::111122223333:role/deploy"
	serviceAccount = "deploy@example-project.iam.gserviceaccount.com"
)

// identities is all that the child is told, on its standard input.
type identities struct {
	ProxyURL string
	CAPEM    []byte

	EKSCluster, GKECluster string

	AWSKeys                   fakecloud.Credentials
	GoogleKey                 []byte
	AccessToken, SubjectToken string
}

// The library runs in a child whose cloud settings are all invalid. There the testing
// package logs each variable, file and program that is looked up through package
// os, as it does for the cache of `go test`.
func TestInjectedIdentityReadsNoFileOrVariable(t *testing.T) {
	if os.Getenv(childEnvVar) != "" {
		useInjectedIdentities(t)
		return
	}
	cloud := startCloud(t)
	server, err := cloud.StartAPIServer(clusterName)
	check.NoError(t, err)
	ids, want := addIdentities(cloud, server)
	input, err := json.Marshal(ids)
	check.NoError(t, err)

	self, err := os.Executable()
	check.NoError(t, err)
	home, log := t.TempDir(), filepath.Join(t.TempDir(), "log")
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$", "-test.testlogfile="+log)
	child.Dir, child.Env, child.Stdin = home, append(invalidEnv(t, home), childEnvVar+"=1"), bytes.NewReader(input)
	before := listFiles(t, home)
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	var got []string
	for _, accepted := range server.Accepted() {
		identity, err := cloud.Verify(accepted, clusterName)
		check.NoError(t, err)
		got = append(got, identity.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the cluster saw %q, want %q", got, want)
	}
	if after := listFiles(t, home); !slices.Equal(after, before) {
		t.Errorf("the files %q became %q", before, after)
	}
	for _, access := range accesses(t, log) {
		if !readByADependency(access) {
			t.Errorf("the library did this: %s", access)
		}
	}
}

// addIdentities also returns the names that the child should sign in under.
func addIdentities(cloud *fakecloud.Cloud, server *fakecloud.APIServer) (identities, []string) {
	user := cloud.AddUser("arn:aws:iam::111122223333:user/dev")
	role := cloud.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{user.ARN}, WebIdentityTokens: []string{oidcToken}})
	key := cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
	key.TokenURI = "https://oauth2.googleapis.com/token" // the proxy routes it to the fake
	federation := cloud.AddFederation(fakecloud.WorkloadAudience, "ci")
	cloud.AllowImpersonation(serviceAccount, federation.Principal)
	return identities{
		ProxyURL: cloud.ProxyURL, CAPEM: cloud.CAPEM,
		EKSCluster: cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:111122223333:cluster/prod", Endpoint: server.URL}).ARN,
		GKECluster: cloud.AddGKECluster(fakecloud.GKECluster{
			Project: "example-project", Location: "europe-west1", Name: clusterName,
			PublicEndpoint: strings.TrimPrefix(server.URL, "https://"),
		}).ID(),
		AWSKeys: user, GoogleKey: key.JSON(),
		AccessToken: cloud.AddAccessToken("dev@example.com"), SubjectToken: federation.SubjectToken,
	}, []string{user.ARN, role.SessionARN("chained"), role.SessionARN("federated"), "dev@example.com", key.Email, serviceAccount}
}

// invalidEnv returns an environment in which every setting leads to a failure.
func invalidEnv(t *testing.T, home string) []string {
	decoy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the library followed the environment to %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(decoy.Close)
	garbage := filepath.Join(home, "garbage")
	check.NoError(t, os.WriteFile(garbage, []byte("\x00[not a file of any kind"), 0o600))

	env := []string{"SYSTEMROOT=" + os.Getenv("SYSTEMROOT")} // Windows has no sockets without it
	for value, names := range map[string]string{
		home:      "HOME USERPROFILE APPDATA LOCALAPPDATA XDG_CACHE_HOME XDG_CONFIG_HOME TMPDIR TMP PATH CLOUDSDK_CONFIG",
		"true":    "AWS_USE_FIPS_ENDPOINT AWS_USE_DUALSTACK_ENDPOINT",
		"invalid": "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_PROFILE AWS_REGION AWS_ROLE_ARN CLOUDSDK_AUTH_ACCESS_TOKEN CLOUDSDK_CORE_ACCOUNT CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT",
		garbage:   "AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AWS_CA_BUNDLE SSL_CERT_FILE GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG",
		decoy.URL: "HTTPS_PROXY HTTP_PROXY AWS_ENDPOINT_URL AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL_EKS AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_CONTAINER_CREDENTIALS_FULL_URI CLOUDSDK_AUTH_TOKEN_HOST CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER",

		decoy.Listener.Addr().String(): "GCE_METADATA_HOST GCE_METADATA_ROOT GCE_METADATA_IP",
	} {
		for name := range strings.FieldsSeq(names) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func listFiles(t *testing.T, dir string) (paths []string) {
	check.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

// accesses returns what the child logged between its last two markers.
func accesses(t *testing.T, log string) []string {
	text, err := os.ReadFile(log)
	check.NoError(t, err)
	parts := strings.Split(string(text), "getenv "+childEnvVar+"\n")
	if len(parts) < 3 {
		t.Fatalf("the log lacks the child's markers:\n%s", text)
	}
	var found []string
	for line := range strings.Lines(parts[len(parts)-2]) {
		if line = strings.TrimSpace(line); !slices.Contains(found, line) {
			found = append(found, line)
		}
	}
	return found
}

// readByADependency reports the variables that the AWS SDK and client-go look up
// whatever they are told. None selects an identity or a server.
func readByADependency(access string) bool {
	switch name := strings.TrimPrefix(access, "getenv "); name {
	case "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_EKS":
		return true // only for whether they are set; the decoy shows that they are not followed
	case "AWS_EXECUTION_ENV", "AWS_LAMBDA_FUNCTION_NAME", "_X_AMZN_TRACE_ID":
		return true // for the user agent and trace headers
	default:
		return name == "DISABLE_HTTP2" || strings.HasPrefix(name, "HTTP2_") || strings.HasPrefix(name, "KUBE_FEATURE_")
	}
}

func useInjectedIdentities(t *testing.T) {
	var ids identities
	check.NoError(t, json.NewDecoder(os.Stdin).Decode(&ids))
	proxy, err := url.Parse(ids.ProxyURL)
	check.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ids.CAPEM)
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}}}
	keys := credentials.NewStaticCredentialsProvider(ids.AWSKeys.AccessKeyID, ids.AWSKeys.SecretAccessKey, "")
	returning := func(value string) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return value, nil }
	}

	_ = os.Getenv(childEnvVar)
	defer os.Getenv(childEnvVar)
	for _, cfg := range []eks.Config{
		{Identity: eks.FromProvider(keys)},
		{Identity: eks.FromAWSConfig(aws.Config{Credentials: keys}), RoleARNs: []string{roleARN}, SessionName: "chained"},
		{Identity: eks.FromWebIdentity(returning(oidcToken)), RoleARNs: []string{roleARN}, SessionName: "federated"},
	} {
		cfg.Cluster, cfg.HTTPClient = ids.EKSCluster, client
		src, err := eks.New(cfg)
		check.NoError(t, err)
		cluster, err := src.Cluster(t.Context())
		check.NoError(t, err)
		request(t, restconfig.New(cluster, src))
	}
	for _, cfg := range []gke.Config{
		{Identity: gke.FromTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: ids.AccessToken}))},
		{Identity: gke.FromJSON(ids.GoogleKey)},
		{Identity: gke.FromFederation(fakecloud.WorkloadAudience, returning(ids.SubjectToken)), Impersonate: []string{serviceAccount}},
	} {
		cfg.HTTPClient = client
		src, err := gke.New(cfg)
		check.NoError(t, err)
		cluster, err := src.Cluster(t.Context(), ids.GKECluster, gke.EndpointAuto)
		check.NoError(t, err)
		request(t, restconfig.New(cluster, src))
	}
}

func request(t testing.TB, cfg *rest.Config) {
	t.Helper()
	cfg.Proxy = http.ProxyURL(nil) // client-go's own default reads the environment
	client, err := rest.HTTPClientFor(cfg)
	check.NoError(t, err)
	resp, err := client.Get(cfg.Host + "/version")
	check.NoError(t, err)
	check.NoError(t, resp.Body.Close())
}
