package execcred_test

import (
	"errors"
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

func ExampleParseRequest() {
	req, err := execcred.ParseRequest(os.Getenv(execcred.EnvVar))
	if errors.Is(err, execcred.ErrMalformed) {
		log.Print("warning: ", err)
	} else if err != nil {
		log.Fatal(err)
	}
	switch req.APIVersion {
	case execcred.V1, execcred.V1beta1:
		log.Println("asked for", req.ClusterName, "at", req.Server, "through", req.ProxyURL)
	case execcred.V1alpha1:
		log.Print("the client is older than 1.24")
	}
	helpers := token.Helpers{Stdin: os.Stdin, Stderr: os.Stderr}
	if req.NoStdin {
		helpers.Stdin = nil
	}
}
