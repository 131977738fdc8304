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

	// A client keeps a token with no expiry for ever, and would not notice that
	// the file which it came from has a newer one.
	unknownLife = time.Minute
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

// AskAgain returns the expiry to tell a client, in the protocol's whole seconds.
//
// It is ahead of the real one by a quarter of what is left, up to a minute,
// because client-go uses a token to the very end. It is always after now,
// because a past expiry makes client-go run the plugin for every request.
func AskAgain(t token.Token, now time.Time) time.Time {
	now = now.Round(0)
	at := now.Add(unknownLife)
	if !t.Expiry.IsZero() {
		at = t.Expiry.Add(-min(t.Expiry.Sub(now)/4, maxMargin))
	}
	if at = at.Truncate(time.Second); at.After(now) {
		return at
	}
	return now.Truncate(time.Second).Add(time.Second)
}
