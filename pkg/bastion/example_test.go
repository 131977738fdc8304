package bastion_test

import (
	"fmt"
	"log"
	"net/http"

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

func ExampleNew() {
	_, err := bastion.New(bastion.Config{Bastion: bastion.Host{Addr: "bastion.example.com", User: "dev"}})
	fmt.Println(err)
	fmt.Println(token.Remedy(err))
	// Output:
	// nothing to check the host key of the bastion bastion.example.com against
	// pin its key with Host.HostKey, or name a known_hosts file with Host.KnownHosts
}
