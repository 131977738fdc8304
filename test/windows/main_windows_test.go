// Package windows_test runs the Windows binary through a user's main tasks. On
// Linux, scripts/wine.sh runs it.
package windows_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

const devARN = "arn:aws:iam::111122223333:user/dev"

func TestMain(m *testing.M) {
	// As BROWSER, the test binary visits the fake portal, which approves the login.
	if len(os.Args) == 2 && strings.HasPrefix(os.Args[1], "http://127.0.0.1:") {
		response, err := http.Get(os.Args[1])
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		response.Body.Close()
		return
	}
	clitest.Main(m)
}

func newUser(t *testing.T) *clitest.User {
	t.Parallel()
	return clitest.New(t)
}

func eksArgs(flags ...string) []string {
	return append([]string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"}, flags...)
}

func mustRun(u *clitest.User, args ...string) (stdout string) {
	u.T.Helper()
	result := u.Run(args...)
	if result.Code != 0 {
		u.T.Fatalf("%q: %+v", args, result)
	}
	return result.Stdout
}

// writeBatchFile writes a program that prints output, in a directory with a space
// in its name, and adds that directory to PATH.
func writeBatchFile(u *clitest.User, name, output string) (path string) {
	u.Write("Program Files/"+name+".txt", output)
	u.Setenv("PATH=" + u.Path("Program Files"))
	return u.Write("Program Files/"+name+".cmd", "@type \"%~dp0"+name+".txt\"\r\n")
}
