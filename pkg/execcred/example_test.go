package execcred_test

import (
	"log"
	"os"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func Example() {
	// A plugin takes this from os.Getenv(execcred.EnvVar).
	req, err := execcred.ParseRequest(`{"apiVersion":"client.authentication.k8s.io/v1"}`)
	if err != nil {
		log.Fatal(err)
	}

	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	t := token.Token{Value: "made-up", Expiry: now.Add(15 * time.Minute)}
	if err := req.Answer(os.Stdout, t, execcred.AskAgain(t, now)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false},"status":{"expirationTimestamp":"2030-01-02T12:14:00Z","token":"made-up"}}
}
