package execcred

import (
	"cmp"
	"encoding/json"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
