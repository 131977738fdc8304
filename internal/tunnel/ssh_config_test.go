package tunnel

import (
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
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
		if got := r.knownHosts(sshConfig{"userknownhostsfile": {value}}); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", value, got, want)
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
