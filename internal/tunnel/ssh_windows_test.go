package tunnel

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
)

func TestAChangedHostKeyIsRefusedWhateverPathSSHPrints(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{Routes: map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}})
	posix := func(text string) string {
		path := filepath.ToSlash(sshtest.File(t, text))
		return "/" + strings.ToLower(path[:1]) + path[len("C:"):]
	}
	key, changed := posix(server.Key.PEM(t, "")), server.KnownHostsLine(sshtest.NewKey(t).PublicKey())
	for knownHosts, want := range map[string]string{
		posix(server.KnownHostsLine(server.HostKey)): "",
		posix(changed):                     "has changed",
		"/cygdrive" + posix(changed):       "has changed",
		posix("") + " /home/me/.ssh/hosts": "is unknown",
	} {
		r := &resolver{ssh: filepath.Join(t.TempDir(), "ssh.exe"), home: t.TempDir()}
		opts := parseSSHConfig("user dev\nstricthostkeychecking accept-new\nidentityagent none\nidentityfile " + key + "\nuserknownhostsfile " + knownHosts)
		host := r.host(opts, r.expander(destination{}, opts))
		host.Addr = server.Addr
		d, err := bastion.New(bastion.Config{Bastion: host})
		check.NoError(t, err)
		_, err = d.DialContext(t.Context(), "tcp", target)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", knownHosts, err, want)
		}
		check.NoError(t, d.Close())
	}
}
