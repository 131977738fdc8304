// Package execcred implements the plugin's side of client-go's exec credential
// protocol: [ParseRequest] reads the request, and [Request.Answer] responds.
package execcred

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// EnvVar is the variable in which a client describes its request.
const EnvVar = "KUBERNETES_EXEC_INFO"

// The versions of the protocol. The parts that a token plugin uses are the same
// in all three.
const (
	V1       = "client.authentication.k8s.io/v1"
	V1beta1  = "client.authentication.k8s.io/v1beta1"
	V1alpha1 = "client.authentication.k8s.io/v1alpha1" // clients before 1.24
)

// A request with a large CA bundle is about 300 KiB.
const maxRequestSize = 1 << 20

// ErrMalformed reports a request that cannot be parsed. A plugin should warn,
// and answer as for the zero [Request].
var ErrMalformed = errors.New(EnvVar + " is not an ExecCredential in JSON")

// A Request is what a client asks of a plugin. The zero Request means that
// [EnvVar] is not set, as in a run by hand, and is answered in [V1beta1].
type Request struct {
	// APIVersion is the only version in which the client accepts an answer.
	APIVersion string

	// NoStdin means that the plugin must not read standard input.
	NoStdin bool

	// Server and ProxyURL are the cluster's, if its user sets provideClusterInfo.
	Server   string
	ProxyURL string

	// ClusterName is the clusterName in that cluster's config, as a ClusterProfile gives it.
	ClusterName string
}

// ParseRequest reads the value of [EnvVar], which may be empty. It fails with
// [ErrMalformed], or with a [token.ErrConfig] for a request of an unknown
// version or of more than 1 MiB.
func ParseRequest(info string) (Request, error) {
	if len(info) > maxRequestSize {
		return Request{}, token.ErrConfig.Errorf("%s is larger than the limit of 1 MiB", EnvVar).
			WithRemedy("shorten the cluster's CA bundle, or turn off provideClusterInfo")
	}
	if strings.TrimSpace(info) == "" {
		return Request{}, nil
	}
	var cred clientauth.ExecCredential
	if json.Unmarshal([]byte(info), &cred) != nil || cred.APIVersion == "" {
		return Request{}, ErrMalformed
	}
	if v := cred.APIVersion; v != V1 && v != V1beta1 && v != V1alpha1 {
		return Request{}, token.ErrConfig.Errorf("%s asks for the unknown version %.80q", EnvVar, v).
			WithRemedy("set the exec entry's apiVersion to %s, %s or %s", V1, V1beta1, V1alpha1)
	}

	req := Request{APIVersion: cred.APIVersion, NoStdin: !cred.Spec.Interactive}
	if cluster := cred.Spec.Cluster; cluster != nil {
		req.Server, req.ProxyURL = cluster.Server, cluster.ProxyURL
		var config struct {
			ClusterName string `json:"clusterName"`
		}
		_ = json.Unmarshal(cluster.Config.Raw, &config) // other plugins' configs have any shape
		req.ClusterName = config.ClusterName
	}
	return req, nil
}

const (
	maxMargin = time.Minute

	// A client caches a token that has no expiry forever, and would not notice
	// that the token's file has been updated.
	defaultTTL = time.Minute
)

// Answer writes the ExecCredential that gives t to the client, which will run
// the plugin again at askAgain. See [AskAgain].
func (r Request) Answer(w io.Writer, t token.Token, askAgain time.Time) error {
	return json.NewEncoder(w).Encode(clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{Kind: "ExecCredential", APIVersion: cmp.Or(r.APIVersion, V1beta1)},
		Status: &clientauth.ExecCredentialStatus{
			Token:               t.Value,
			ExpirationTimestamp: &metav1.Time{Time: askAgain},
		},
	})
}

// AskAgain returns the expirationTimestamp to give a client, in whole seconds.
//
// It precedes the real expiry by a quarter of the time left, up to a minute,
// because client-go applies no margin itself. It is always after now,
// because a past expiry makes client-go run the plugin for every request.
func AskAgain(t token.Token, now time.Time) time.Time {
	now = now.Round(0)
	at := now.Add(defaultTTL)
	if !t.Expiry.IsZero() {
		at = t.Expiry.Add(-min(t.Expiry.Sub(now)/4, maxMargin))
	}
	if at = at.Truncate(time.Second); at.After(now) {
		return at
	}
	return now.Truncate(time.Second).Add(time.Second)
}
