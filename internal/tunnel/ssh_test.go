package tunnel

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestSplitPathsKeepsSpacesInAPath(t *testing.T) {
	got := splitPaths("/home/A B/.ssh/known_hosts ~/other __PROGRAMDATA__\\ssh/hosts")
	if want := []string{"/home/A B/.ssh/known_hosts", "~/other", "__PROGRAMDATA__\\ssh/hosts"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestExpandVariables(t *testing.T) {
	if got := expandVariables("${A}/$A/${B}${A}/${open", environ.Env{"A=${B}", "B=b"}); got != "${B}/$A/b${B}/${open" {
		t.Errorf("got %q", got)
	}
}

func TestTheHomeInTheEnvironmentGetsNewHostKeys(t *testing.T) {
	r := &resolver{home: t.TempDir(), accountHome: t.TempDir()}
	ofAccount := (&resolver{home: r.accountHome}).inSSHDir("known_hosts")
	for value, want := range map[string][]string{
		ofAccount:         {r.inSSHDir("known_hosts"), ofAccount},
		"/dev/null":       {r.inSSHDir("known_hosts")},
		"none":            {r.inSSHDir("known_hosts")},
		ofAccount + ".ci": {ofAccount + ".ci"},
	} {
		if got, _ := r.knownHosts(sshConfig{"userknownhostsfile": {value}}); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func TestWindowsPath(t *testing.T) {
	git := t.TempDir()
	for _, dir := range []string{"usr/bin/msys-2.0.dll", "etc/ssh", "tmp"} {
		check.NoError(t, os.MkdirAll(filepath.Join(git, dir), 0o700))
	}
	if got := posixRoot(filepath.Join(git, "usr/bin/ssh.exe")); got != git || posixRoot(filepath.Join(git, "bin/ssh.exe")) != "" {
		t.Errorf("the root is %q", got)
	}
	for _, tt := range []struct {
		path, root, want string
		ok               bool
	}{
		{"/c/Users/A B/.ssh/known_hosts", "", "C:/Users/A B/.ssh/known_hosts", true},
		{"/cygdrive/d/hosts", git, "D:/hosts", true},
		{`C:\Users\me/.ssh/known_hosts`, git, `C:\Users\me/.ssh/known_hosts`, true},
		{"//server/share/hosts", git, "//server/share/hosts", true},
		{"~/.ssh/id_rsa", git, "~/.ssh/id_rsa", true},
		{"/etc/ssh/ssh_known_hosts", git, filepath.Join(git, "etc/ssh/ssh_known_hosts"), true},
		{"/etc/ssh/ssh_known_hosts", "", "/etc/ssh/ssh_known_hosts", false},
		{"/tmp/hosts", git, "/tmp/hosts", false},
		{"/home/me/.ssh/known_hosts", git, filepath.Join(git, "home/me/.ssh/known_hosts"), false},
	} {
		if got, ok := windowsPath(tt.path, tt.root); got != tt.want || ok != tt.ok {
			t.Errorf("%s below %q: got %s, %v", tt.path, tt.root, got, ok)
		}
	}
}

func FuzzSSHConfig(f *testing.F) {
	f.Add("hostname h\r\nport 22\nidentityfile ~/${A}/%h\nuserknownhostsfile /a b /c\nproxyjump u@[::1]:22,j\nidentityagent $A\n")
	f.Add("identityagent \nproxycommand nc %h %p")
	f.Fuzz(func(t *testing.T, output string) {
		r, opts := &resolver{home: "/home/dev"}, parseSSHConfig(output)
		expand := r.expander(destination{host: "h"}, opts)
		_, _, _ = r.proxyFor(opts, expand)
		if h := r.host(opts, expand); len(h.KnownHosts) == 0 || strings.Contains(h.User, "\n") {
			t.Errorf("%q gave %+v", output, h)
		}
	})
}
