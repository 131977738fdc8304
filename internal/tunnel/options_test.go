package tunnel

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]destination{
		"jump":                      {host: "jump"},
		"dev@jump.example.com:2222": {"dev", "jump.example.com", "2222"},
		"dev@example.com@10.0.0.1":  {"dev@example.com", "10.0.0.1", ""},
		"[fd00::1]:22":              {"", "fd00::1", "22"},
		"dev@[fd00::1]":             {"dev", "fd00::1", ""},
		"fd00::1":                   {host: "fd00::1"},
	} {
		if got, err := parseDestination(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"-oProxyCommand=x", "dev@-v", "-l@jump", "[-v]:22", "@jump", "dev@", "jump:", "jump:0", "jump:65536", "jump:ssh",
		"a b", "a;b", "$(id)", "`id`@jump", "%h", "a\nb", "ssh://jump", "dev:hunter2@jump", "fe80::1%$x",
	} {
		if _, err := parseDestination(text); !errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParseDestination(f *testing.F) {
	for _, seed := range []string{"dev@jump:22", "[::1]:22", "-v", "a@b@c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseDestination(text)
		for _, part := range []string{d.user, d.host, d.port} {
			if err == nil && (strings.HasPrefix(part, "-") || strings.ContainsAny(part, " \t\r\n\"'`$%;&|<>(){}[]*?\\/~#,")) {
				t.Errorf("%q gave %+v", text, d)
			}
		}
	})
}

func TestProxyURLMustBePlainHTTPOnLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:8443": "127.0.0.1:8443", "http://LocalHost:8443/": "localhost:8443", "http://[::1]:8443": "[::1]:8443",
		"http://0.0.0.0:8443": "", "http://:8443": "", "http://10.0.0.1:8443": "", "http://localhost.example.com:8443": "",
		"http://127.0.0.1": "", "http://127.0.0.1:0": "", "socks5://127.0.0.1:8443": "", "https://127.0.0.1:8443": "",
		"127.0.0.1:8443": "", "http://dev:hunter2@127.0.0.1:8443": "", "http://127.0.0.1:8443/path": "",
	} {
		got, err := parseProxyURL(text)
		if got != want || want == "" && (!errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestWhichSettingsShareATunnel(t *testing.T) {
	home := t.TempDir()
	t.Chdir(home)
	digest := func(change func(*Options)) string {
		flags := Options{Bastion: "jump", Server: "https://api.test", ProxyURL: "http://127.0.0.1:8443", SSHKey: "~/key"}
		change(&flags)
		s, err := parseSettings(flags, homeEnv(home))
		check.NoError(t, err)
		return s.digest()
	}
	base := digest(func(*Options) {})
	for i, same := range []func(*Options){
		func(f *Options) { f.Server = "https://API.test:443/" },
		func(f *Options) { f.SSHKey = filepath.Join(home, "key") },
		func(f *Options) { f.SSHKey = "./key" },
		func(f *Options) { f.SSHAcceptNew = true },
	} {
		if digest(same) != base {
			t.Errorf("change %d makes other settings", i)
		}
	}
	for i, other := range []func(*Options){
		func(f *Options) { f.Bastion = "root@jump" },
		func(f *Options) { f.Server = "https://api.test:6443" },
		func(f *Options) { f.SSHKey = "" },
		func(f *Options) { f.SSHKnownHosts = "hosts" },
		func(f *Options) { f.SSHHostKey = "SHA256:" + strings.Repeat("A", 43) },
		func(f *Options) { f.SSHConfig = "config" },
	} {
		if digest(other) == base {
			t.Errorf("change %d goes unnoticed", i)
		}
	}
}

func homeEnv(home string) environ.Env { return environ.Env{"HOME=" + home, "USERPROFILE=" + home} }

func TestRoutesDifferInTheirJumpHostsAndProxyCommand(t *testing.T) {
	parts := func(command string, jumps ...bastion.Host) map[string]string {
		return spec{SSH: &sshRoute{Config: bastion.Config{Jumps: jumps, ProxyCommand: strings.Fields(command)}}}.routeParts()
	}
	a, b := bastion.Host{Addr: "a:22"}, bastion.Host{Addr: "b:22"}
	base := parts("relay", a, b)
	for i, tt := range []struct {
		parts   map[string]string
		differs string
	}{
		{parts("relay", bastion.Host{Addr: "A:22"}, b), ""},
		{parts("relay", b, a), "jump hosts"},
		{parts("relay", a, bastion.Host{Addr: "b:22", User: "root"}), "jump hosts"},
		{parts("relay"), "jump hosts"},
		{parts("", a, b), "ProxyCommand"},
	} {
		for name, value := range base {
			if differs := tt.parts[name] != value; differs != (name == tt.differs) {
				t.Errorf("case %d: %s differs: %v", i, name, differs)
			}
		}
	}
}
