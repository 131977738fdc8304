package bastion_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func ExampleDialer_Proxy() {
	dialer, err := bastion.New(bastion.Config{Bastion: bastion.Host{
		Addr:       "bastion.example.com",
		User:       "dev",
		KeyFiles:   []string{"/etc/bastion/id_ed25519"},
		KnownHosts: []string{"/etc/bastion/known_hosts"},
	}})
	if err != nil {
		log.Print(err)
		return
	}
	defer dialer.Close() // and with it the proxy

	proxy, err := dialer.Proxy("https://api.cluster.example.com")
	if err != nil {
		log.Print(err)
		return
	}
	// A rest.Config has the same field.
	_ = &http.Transport{Proxy: http.ProxyURL(proxy.URL())}

	fmt.Println("proxy on", proxy.URL().Hostname())
	fmt.Println("connected before the first request:", dialer.Connected())
	// Output:
	// proxy on 127.0.0.1
	// connected before the first request: false
}

// A bastion behind a jump host, which is itself reached through a program.
func ExampleDialer_DialContext() {
	dialer, err := bastion.New(bastion.Config{
		ProxyCommand: []string{"gcloud", "compute", "start-iap-tunnel", "jump", "22", "--listen-on-stdin"},
		Env:          append(os.Environ(), "CLOUDSDK_COMPUTE_ZONE=europe-west1-b"),
		Jumps: []bastion.Host{{
			Addr: "jump", User: "dev",
			KeyFiles: []string{"/home/dev/.ssh/id_ed25519"}, IdentitiesOnly: true,
			Agent: os.Getenv("SSH_AUTH_SOCK"), LoadAgent: []string{"ssh-add", "--apple-load-keychain"},
			KnownHosts: []string{"/home/dev/.ssh/known_hosts"}, HostKeyAlias: "jump.acme", AcceptNew: true,
		}},
		Bastion: bastion.Host{
			Addr: "10.0.0.9:2222", User: "dev",
			Signers: []ssh.Signer{key}, CertificateFiles: []string{"/etc/bastion/dev-cert.pub"},
			HostKey: os.Getenv("BASTION_HOST_KEY"), RevokedHostKeys: "/etc/bastion/revoked",
		},
		Timeout: time.Minute,
		Logger:  slog.Default(),
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer dialer.Close()

	conn, err := dialer.DialContext(context.Background(), "tcp", "10.0.0.2:443")
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
}

var key ssh.Signer // as from ssh.ParsePrivateKey

func ExampleNew() {
	_, err := bastion.New(bastion.Config{Bastion: bastion.Host{Addr: "bastion.example.com", User: "dev"}})
	fmt.Println(err)
	fmt.Println(token.Remedy(err))
	// Output:
	// nothing to check the host key of the bastion bastion.example.com against
	// pin its key with Host.HostKey, or name a known_hosts file with Host.KnownHosts
}
