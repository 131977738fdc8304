//go:build unix

package tunnel_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestKeyDataIsInNoChildsEnvironment(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	_, secret := u.useKeyData()
	program := func(name, rest string) string {
		return u.WriteExecutable("bin/"+name, "#!/bin/sh\nexport -p >\"$HOME/"+name+".env\"\n"+rest+"\n")
	}
	program("ssh", `printf 'hostname jump\nport 22\nuser dev\nproxycommand %s\n' '`+program("proxy", "exit 1")+"'")
	u.Write(".aws/config", "[profile helper]\ncredential_process = "+program("helper", "exit 1")+"\n")
	u.Setenv("PATH=" + u.Path("bin"))

	u.WantFailure(u.signIn(), 6, "the proxy command ended")
	u.WantFailure(u.signIn("--bastion=", "--profile", "helper"), 3)
	for _, name := range []string{"ssh", "proxy", "helper"} {
		env, err := os.ReadFile(u.Path(name + ".env"))
		if err != nil || !strings.Contains(string(env), "HOME=") || strings.Contains(string(env), secret) {
			t.Errorf("%s got %q, %v", name, env, err)
		}
	}
}
