package restconfig_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// countingSource stands in for an eks.Source or a gke.Source.
type countingSource struct{ minted int }

func (c *countingSource) Key() (token.Key, error) { return token.Key{}, nil }

func (c *countingSource) Token(context.Context) (token.Token, error) {
	c.minted++
	return token.Token{Value: fmt.Sprint("token-", c.minted), Expiry: time.Now().Add(time.Hour)}, nil
}

// The server rejects the first token, and the caller never notices.
func ExampleNew() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("server saw", r.Header.Get("Authorization"))
		if r.Header.Get("Authorization") == "Bearer token-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	cluster := token.Cluster{
		Server: server.URL,
		CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	}

	client, err := rest.HTTPClientFor(restconfig.New(cluster, &countingSource{}))
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := client.Get(cluster.Server + "/version")
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println("client saw", resp.Status)
	// Output:
	// server saw Bearer token-1
	// server saw Bearer token-2
	// client saw 200 OK
}

func ExampleWrap() {
	original := &rest.Config{Host: "https://api.example.com", BearerToken: "minted-at-plan-time", QPS: 50}

	cfg := restconfig.Wrap(original, &countingSource{})
	fmt.Printf("%s %v %q\n", cfg.Host, cfg.QPS, cfg.BearerToken)
	// Output: https://api.example.com 50 ""
}
